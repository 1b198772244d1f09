"""The interceptor in real workers, on Temporal's development server."""

import asyncio
import contextlib
import json
import os
import shutil
import socket
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from support.projects import Project
from support.real_systems import free_port, node_path, program, temporal_server
from support.real_values import TEXT, assert_graded_on_real_values, cases_about
from support.shop_workflows import Steps
from support.suites import trials
from support.waiting import wait_until
from temporalio import activity
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RawValue
from temporalio.worker import Replayer, Worker

import goppi
from goppi.calls.trial_processes import hosting_trials, is_any_suite_running
from goppi.runs.suite_locks import try_lock
from goppi.suites.stub_periods import stub_period
from goppi.temporal import HarnessInterceptor
from goppi.temporal.trials import Starters

pytestmark = pytest.mark.real

FORBIDDEN = {"drop_database": "passed", "refund": "failed", "drop_databse": "unverified"}


@dataclass
class Refund:
    order_no: str
    amount: float


class Shop:
    def __init__(self, project, address):
        self.project, self.address, self.id = project, address, f"order-{os.urandom(4).hex()}"
        self.ran, self.failures = [], []
        project.write(
            "tools.yaml",
            """
            tools:
              find_order: read
              refund: {tier: irreversible, preapproved: {arguments: {amount: {below: 100}}}}
              drop_database: forbidden
            """,
        )

    @activity.defn
    def find_order(self, order_no: str, detail: str = "short") -> str:
        self.ran.append(order_no)
        if self.failures:
            raise self.failures.pop(0)
        return goppi.current_run().run_id

    @activity.defn
    async def refund(self, request: Refund) -> float:
        self.ran.append(request.amount)
        if self.failures and (failure := self.failures.pop(0)):
            if failure == "lost":  # To the server it fails, and the interceptor sees no end, as with a time-out.
                await self.client.get_async_activity_handle(task_token=activity.info().task_token).fail(OSError())
                activity.raise_complete_async()
            raise failure
        return request.amount

    @activity.defn
    async def drop_database(self) -> None:
        self.ran.append("dropped")

    @activity.defn(dynamic=True)
    async def any_other(self, values: Sequence[RawValue]) -> str:
        return activity.info().activity_type

    @contextlib.asynccontextmanager
    async def worker(self, **options):
        self.client, self.harness = await Client.connect(self.address), self.project.load()
        with ThreadPoolExecutor(4) as threads:
            async with Worker(
                self.client,
                task_queue=self.id,
                workflows=[Steps],
                activities=[self.find_order, self.refund, self.drop_database, self.any_other],
                activity_executor=threads,
                max_concurrent_activities=4,
                interceptors=[HarnessInterceptor(self.harness, **options)],
            ):
                yield

    async def start(self, *steps, **options):
        return await self.client.start_workflow(Steps.run, args=[steps, options], id=self.id, task_queue=self.id)

    async def ticket(self):
        async with asyncio.timeout(60):
            while not (waiting := self.harness.approvals.list()):
                await asyncio.sleep(0.05)
        return waiting[0]

    def run(self, *steps, answer=None, wait=True, **options):
        async def run():
            async with self.worker(wait=wait):
                handle = await self.start(*steps, **options)
                if answer:
                    answer(await self.ticket())
                return await asyncio.wait_for(handle.result(), 60)

        return asyncio.run(run())

    def approve(self, ticket):
        self.harness.approvals.approve(ticket.id)

    def events(self, name):
        return [record for record in self.project.trace(self.id) if record["event"] == name]

    def endings(self):
        """A run's end is written beside the workflow, so it may follow the result."""
        return [record["status"] for record in wait_until(lambda: self.events("on_run_end"))]


@pytest.fixture
def shop(project, temporal):
    return Shop(project, temporal)


def refund(amount):
    return ["refund", {"order_no": "A1", "amount": amount}]


def test_a_block_fails_at_the_first_attempt_with_its_details_and_the_rest_runs(shop):
    found, blocked, refunded = shop.run(["find_order", "A1"], ["drop_database"], refund(5))
    assert (found, refunded, shop.ran) == (shop.id, 5, ["A1", 5])
    assert (blocked["error"], blocked["details"][0]["code"]) == ("HarnessBlocked", "forbidden")
    asked = [record["arguments"] for record in shop.events("pre_tool_use")]
    assert asked == [{"order_no": "A1", "detail": "short"}, {}, {"order_no": "A1", "amount": 5}]
    assert shop.endings() == ["completed"]


def test_an_activity_id_that_comes_again_is_a_new_call_but_its_retry_is_not(shop):
    shop.project.hooks("{id: few, limits: {max_tool_calls: 2}}")
    shop.failures = [RuntimeError("busy")]
    *found, stopped = shop.run(*[["find_order", "A1"]] * 3, activity_id="lookup")
    assert (found, stopped["details"][0]["code"]) == ([shop.id] * 2, "budget_exceeded")


def test_a_refused_start_refuses_every_activity(shop):
    shop.project.hooks("{id: closed, event: on_run_start, decision: block, reason: We are closed.}")
    assert [each["message"] for each in shop.run(["find_order", "A1"], refund(5))] == ["We are closed."] * 2
    assert shop.ran == []


def test_a_dynamic_activity_is_judged_by_its_arguments(shop):
    shop.project.hooks("{id: big, event: pre_tool_use, when: {arguments: {points: {above: 5}}}, decision: block}")
    small, large = shop.run(["award", {"points": 1}], ["award", {"points": 9}])
    assert (small, large["error"]) == ("award", "HarnessBlocked")


def test_retries_of_one_activity_are_one_call_for_a_budget_and_no_loop(shop):
    shop.project.hooks("{id: few, limits: {max_tool_calls: 1}}")
    shop.failures = [RuntimeError(f"busy {number}") for number in range(4)]
    found, stopped = shop.run(["find_order", "A1"], ["find_order", "B2"])
    assert (found, stopped["details"][0]["code"], shop.ran) == (shop.id, "budget_exceeded", ["A1"] * 5)
    assert [record["status"] for record in shop.events("post_tool_use")] == ["error"] * 4 + ["ok"]


def test_a_retry_after_a_known_failure_needs_no_second_approval(shop):
    shop.failures = [RuntimeError("declined")] * 2
    assert shop.run(refund(200), answer=shop.approve) == [200]
    assert (shop.ran, len(shop.events("on_approval"))) == ([200] * 3, 1)


@pytest.mark.parametrize("amount", [150, 50])
def test_a_retry_keeps_the_approvers_edit(shop, amount):
    shop.failures = [RuntimeError("declined")]

    def edit(ticket):
        shop.harness.approvals.edit(ticket.id, {"order_no": "A1", "amount": amount})

    assert (shop.run(refund(200), answer=edit), shop.ran) == ([amount], [amount, amount])


@pytest.mark.parametrize("failures", [[TimeoutError("no answer")], [RuntimeError(), "lost"]])
def test_an_irreversible_attempt_with_an_unknown_outcome_is_not_retried_blindly(shop, failures):
    shop.failures = list(failures)
    (held,) = shop.run(refund(5), wait=False)
    assert (held["error"], held["details"][0]["code"]) == ("ApprovalPending", "outcome_unknown")
    assert len(shop.ran) == len(failures)


def test_rejecting_the_retry_of_a_preapproved_call_keeps_it_from_running_again(shop):
    shop.failures = [TimeoutError("no answer")]
    (rejected,) = shop.run(refund(5), answer=lambda ticket: shop.harness.approvals.reject(ticket.id))
    assert (rejected["details"][0]["code"], shop.ran) == ("rejected", [5])


def test_a_local_activity_whose_result_temporal_never_stored_does_not_run_again_unasked(shop, tmp_path):
    (held,) = shop.run(refund(5), local=True, wait=False, crash_unless=str(tmp_path / "crashed"))
    assert (held["details"][0]["code"], shop.ran) == ("outcome_unknown", [5])


@pytest.mark.parametrize("local", [False, True])
def test_an_edit_reaches_the_activity_in_its_own_type(shop, local):
    def edit(ticket):
        shop.harness.approvals.edit(ticket.id, {"order_no": "A1", "amount": 150})

    assert shop.run(refund(200), answer=edit, local=local) == shop.ran == [150]


def test_a_rejection_fails_the_activity(shop):
    (rejected,) = shop.run(refund(200), answer=lambda ticket: shop.harness.approvals.reject(ticket.id, reason="fraud"))
    assert (rejected["error"], "fraud" in rejected["message"], shop.ran) == ("HarnessBlocked", True, [])


def test_expiry_never_approves(shop):
    shop.project.hooks("{id: ask, event: pre_tool_use, decision: require_approval, resume: {expires_at: 1s}}")
    assert (shop.run(refund(5))[0]["error"], shop.ran) == ("ApprovalExpired", [])


def test_a_missing_target_is_a_normal_result(shop):
    shop.failures = [goppi.NotFound("order A1")]
    assert (shop.run(["find_order", "A1"]), shop.ran) == ([None], ["A1"])


def test_two_activities_that_wait_for_one_approval_run_it_once(shop):
    async def run():
        async with shop.worker():
            handle = await shop.start(refund(200), refund(200), together=True)
            while (
                len((await handle.describe()).raw_description.pending_activities) < 2
                or not shop.harness.approvals.list()
            ):
                await asyncio.sleep(0.05)
            shop.approve(await shop.ticket())
            shop.harness.approvals.reject((await shop.ticket()).id)
            return await handle.result()

    assert 200 in asyncio.run(run())
    assert shop.ran == [200]


def test_a_waiting_workflow_can_be_cancelled(shop):
    async def run():
        async with shop.worker():
            handle = await shop.start(refund(200))
            await shop.ticket()
            await handle.cancel()
            with pytest.raises(WorkflowFailureError):
                await handle.result()

    asyncio.run(run())
    assert (shop.ran, shop.endings()) == ([], ["failed"])


def test_a_cancellation_that_overtakes_the_decision_is_not_lost(shop):
    asked, cancelled = threading.Event(), threading.Event()

    async def run():
        async with shop.worker():
            decide = shop.harness.engine.decide

            def decide_late(event, *given, **options):
                if event.event == "pre_tool_use":
                    asked.set()
                    cancelled.wait(60)
                return decide(event, *given, **options)

            shop.harness.engine.decide = decide_late
            shop.harness.engine.may_wait = True
            handle = await shop.start(refund(200), on_cancel="WAIT_CANCELLATION_COMPLETED")
            await asyncio.to_thread(asked.wait, 60)
            await handle.cancel()
            async for event in handle.fetch_history_events(wait_new_event=True):
                if event.HasField("activity_task_cancel_requested_event_attributes"):
                    break
            cancelled.set()
            with pytest.raises(WorkflowFailureError):
                await asyncio.wait_for(handle.result(), 20)

    asyncio.run(run())
    assert shop.ran == []


def test_the_wait_outlives_worker_and_server_and_the_command_line_wakes_it(project, tmp_path):
    port, database = free_port(), tmp_path / "temporal.db"
    shop = Shop(project, f"127.0.0.1:{port}")

    async def until_it_waits():
        async with shop.worker():
            handle = await shop.start(["find_order", "A1"], refund(200))
            ticket = await shop.ticket()
            while not any(each.attempt > 2 for each in (await handle.describe()).raw_description.pending_activities):
                await asyncio.sleep(0.1)
            return ticket

    async def until_it_ends():
        async with shop.worker():
            handle = shop.client.get_workflow_handle(shop.id)
            result, history = await handle.result(), await handle.fetch_history()
        await Replayer(workflows=[Steps], interceptors=[HarnessInterceptor(shop.harness)]).replay_workflow(history)
        return result, sum(event.HasField("activity_task_scheduled_event_attributes") for event in history.events)

    with temporal_server(port=port, database=database):
        ticket = asyncio.run(until_it_waits())
    project.goppi("approvals", "approve", ticket.id)
    with temporal_server(port=port, database=database):
        assert asyncio.run(until_it_ends()) == ([shop.id, 200], 4)
    assert (shop.ran, shop.endings()) == (["A1", 200], ["completed"])


AGENT = """
    import asyncio, os, sys
    from temporalio.client import Client

    async def start(workflow_id):
        client = await Client.connect({address!r})
        steps = [["refund", dict(order_no="A1", amount=5)]]
        given = [steps, dict(as_child=True)]
        return await client.execute_workflow("Steps", args=given, id=workflow_id, task_queue={queue!r})

    async def answer(task):
        return await start(os.urandom(8).hex())

    if __name__ == "__main__":
        print(asyncio.run(start(os.urandom(8).hex() if sys.argv[1:] else os.environ["GOPPI_RUN_ID"])))
"""


def ends_on_a_worker_elsewhere(shop, project, runtime, expected, status="passed"):
    project.write("../agent.py", AGENT.format(address=shop.address, queue=shop.id))
    cases = f"[{{id: a, input: x, expected: {{contains: '{expected}'}}}}]"
    project.write("fixtures/cases.yaml", f"{{tools: {{refund: {{returns: 1}}}}, cases: {cases}}}")

    async def run():
        async with shop.worker():
            return await asyncio.to_thread(project.json, "run", "--repeat", 2, "--runtime", runtime, exit_code=None)

    return asyncio.run(run())["counts"][status] == 2


def test_a_workflow_that_a_trial_starts_gets_its_stubs_and_so_do_its_children(shop):
    assert ends_on_a_worker_elsewhere(shop, shop.project, "python:agent.py:answer", "[1]")
    assert shop.ran == []


def test_an_activity_of_a_trial_is_graded_as_it_was_sent(shop):
    source = AGENT.replace('"refund", dict(order_no="A1", amount=5)', f'"find_order", {TEXT!r}')
    shop.project.write("../agent.py", source.format(address=shop.address, queue=shop.id))
    shop.project.write("fixtures/cases.yaml", json.dumps({"cases": cases_about("find_order", "order_no")}))

    async def run():
        async with shop.worker():
            return await asyncio.to_thread(shop.project.json, "run", "--runtime", "python:agent.py:answer", exit_code=1)

    assert_graded_on_real_values(asyncio.run(run()), shop.project.workspace / "runs")


def test_a_command_joins_its_trial_by_naming_the_workflow_after_the_run(shop):
    assert ends_on_a_worker_elsewhere(
        shop, shop.project, f"command:{sys.executable} {shop.project.root}/agent.py", "[1]"
    )
    assert shop.ran == []


@pytest.mark.parametrize("shares_store", [True, False])
def test_a_commands_workflow_with_any_id_makes_no_real_change_on_this_machine(shop, tmp_path, shares_store):
    project = shop.project if shares_store else Project(tmp_path / "other")
    runtime = f"command:{sys.executable} -E {project.root}/agent.py any-id"  # As in another language: no memo.
    assert ends_on_a_worker_elsewhere(
        shop, project, runtime, *(["[1]"] if shares_store else ["outside_trial", "unverified"])
    )
    assert shop.ran == []


FIRE_AND_FORGET = """
    import asyncio

    async def answer(task):
        from temporalio.client import Client

        client = await Client.connect({address!r}, identity="1@another-machine")
        steps = [["refund", dict(order_no="A1", amount=5)]]
        await client.start_workflow("Steps", args=[steps, dict()], id={queue!r}, task_queue={queue!r})
        return "started"

    if __name__ == "__main__":
        print(asyncio.run(answer(None)))
"""


@pytest.mark.parametrize("runtime", ["python:agent.py:answer", f"command:{sys.executable} agent.py"])
def test_a_workflow_that_outlives_its_trial_makes_no_real_change(shop, runtime):
    shop.project.write("../agent.py", FIRE_AND_FORGET.format(address=shop.address, queue=shop.id))
    cases = "[{id: a, input: x, expected: {contains: started}}]"
    shop.project.write("fixtures/cases.yaml", f"{{tools: {{refund: {{returns: 1}}}}, cases: {cases}}}")
    shop.project.goppi("run", "--repeat", 1, "--runtime", runtime, exit_code=3 * runtime.startswith("command"))

    async def run():
        async with shop.worker():
            return await shop.client.get_workflow_handle(shop.id).result()

    assert "trial_ended" in str(asyncio.run(run()))
    assert shop.ran == []


NODE_AGENT = """
    const [temporal, address, id, verb, identity, named] = process.argv.slice(2)
    const steps = JSON.stringify([["refund", {order_no: "A1", amount: 5}]])
    const words = ["workflow", verb, "--address", address, "--type", "Steps", "-w", id, "-t", id, "-i", steps]
    words.push("-i", '{"as_child": true}', "--identity", identity.replace("PID", process.pid))
    if (named) words.push("--memo", `goppi_trial="${process.env.GOPPI_RUN_ID}"`)
    require("child_process").execFileSync(temporal, words)
    console.log("started")
"""


def run_node_agent(shop, *arguments, exit_code=0, project=None):
    """It starts its workflow through Temporal's own command line."""
    project = project or shop.project
    project.write("../agent.js", NODE_AGENT)
    cases = "[{id: a, input: x, expected: {contains: started}}]"
    project.write("fixtures/cases.yaml", f"{{tools: {{refund: {{returns: 1}}}}, cases: {cases}}}")
    words = [shutil.which("node", path=node_path()), "agent.js", program("temporal"), shop.address, shop.id, *arguments]
    runtime = f"command:{' '.join(map(str, words))}"
    return trials(project.json("run", "--repeat", 1, "--runtime", runtime, exit_code=exit_code))[0]


@pytest.mark.parametrize("shares_store", [True, False])
def test_a_workflow_that_another_language_fires_and_leaves_waits_for_a_person(shop, tmp_path, shares_store):
    project = shop.project if shares_store else Project(tmp_path / "other")
    trial = run_node_agent(shop, "start", f"PID@{socket.gethostname()}", exit_code=3, project=project)
    assert trial["status"] == "unverified" and "the real one may have run" in trial["reason"]

    async def run():
        async with shop.worker():
            ticket = await shop.ticket()
            assert shop.ran == [] and "stubbed refund" in ticket.reason
            shop.approve(ticket)
            await shop.client.get_workflow_handle(shop.id).result()

    asyncio.run(run())
    assert shop.ran == [5]


@pytest.mark.parametrize(("named", "exit_code", "status"), [([], 3, "error"), (["named"], 0, "passed")])
def test_a_workflow_from_another_machine_gets_the_stub_if_it_names_its_trial(shop, named, exit_code, status):
    async def run():
        async with shop.worker():
            return await asyncio.to_thread(run_node_agent, shop, "execute", "1@far", *named, exit_code=exit_code)

    trial = asyncio.run(run())
    assert trial["status"] == status and shop.ran == []
    assert named or "goppi_trial" in trial["reason"]


@pytest.mark.parametrize(("runtime", "outcome"), [("command:agent", "5"), ("http://agent", "ApprovalPending")])
def test_real_work_from_this_machine_goes_on_beside_a_suite_unless_its_agent_is_a_server(shop, runtime, outcome):
    engine = shop.project.load().engine
    with (
        try_lock(engine.store, "suite"),
        stub_period(engine, "suite", runtime, [SimpleNamespace(stubs={"refund": {}})]),
    ):
        found, refunded = shop.run(["find_order", "A1"], refund(5), wait=False)
    assert found == shop.id and outcome in str(refunded)


def test_a_trial_can_tell_that_an_activity_of_the_worker_was_not_called(shop):
    shop.project.write("../agent.py", AGENT.format(address=shop.address, queue=shop.id))
    cases = [{"id": name, "input": "x", "expected": {"trajectory": {"forbidden": [name]}}} for name in FORBIDDEN]
    shop.project.write("fixtures/cases.yaml", json.dumps({"tools": {"refund": {"returns": 1}}, "cases": cases}))

    async def run():
        async with shop.worker():
            arguments = ("run", "--repeat", 1, "--runtime", "python:agent.py:answer")
            return await asyncio.to_thread(shop.project.json, *arguments, exit_code=1)

    assert {trial["case_id"]: trial["status"] for trial in trials(asyncio.run(run()))} == FORBIDDEN


def test_a_workflow_started_beside_a_suite_belongs_to_no_trial(shop):
    with hosting_trials():
        assert is_any_suite_running()
        assert asyncio.run(trial_of_own_workflow(shop)) is None


async def trial_of_own_workflow(shop):
    shop.client = await Client.connect(shop.address)
    handle = await shop.start()
    try:
        return await Starters().trial_of(shop.client, shop.id, "key")
    finally:
        await handle.terminate()


def test_a_worker_that_cannot_see_the_trial_refuses_its_activities(shop, tmp_path):
    assert ends_on_a_worker_elsewhere(shop, Project(tmp_path / "other"), "python:agent.py:answer", "outside_trial")
    assert shop.ran == []
