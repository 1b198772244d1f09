"""Reports a finished model call, the same way for every runtime that sees one."""

import time
from typing import Any

from goppi.calls.run import Run
from goppi.core.decisions import Decision
from goppi.core.events import Usage


def report_model_call(
    run: Run, asked: str, answered: str, usage: Usage | None, started: float, **fields: Any
) -> Decision:
    """`asked` and `answered` name the model. `started` is a `time.monotonic()`."""
    seconds = round(time.monotonic() - started, 6)
    cost = run.engine.prices.cost_of_call(asked, answered, usage) if usage else None
    return run.emit("on_cost_update", model=answered, usage=usage, cost=cost, seconds=seconds, **fields)
