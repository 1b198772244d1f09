"""One tool call of an SDK's agent, across the SDK's own pause and resume."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from goppi.calls import offers
from goppi.calls.current import RUNNING_CALL
from goppi.calls.execution import GuardedCall, aside
from goppi.calls.failures import is_transient
from goppi.calls.results import ToolResult
from goppi.calls.run import Run
from goppi.calls.tools import BoundTool, InvalidArguments, Tool, ToolFailure
from goppi.core.decisions import Decision, Vote
from goppi.core.errors import GoppiError
from goppi.core.events import Event, FileWrite
from goppi.core.matching import as_text
from goppi.core.records import Record
from goppi.engine.approvals import Approvals

Invoke = Callable[[dict[str, Any]], Awaitable[Any]]

_OWN_APPROVAL = Vote("require_approval", "The tool itself asks for approval.", "tool_asks", "sdk")


class SdkCall:
    """`admit` it, and `execute` it if nothing refused. `call_id` is unique in the run, and the same after a resume."""

    def __init__(
        self,
        run: Run,
        tool: Tool,
        arguments: Mapping[str, Any] | str,
        call_id: str,
        pauses: tuple[type[BaseException], ...] = (),
        retries: bool = True,
        writes: list[FileWrite] | None = None,
    ) -> None:
        """`pauses` are the exceptions by which the tool itself pauses the agent, to be called again on resume."""
        self._run, self._tool, self._arguments, self._id = run, tool, arguments, call_id
        self._pauses, self._retries, self._writes = pauses, retries, writes
        self._invoke: Invoke
        self._call: GuardedCall

    def admit(self, resumes: bool = False, asks: bool = False, is_approved: bool = False) -> ToolResult | None:
        """None if it may run. `asks`: it needs approval whatever the hooks say. `is_approved`: the SDK has one.

        The SDK's approval only answers the call's ticket. So it lifts no block, and it is used up by one execution.
        """
        paused, earlier = _history(self._run, self._id) if resumes else (0, [])
        if result := next((each for each in earlier if each.event == "post_tool_use"), None):
            return _already_ran(result)
        if is_approved and (ticket := _open_ticket(self._run, earlier)):
            self._approve(ticket)
        votes = offers.choose(self._run, [self._tool]).votes_on(self._tool.name) if self._run.skill_id else []
        self._call = GuardedCall(
            self._run,
            BoundTool(self._tool, self._function),
            self._arguments,
            call_id=self._id,
            retries=self._retries,
            passes=self._pauses,
            votes=[*votes, _OWN_APPROVAL] if asks else votes,
            writes=self._writes,
            attempt=paused + 1 if paused else None,
        )
        refusal = self._call.admit()
        # The pause was the tool's own, so the ticket is new. Another resume may have opened and used one meanwhile.
        if is_approved and not earlier and refusal and refusal.status == "pending":
            if ticket := _open_ticket(self._run, _history(self._run, self._id)[1]):
                self._approve(ticket)
            refusal = self._call.admit()
        return refusal

    async def execute(self, invoke: Invoke) -> ToolResult:
        self._invoke = invoke
        try:
            return await self._call.aexecute_admitted()
        except self._pauses:
            await aside(self._run.engine, self._call.succeeded, "It waits for a person.", "pending")
            raise

    def leave_unrun(self) -> None:
        """For an admitted call that the SDK has dropped, as after a guardrail's refusal."""
        self._call.failed(ToolFailure("The SDK did not run this call."))

    async def _function(self, /, **arguments: Any) -> Any:
        token = RUNNING_CALL.set(self._id)
        try:
            return await self._invoke(arguments)
        finally:
            RUNNING_CALL.reset(token)

    def _approve(self, ticket: str) -> None:
        """With other arguments than the ticket's, it is an edit. If the answer is refused, deciding says why."""
        approvals, engine = Approvals(self._run.engine), self._run.engine
        stored = engine.tickets.get(ticket)
        asked: Event | None = stored.event if stored else None
        with contextlib.suppress(GoppiError):
            if asked and not isinstance(self._arguments, str) and asked.arguments != self._arguments:
                approvals.edit(ticket, self._arguments)
            else:
                approvals.approve(ticket)


def reject_ticket(run: Run, call_id: str, reason: str | None = None) -> None:
    """Passes on the SDK's own rejection of a call, so that its ticket does not wait for ever."""
    if run.state.open_tickets() and (ticket := _open_ticket(run, _history(run, call_id)[1])):
        with contextlib.suppress(GoppiError):
            Approvals(run.engine).reject(ticket, reason=reason)


def tool_fault(result: ToolResult) -> BaseException | None:
    """The tool's exception, if it is for the SDK to handle as it does without goppi, and not news for the model."""
    error = result.error if result.status == "error" and not result.is_withheld else None
    is_for_agent = isinstance(error, ToolFailure | InvalidArguments) or result.decision.code == "outcome_unknown"
    return None if error is None or is_for_agent or is_transient(error) else error


def _history(run: Run, call_id: str) -> tuple[int, list[Record]]:
    """How often the tool has paused this call itself, and the call's records since."""
    records = [each for each in run.records() if each.call_id == call_id and each.event.endswith("_tool_use")]
    pauses = [at for at, each in enumerate(records, 1) if each.event == "post_tool_use" and each.status == "pending"]
    return len(pauses), records[max(pauses, default=0) :]


def _open_ticket(run: Run, records: list[Record]) -> str | None:
    """None once the call has started: whether to run it a second time is not for a copy of the first answer to say."""
    if not records or any(each.went_ahead for each in records):
        return None
    ticket = run.state.tickets.get(records[-1].ticket or "")
    return ticket.id if ticket and ticket.status == "pending" else None


def _already_ran(result: Record) -> ToolResult:
    told = "withheld" if result.decision == "block" else as_text(result.result)
    reason = f"This call has run already, and was not run again. Its result was: {told}"
    return ToolResult(
        status="ok", decision=Decision(decision="block", reason=reason, code="already_ran"), message=reason
    )
