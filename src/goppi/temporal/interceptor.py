"""Guards a worker's activities: each is a tool call, and each workflow is a run."""

import asyncio
import threading
from collections.abc import Callable
from typing import Any

from temporalio import activity, exceptions, worker, workflow

from goppi.api.harness import Harness
from goppi.calls.attempts import attempts_at, has_surely_failed, under_same_approval, votes_on_retry
from goppi.calls.execution import GuardedCall
from goppi.calls.results import ToolResult, as_plain
from goppi.calls.run import Run
from goppi.core.decisions import Vote
from goppi.core.errors import UsageError, describe_error
from goppi.core.records import Record
from goppi.core.spec import fingerprint
from goppi.engine.approvals import Approvals
from goppi.suites.stub_periods import periods_stubbing
from goppi.temporal import pydantic_agents
from goppi.temporal.arguments import ActivityCall
from goppi.temporal.trials import Starters, TrialOutbound, WorkflowStart, origins_in, trial_of_workflow, votes_on_origin
from goppi.temporal.waiting import BLOCKED, EXPIRED, PENDING, WaitingOutbound, awaited_ticket, failure, refusal


class HarnessInterceptor(worker.Interceptor):
    """Give it to every worker that runs the workflows or their activities. A run's id is its workflow's id.

    With `wait=False`, an activity that needs approval fails with `ApprovalPending`, for the workflow to handle.
    """

    def __init__(self, harness: Harness, *, skill_id: str | None = None, wait: bool = True) -> None:
        self._harness, self._skill_id, self._waits = harness, skill_id, wait
        self._starters = Starters()

    def intercept_activity(self, next: worker.ActivityInboundInterceptor) -> worker.ActivityInboundInterceptor:
        return _GuardedActivity(next, self._open_run, self._starters)

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        waits, end_run = self._waits, self._end_run

        class Inbound(worker.WorkflowInboundInterceptor):
            def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
                super().init(TrialOutbound(WaitingOutbound(outbound) if waits else outbound))

            async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
                try:
                    result = await super().execute_workflow(input)
                except (exceptions.FailureError, asyncio.CancelledError) as error:  # Any other only fails the task.
                    end_run("failed", describe_error(error))
                    raise
                end_run(None, None)
                return result

        return Inbound

    def _open_run(self, run_id: str, named: str | None, root: str | None, may_start: bool) -> Run:
        """`named` is the trial that started the workflow, and `root` the topmost of its parents."""
        engine = self._harness.engine
        # What the workflow says comes first: a worker that one trial has started may go on to serve the others.
        for each in filter(None, (named, root, run_id)):
            if (state := engine.state(each)).trial:
                return Run(engine, each, next(iter(state.skills), self._skill_id))
        if trial := self._harness.trial_run():
            return trial
        if named:
            reason = (
                f"Trial {named} started this workflow, and this worker's store does not have that trial, so no stub "
                "would apply. Give the worker the suite's workspace, or both the same `store: postgresql://...`."
            )
            raise failure(reason, BLOCKED, {"decision": "block", "code": "outside_trial"})
        if may_start and (state.start is None or state.end or state.start.decision == "block"):
            return self._start_run(run_id)
        return Run(engine, run_id, self._skill_id or next(iter(state.skills), None))

    def _start_run(self, run_id: str) -> Run:
        run = self._harness.start_run(run_id, skill_id=self._skill_id)
        if (opening := run.opening) and opening.decision == "block":
            run.end("failed", opening.reason)  # So that the next activity asks again.
            raise refusal(ToolResult.refused(opening))
        return run

    def _end_run(self, status: str | None, reason: str | None) -> None:
        if workflow.unsafe.is_replaying() or trial_of_workflow():
            return

        def end(run_id: str) -> None:
            state = self._harness.engine.state(run_id)
            if state.start and not state.end and not state.trial:
                Run(self._harness.engine, run_id, self._skill_id).end(status, as_plain(reason))

        # On a thread that the sandbox does not govern. Waiting a moment lets the record precede the result.
        with workflow.unsafe.sandbox_unrestricted():
            ending = threading.Thread(target=end, args=[workflow.info().workflow_id])
            ending.start()
            ending.join(0.5)


class _GuardedActivity(worker.ActivityInboundInterceptor):
    def __init__(
        self, next: worker.ActivityInboundInterceptor, open_run: Callable[..., Run], starters: Starters
    ) -> None:
        super().__init__(next)
        self._open_run, self._starters = open_run, starters

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        info = activity.info()
        ticket = awaited_ticket(info.activity_id)
        named, root = origins_in(input.headers)
        if not named and info.workflow_id and (client := self._of_worker("_client")):
            named = await self._starters.trial_of(client, root or info.workflow_id, str(info.workflow_run_id))
        # A look at a ticket may come after its workflow was cancelled, and must not start the run again.
        run = await asyncio.to_thread(self._open_run, info.workflow_id or info.activity_id, named, root, not ticket)
        if ticket:
            return await asyncio.to_thread(_check_ticket, run, ticket)
        await asyncio.to_thread(run.declare_tools, self._of_worker("_activities") or ())
        execute, operation = self.next.execute_activity, pydantic_agents.operation_of(info.activity_type, input)
        if operation in pydantic_agents.HOUSEKEEPING:
            return await execute(input)
        if operation in pydantic_agents.MODEL_REQUESTS:
            return await pydantic_agents.ask_model(run, input, execute)
        asked = (pydantic_agents.AgentToolCall if operation == "call_tool" else ActivityCall)(input, execute)
        call_id = _call_id(info)
        # The server does not count a local activity's attempts, so after a lost worker they start from 1 again.
        may_be_retry = info.attempt > 1 or info.is_local
        attempts = await asyncio.to_thread(attempts_at, run, call_id) if may_be_retry else []
        edit = await asyncio.to_thread(_earlier_edit, run, attempts) if attempts else None
        if attempts and has_surely_failed(attempts):
            run = under_same_approval(run)
        votes = votes_on_retry(run, attempts) + await self._votes_on_origin(run, asked.tool.name, root)
        call = GuardedCall(
            run,
            asked.tool,
            asked.arguments if edit is None else edit,
            call_id=call_id,
            retries=False,
            passes=(exceptions.CancelledError, asyncio.CancelledError),
            votes=votes,
            attempt=max(info.attempt, 2) if attempts else None,
            **asked.fields,
        )
        return asked.outcome(await call.aexecute())

    async def _votes_on_origin(self, run: Run, tool: str, root: str | None) -> list[Vote]:
        periods = await asyncio.to_thread(lambda: [] if run.state.trial else periods_stubbing(run.engine, tool))
        if not periods:
            return []
        info = activity.info()
        start = WorkflowStart(info.scheduled_time.timestamp())
        if info.workflow_id and (client := self._of_worker("_client")):
            start = await self._starters.start_of(client, root or info.workflow_id, str(info.workflow_run_id))
        return await asyncio.to_thread(votes_on_origin, run, tool, start, periods)

    def _of_worker(self, name: str) -> Any:
        """The SDK shows an interceptor neither its worker's activities nor, for a sync activity, its client."""
        innermost: Any = self
        while hasattr(innermost, "next"):
            innermost = innermost.next
        return getattr(getattr(innermost, "_worker", None), name, None)


def _call_id(info: activity.Info) -> str:
    """The same for each attempt. Temporal numbers a workflow's activities, but an id of the user's may come again."""
    call_id = f"{info.workflow_run_id or info.activity_run_id}/{info.activity_id}"
    return call_id if info.is_local or info.activity_id.isdecimal() else f"{call_id}/{info.scheduled_time.timestamp()}"


def _earlier_edit(run: Run, attempts: list[Record]) -> dict[str, Any] | None:
    """The approver's arguments with which an attempt ran. None if the trace holds them only masked or cut."""
    for record in attempts:
        if ticket := run.state.tickets.get(record.ticket or ""):
            edit = ticket.answered.edited_arguments if ticket.answered else None
            if edit is not None and run.state.hashes.keyed(fingerprint(edit)) == record.arguments_hash:
                return edit
    return None


def _check_ticket(run: Run, ticket_id: str) -> None:
    try:
        status = Approvals(run.engine).get(ticket_id).status
    except UsageError:  # Its run was removed, so the next attempt asks again.
        return
    if status == "pending":
        raise failure(f"Run `goppi approvals approve {ticket_id}`.", PENDING, {"ticket": ticket_id}, is_final=False)
    if status == "expired":
        raise failure(f"Ticket {ticket_id} expired before anyone answered it.", EXPIRED, {"ticket": ticket_id})
