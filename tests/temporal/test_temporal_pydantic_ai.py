"""Real Pydantic AI agents on Temporal's development server, with a scripted model."""

import asyncio
import json
import os

import pytest
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin
from support.durable_agents import AGENTS, RAN, Desk
from temporalio.client import Client, WorkflowFailureError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from goppi.calls.run import Run
from goppi.core.records import TrialTerms
from goppi.temporal import HarnessInterceptor

pytestmark = pytest.mark.real

FIND, REFUND = ["find_order", {"order_no": "A1"}], ["refund", {"amount": 500}]


class Office:
    def __init__(self, project, address):
        self.project, self.address, self.id = project, address, f"desk-{os.urandom(4).hex()}"
        project.write("tools.yaml", "tools: {find_order: read, refund: irreversible, drop_database: forbidden}")
        RAN.clear()

    def ask(self, *calls, agent="delete_and_refund_desk", edit=None, **script):
        async def run():
            client, harness = await Client.connect(self.address, plugins=[PydanticAIPlugin()]), self.project.load()
            options = {"interceptors": [HarnessInterceptor(harness)], "workflow_runner": UnsandboxedWorkflowRunner()}
            async with asyncio.timeout(60), Worker(client, task_queue=self.id, workflows=[Desk], **options):
                given = [agent, json.dumps({"calls": calls, **script})]
                handle = await client.start_workflow(Desk.run, args=given, id=self.id, task_queue=self.id)
                if edit:
                    while not (waiting := harness.approvals.list()):
                        await asyncio.sleep(0.05)
                    harness.approvals.edit(waiting[0].id, edit)
                return json.loads(await handle.result())

        return asyncio.run(run())

    def events(self, name):
        return [record for record in self.project.trace(self.id) if record["event"] == name]


@pytest.fixture
def office(project, temporal):
    return Office(project, temporal)


@pytest.mark.parametrize("agent", AGENTS)
def test_each_call_is_judged_by_its_tools_name_and_the_agent_hears_why(office, agent):
    found, dropped = office.ask(FIND, ["drop_database", {}], agent=agent)
    assert (found, "forbidden" in dropped, RAN) == ("delivered", True, ["A1"])
    asked = sorted([record["tool_name"], record["arguments"]] for record in office.events("pre_tool_use"))
    assert asked == [["drop_database", {}], FIND]
    assert [record["result"] for record in office.events("post_tool_use")] == ["delivered"]
    assert [record["model"] for record in office.events("on_cost_update")] == ["scripted"] * 2


def test_a_tier_declared_on_the_function_holds(office):
    assert "forbidden" in office.ask(["tidy", {}])[0]
    assert RAN == []


def test_an_irreversible_call_waits_and_runs_once_with_the_approvers_edit(office):
    assert (office.ask(REFUND, edit={"amount": 50}), RAN) == (["50.0"], [50])


def test_a_tool_that_is_marked_destructive_is_irreversible(office):
    office.project.hooks("{id: never, event: pre_tool_use, when: {tool_name: archive}, decision: block}")
    office.ask(["archive", {}])
    assert [record["tier"] for record in office.events("pre_tool_use")] == ["irreversible"]


def test_a_withheld_result_does_not_reach_the_agent(office):
    office.project.hooks("{id: private, event: post_tool_use, when: {arguments: {order_no: A1}}, decision: block}")
    (heard,) = office.ask(FIND)
    assert ("delivered" in heard, "withheld" in heard) == (False, True)


def test_in_a_trial_the_stub_answers(office):
    terms = TrialTerms(suite_id="s", case_id="c", trial=0, stubs={"find_order": {"returns": "pretend"}})
    Run.start(office.project.load().engine, run_id=office.id, trial=terms)
    assert (office.ask(FIND), RAN) == (["pretend"], [])


def test_a_budget_of_model_calls_holds(office):
    office.project.hooks("{id: few, limits: {max_model_calls: 1}}")
    with pytest.raises(WorkflowFailureError):
        office.ask(FIND)
    assert [record.get("code") for record in office.events("pre_model_call")][-1] == "budget_exceeded"


def test_no_call_of_a_reply_that_was_cut_off_runs(office):
    with pytest.raises(WorkflowFailureError):
        office.ask(FIND, ending="length")
    assert (RAN, office.events("on_cost_update")[0]["stop_reason"]) == ([], "length")
