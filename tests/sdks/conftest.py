import contextlib
from types import SimpleNamespace

import pytest
from support.scripted_api import ScriptedApi
from support.sdk_agents import responder


@pytest.fixture
def shop(project):
    """A workspace in which a refund needs approval, the tools, and `script`, which starts a scripted API."""
    project.write("tools.yaml", "tools: {find_order: read, refund: irreversible}")
    refunds = []

    def refund(order_no: str, amount: float) -> str:
        """Pays money back."""
        refunds.append((order_no, amount))
        return "Refunded."

    def find_order(order_no: str) -> str:
        """Looks an order up."""
        return f"{order_no} has shipped."

    def records(event):
        harness = project.load()
        return [
            each for run in harness.store.runs() for each in harness.engine.records(run.run_id) if each.event == event
        ]

    with contextlib.ExitStack() as servers:
        yield SimpleNamespace(
            refund=refund,
            find_order=find_order,
            refunds=refunds,
            records=records,
            script=lambda *steps: servers.enter_context(ScriptedApi(respond=responder(list(steps)))),
        )
