"""The handle through which a program puts one run's events and tool calls before the engine."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import Token
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any

from msgspec import structs

from goppi.calls.current import ANNOUNCED_CALL, CURRENT_RUN
from goppi.calls.execution import GuardedCall
from goppi.calls.results import ToolResult, as_plain
from goppi.calls.tools import Tool
from goppi.core.callers import Caller
from goppi.core.decisions import Decision, Vote
from goppi.core.errors import GoppiError, UsageError, describe_error
from goppi.core.events import Event, EventName, read_event
from goppi.core.masking import Masker
from goppi.core.matching import as_text
from goppi.core.names import new_id
from goppi.core.records import Record, TrialTerms
from goppi.core.state import RunState
from goppi.engine.engine import DEFAULT_CALLER, Engine
from goppi.engine.faults import record_fault
from goppi.system.turns import one_at_a_time


def current_run() -> "Run | None":
    """The run in which this code is running: inside `with run`, a tool or a trial."""
    return CURRENT_RUN.get()


def invalid_event(error: UsageError, environ: Mapping[str, str]) -> Decision:
    """The answer to an event that cannot be read. The error may quote it."""
    return Decision(decision="block", reason=Masker(environ).text(str(error)), code="invalid_event")


if TYPE_CHECKING:
    from goppi.system.sandbox import Sandbox


class Run:
    """Making one writes nothing, so it also joins a run that exists. As a context manager it ends the run."""

    def __init__(
        self,
        engine: Engine,
        run_id: str,
        skill_id: str | None = None,
        caller: Caller = DEFAULT_CALLER,
        *,
        joined: bool = False,
    ) -> None:
        self.engine, self.run_id, self.skill_id, self.caller = engine, run_id, skill_id, caller
        self.joined = joined
        """The run is somebody else's to end, such as a trial's."""
        self.opening: Decision | None = None
        """The decision on its start, or the refusal of its skill."""
        self._agent: dict[str, Any] = {}
        self._tokens: list[Token[Run | None]] = []

    @classmethod
    def start(
        cls,
        engine: Engine,
        *,
        run_id: str | None = None,
        skill_id: str | None = None,
        root: str | Path | None = None,
        trial: TrialTerms | None = None,
        caller: Caller = DEFAULT_CALLER,
        tools: list[str] | None = None,
    ) -> "Run":
        """Starts a run, or takes up the one with this id again. A trial's `root` must hold no symbolic link."""
        run = cls(engine, run_id or new_id(), skill_id, structs.replace(caller, root=str(root)) if root else caller)
        run.opening = engine.decide(
            Event(event="on_run_start", run_id=run.run_id, skill_id=skill_id, tools=tools), run.caller, trial=trial
        )
        is_given = not (trial and trial.skills) or trial.skills.delivery == "prompt"
        if is_given and (skill := engine.policy.skills.get(skill_id or "")):
            loading = run.emit("skill_loaded", skill_version=skill.version)
            if run.opening.proceeds and not loading.proceeds:
                run.opening = loading
        return run

    @property
    def id(self) -> str:
        return self.run_id

    @property
    def state(self) -> RunState:
        return self.engine.state(self.run_id)

    @property
    def known_state(self) -> RunState:
        """As of this process's last event or look, which saves a look at the store."""
        return self.engine.log(self.run_id).state

    @property
    def root(self) -> Path:
        """The project root. In a trial, its work directory."""
        return Path(self.state.root)

    def variables(self) -> dict[str, str]:
        """The environment through which another process joins this run."""
        return {"GOPPI_RUN_ID": self.run_id, "GOPPI_WORKSPACE": str(self.engine.policy.folder)}

    def sandbox(self) -> "Sandbox | None":
        """That of a trial's commands."""
        state = self.state
        if not (state.trial and (terms := state.trial.sandbox) and terms.enabled):
            return None
        from goppi.system.sandbox import trial_sandbox

        if state.trial.skills:
            terms = structs.replace(terms, hidden=[*terms.hidden, *state.trial.skills.hidden])
        return trial_sandbox(terms, self.engine.policy, state.root, self.caller.environ)

    def records(self) -> list[Record]:
        return self.engine.records(self.run_id)

    def as_guest(self) -> "Run":
        """The same run for code that joins it, and so must not end it."""
        return Run(self.engine, self.run_id, self.skill_id, self.caller, joined=True)

    def as_agent(self, agent_type: str, agent_id: str | None = None) -> "Run":
        """The same run as one of its subagents sees it."""
        inner = copy.copy(self)
        inner.joined, inner._tokens = True, []
        inner._agent = {"agent_type": agent_type, "agent_id": agent_id or new_id()}
        return inner

    def declare_tools(self, names: Iterable[str]) -> None:
        """Says that every call of these tools goes through this run, so a check can tell that one was not called."""
        log = self.engine.log(self.run_id)
        state = log.state if log.state.start else log.current()
        if not (state.trial or self.engine.checks_trajectories):
            return
        new = set(names) - (state.declared_tools or set())
        if new or state.declared_tools is None:
            event = Event(event="on_run_start", run_id=self.run_id, tools=sorted(new), status="continued")
            self.engine.note(event, self.caller)

    def decide(self, event: Mapping[str, Any] | Event, *, votes: Sequence[Vote] = ()) -> Decision:
        """An event that cannot be read is answered with `block`."""
        try:
            given = (
                structs.replace(event, run_id=self.run_id)
                if isinstance(event, Event)
                else read_event(as_plain(event), self.run_id)
            )
        except UsageError as error:
            return self.refuse_unreadable(error)
        given.skill_id = given.skill_id or self.skill_id
        if self._agent and not given.agent_id:
            given = structs.replace(given, **self._agent)
        decision = self.engine.decide(given, self.caller, votes=votes)
        if given.event in ("pre_tool_use", "post_tool_use"):
            may_run = given.event == "pre_tool_use" and decision.proceeds and decision.stub is None
            ANNOUNCED_CALL.set((self.run_id, given.tool_name) if may_run else None)
        return decision

    def refuse_unreadable(self, error: UsageError) -> Decision:
        """The event may have been a call that a check forbids, so a trial cannot be graded after it."""
        decision = invalid_event(error, self.caller.environ)
        with contextlib.suppress(OSError, GoppiError):
            if self.state.trial:
                lost = Event(event="pre_tool_use", run_id=self.run_id)
                record_fault(
                    self.engine, lost, f"The agent sent an event that was lost. {decision.reason}", self.caller
                )
        return decision

    def emit(
        self, event: EventName, *, caller: Caller | None = None, votes: Sequence[Vote] = (), **fields: Any
    ) -> Decision:
        """`decide` for fields that are plain data of the right types already."""
        given = Event(event=event, run_id=self.run_id, **{"skill_id": self.skill_id, **self._agent, **fields})
        with contextlib.nullcontext() if self.engine.may_wait else one_at_a_time():
            return self.engine.decide(given, caller or self.caller, votes=votes)

    def call(self, function: Callable[..., Any] | Tool, /, *values: Any, **arguments: Any) -> ToolResult:
        """Runs the function if the policy allows it. Its exceptions become the result's status."""
        return self._call(function, values, arguments).execute()

    async def acall(self, function: Callable[..., Any] | Tool, /, *values: Any, **arguments: Any) -> ToolResult:
        return await self._call(function, values, arguments).aexecute()

    def _call(
        self, function: Callable[..., Any] | Tool, values: Sequence[Any], arguments: dict[str, Any]
    ) -> GuardedCall:
        tool = Tool.of(function)
        if values and len(values) > len(tool.parameter_names):
            raise TypeError(f"{tool.name} takes {len(tool.parameter_names)} arguments, not {len(values)}.")
        return GuardedCall(
            self, tool, dict(zip(tool.parameter_names, values, strict=False), **arguments) if values else arguments
        )

    def mask(self, value: Any) -> str:
        """Text or data as text, with its secrets masked."""
        return as_text(Masker(self.caller.environ, self.engine.log(self.run_id).secrets).data(value))

    def end(self, status: str | None = None, reason: str | None = None) -> Decision:
        """Without a `status` it is `failed` after a stop, `pending`, `unverified`, or else `completed`."""
        if status is None:
            state = self.state
            open_ = (
                "pending"
                if state.open_tickets(self.engine.clock())
                else "unverified"
                if state.unverified
                else "completed"
            )
            status = "failed" if state.stop else open_
        return self.emit("on_run_end", status=status, reason=reason)

    @contextlib.contextmanager
    def active(self) -> Iterator["Run"]:
        """Makes this the `current_run` without ending it afterwards."""
        token = CURRENT_RUN.set(self)
        try:
            yield self
        finally:
            CURRENT_RUN.reset(token)

    def __enter__(self) -> "Run":
        self._tokens.append(CURRENT_RUN.set(self))
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        with contextlib.suppress(ValueError):  # A generator may leave the block in another context.
            CURRENT_RUN.reset(self._tokens.pop())
        if not self.joined:
            self.end("failed" if kind else None, as_plain(describe_error(error)) if error else None)

    async def __aenter__(self) -> "Run":
        return self.__enter__()

    async def __aexit__(self, *failure: Any) -> None:
        self.__exit__(*failure)
