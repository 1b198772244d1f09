"""One tool call from start to end: check the arguments, ask the engine, run it, report the result."""

import contextlib
import inspect
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import structs

from goppi.calls.current import ADMITTED_TOOL
from goppi.calls.failures import is_missing_target, is_transient, leaves_outcome_unknown, never_started
from goppi.calls.results import Status, ToolResult, as_plain
from goppi.calls.task_state import as_stub, save_state
from goppi.calls.tools import InvalidArguments, Tool, ToolFailure
from goppi.calls.trial_processes import stray_votes
from goppi.core.decisions import STRICTNESS, Decision, Vote
from goppi.core.errors import UsageError, describe_error
from goppi.core.policy import Policy
from goppi.engine.engine import Engine
from goppi.system.back_off import back_off
from goppi.system.background import wait_for
from goppi.system.code import load_function

if TYPE_CHECKING:
    from goppi.calls.run import Run

Result = TypeVar("Result")

ATTEMPTS = 4

_FIRST_PAUSE = 0.1
_RETRY_SECONDS = 30


class GuardedCall:
    """`execute` does it all. A framework that runs the tool itself uses `admit`, then `succeeded` or `failed`."""

    def __init__(
        self,
        run: "Run",
        tool: Tool,
        arguments: Mapping[str, Any] | str,
        *,
        call_id: str | None = None,
        retries: bool = True,
        passes: tuple[type[BaseException], ...] = (),
        votes: Sequence[Vote] = (),
        **event_fields: Any,
    ) -> None:
        """Exceptions in `passes` are a framework's control flow: they are raised on, and no result is reported."""
        self._run, self._tool, self._votes = run, tool, [*votes, *stray_votes(run, tool.name)]
        self._retries, self._passes = retries, passes
        tools = {**run.caller.tools, tool.name: tool.spec}
        self._caller = structs.replace(
            run.caller, tools=tools, required_arguments=tool.required_names, applies_stubs=True
        )
        self._fields: dict[str, Any] = {
            "tool_name": tool.name,
            "call_id": call_id or os.urandom(8).hex(),
            "annotations": tool.annotations,
        }
        self._fields |= event_fields
        self._failures: list[str] = []
        self._started = 0.0
        self._given = arguments
        self.arguments: Mapping[str, Any] = {}
        """What the function gets. After `admit`, an approver's edit is in it."""
        self.decision: Decision

    def execute(self) -> ToolResult:
        if refusal := self.admit():
            return refusal
        try:
            with self._admitted():
                value = self._with_retries()
        except self._passes:
            raise
        except Exception as error:
            return self.failed(error)
        return self.succeeded(value)

    async def aexecute(self) -> ToolResult:
        return await aside(self._run.engine, self.admit) or await self.aexecute_admitted()

    async def aexecute_admitted(self) -> ToolResult:
        import asyncio

        engine = self._run.engine
        try:
            with self._admitted():
                value = await self._with_retries_async()
        except self._passes:
            raise
        except Exception as error:
            return await aside(engine, self.failed, error)
        except asyncio.CancelledError:  # Also how an SDK enforces a tool's time limit.
            self.failed(TimeoutError("The call was cancelled."))
            raise
        return await aside(engine, self.succeeded, value)

    def admit(self) -> ToolResult | None:
        """None if the call may run."""
        invalid = self._check(self._given)
        decision = self._run.emit(
            "pre_tool_use", caller=self._caller, votes=self._votes, invalid=invalid, **self._fields
        )
        self.decision, self._started = decision, time.monotonic()
        if not decision.proceeds:
            return ToolResult.refused(decision)
        if decision.arguments is not None:
            invalid = self._check(decision.arguments)
        return self.failed(InvalidArguments(invalid)) if invalid else None

    def succeeded(self, value: Any, status: Status = "ok") -> ToolResult:
        if value is None and self.decision.tier == "read":
            return self._finish("not_found", message="Nothing was found.")
        return self._finish(status, value)

    def failed(self, error: BaseException) -> ToolResult:
        if is_missing_target(error):
            return self._finish("not_found", message=f"Not found: {error}", error=error)
        message = str(error) if isinstance(error, InvalidArguments | ToolFailure) else describe_error(error)
        if self.decision.tier == "irreversible" and leaves_outcome_unknown(error):
            message += " Whether it took effect is unknown, so it was not retried. Check before you ask again."
            self.decision = structs.replace(self.decision, code="outcome_unknown")
        return self._finish("error", message=message, error=error)

    @contextlib.contextmanager
    def _admitted(self) -> Iterator[None]:
        token = ADMITTED_TOOL.set(self._tool)
        try:
            with self._run.active():
                yield
        finally:
            ADMITTED_TOOL.reset(token)

    def _check(self, arguments: Mapping[str, Any] | str) -> str | None:
        if isinstance(arguments, str):
            self._fields["arguments"] = {"text": arguments}
            return f"{self._tool.name} takes its arguments as one JSON object."
        self._fields["arguments"] = as_plain({name: _as_written(value) for name, value in arguments.items()})
        try:
            self.arguments = self._tool.checked(arguments)
        except InvalidArguments as error:
            return str(error)
        return None

    def _function(self) -> Callable[..., Any]:
        stub = self.decision.stub
        return self._tool.by_keywords if stub is None else stub_function(stub, self._run.engine.policy)

    def _attempt(self) -> Any:
        return wait_for(self._function()(**self.arguments), loop="user")

    async def _attempt_async(self) -> Any:
        import asyncio

        function = self._function()
        if inspect.iscoroutinefunction(function):
            return await function(**self.arguments)
        value = await asyncio.to_thread(lambda: function(**self.arguments))
        return await value if inspect.isawaitable(value) else value

    def _with_retries(self) -> Any:
        started = time.monotonic()
        while True:
            try:
                return self._attempt()
            except Exception as error:
                if (pause := self._pause_after(error, started)) is None:
                    raise
            time.sleep(pause)

    async def _with_retries_async(self) -> Any:
        import asyncio

        started = time.monotonic()
        while True:
            try:
                return await self._attempt_async()
            except Exception as error:
                if (pause := self._pause_after(error, started)) is None:
                    raise
            await asyncio.sleep(pause)

    def _pause_after(self, error: Exception, started: float) -> float | None:
        """Notes a failure that is worth another attempt. None for any other."""
        now, deadline = time.monotonic(), self._run.caller.deadline
        # However long the first attempt took, it gets one more.
        is_late = (deadline is not None and now >= deadline) or (self._failures and now - started > _RETRY_SECONDS)
        is_safe = never_started(error) if self.decision.tier == "irreversible" else is_transient(error)
        if not self._retries or is_late or not is_safe or len(self._failures) == ATTEMPTS - 1:
            return None
        self._failures.append(describe_error(error))
        return back_off(_FIRST_PAUSE, len(self._failures))

    def _has_remark(self, decision: Decision) -> bool:
        """A bare approval tells the agent nothing, and adding it would spoil a result that is parsed."""
        ticket = self._run.state.tickets.get(decision.ticket) if decision.ticket else None
        answer = ticket.answered if ticket else None
        if answer is None or (answer.scripted and answer.tool_name != "ask_person"):
            return False
        return bool(answer.reason) or answer.edited_arguments is not None

    def _finish(
        self, status: Status, value: Any = None, message: str = "", error: BaseException | None = None
    ) -> ToolResult:
        before = self.decision
        with contextlib.suppress(UsageError):  # The call has run. The end of the turn reports what is not JSON.
            save_state(self._run.run_id)
        detail = {"retries": self._failures, "stubbed": before.stub is not None}
        self._fields["detail"] = {key: item for key, item in detail.items() if item} or None
        after = self._run.emit(
            "post_tool_use",
            caller=self._caller,
            result=as_plain(message or value),
            status=status,
            outcome_unknown=before.code == "outcome_unknown",
            seconds=round(time.monotonic() - self._started, 6),
            **self._fields,
        )
        notes = [each.reason for each in (before, after) if each.decision != "allow" or self._has_remark(each)]
        if is_withheld := after.decision == "block" and after.hook_id is not None:
            notes.append("The call ran, and its result is withheld.")
        if before.arguments is not None:
            notes.append(f"It ran with: {self._run.mask(before.arguments)}")
        return ToolResult(
            status=status,
            decision=after if STRICTNESS[after.decision] > STRICTNESS[before.decision] else before,
            value=value,
            message="\n".join(filter(None, (message, *notes))),
            notes="\n".join(notes),
            is_withheld=is_withheld,
            ticket=before.ticket,
            error=error,
        )


def stub_function(stub: Mapping[str, Any], policy: Policy) -> Callable[..., Any]:
    if "call" in stub:
        function = load_function(stub["call"], policy.folder / "fixtures", policy.folder, policy.root)
        return as_stub(Tool.of(function).function)  # A stub that is a tool itself makes no second call.

    def stubbed(**_: Any) -> Any:
        if "raises" in stub:
            raise ToolFailure(stub["raises"])
        return as_plain(stub.get("returns"))

    return stubbed


async def aside(engine: Engine, decide: Callable[..., Result], *arguments: Any) -> Result:
    """Decides without holding up the event loop. A change of thread takes longer than a decision that cannot wait."""
    import asyncio

    return await asyncio.to_thread(decide, *arguments) if engine.may_wait else decide(*arguments)


def _as_written(value: Any) -> Any:
    """Bytes would become base64, in which no rule finds a word and masking finds no secret."""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes | bytearray) else value
