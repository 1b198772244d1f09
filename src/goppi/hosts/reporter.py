"""Reports what a host's payload tells as events of the session's run, and collects the decisions on them."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar, Generic

from goppi.calls.run import Run
from goppi.core.callers import Caller
from goppi.core.decisions import STRICTNESS, Decision
from goppi.core.errors import UsageError
from goppi.core.events import EventName, Usage, read_event
from goppi.core.sandboxing import SandboxTerms
from goppi.core.settings import ToolSpec
from goppi.core.sight import EVERY_TOOL
from goppi.core.spec import fingerprint
from goppi.core.turn_skills import FOR_TURN
from goppi.engine.engine import Engine
from goppi.files.branch import current_branch
from goppi.hosts.codec import Codec, Input
from goppi.hosts.entries import HEADLESS_VARIABLE, HOOK_SECONDS, SCOPE_VARIABLE
from goppi.hosts.host import Host
from goppi.hosts.notes import Notes, editing_notes, read_notes, remember
from goppi.hosts.tools import ModelCall, PortableCall

_ALLOW = Decision(decision="allow", reason="")
_SPARE_SECONDS = 30
_PLACED = ("on_run_start", "on_user_prompt", "pre_response")
"""The events whose records name the host and the branch."""


class SessionReporter(Generic[Input]):
    """The half of a `Session` that faces the engine. It makes no reply."""

    codec: ClassVar[Codec[Any]]
    handlers: ClassVar[Mapping[str, str]]
    """The name of the method for each of the host's events. These are the events that get installed."""
    tools: ClassVar[Mapping[str, ToolSpec]]
    most_rewrites: ClassVar[int | None] = None
    gives_call_ids: ClassVar[bool] = True
    """If not, each announcement is a new call, and a result is paired with one by its tool and arguments."""

    def __init__(
        self, host: Host, engine: Engine, payload: Input, environ: Mapping[str, str], root: str, worktree: str | None
    ) -> None:
        self.host, self.engine, self.payload, self.environ = host, engine, payload, environ
        self.event = payload.event
        self.joins_run = bool(environ.get("GOPPI_RUN_ID"))
        self.run_id = environ.get("GOPPI_RUN_ID") or payload.session_id
        if not self.run_id:
            raise UsageError("The hook's input has no 'session_id'.")
        self.cwd = payload.cwd or root
        self.caller = Caller(
            environ=environ,
            root=root,
            worktree=worktree,
            most_rewrites=self.most_rewrites,
            tools=self.tools,
            seen_tools=(EVERY_TOOL,),
            asks_person=not self.joins_run and self.event == self.codec.gates[0] and self.person_is_there(),
            lets_report=not self.joins_run and self.handlers.get(self.event) != "user_prompt",
            # A run that goppi has started is enforced, and an observer's record would say that a refused call ran.
            observes=environ.get(SCOPE_VARIABLE, "").endswith("-observe") and not environ.get(HEADLESS_VARIABLE),
            executes_once=True,
            isolates_code=True,
            host_sandbox=self.host_sandbox,
            deadline=time.monotonic() + HOOK_SECONDS - _SPARE_SECONDS,
        )
        self.decisions: list[Decision] = []
        self._is_editing = False
        self.untold = ""
        """Words to pass on that no decision on this event gave."""

    def transcripts(self) -> Iterable[str]:
        """The files that `model_calls` reads, for a host that reports usage nowhere else."""
        return ()

    def model_calls(self, path: str, lines: Iterable[bytes]) -> Iterable[ModelCall]:
        return ()

    def person_is_there(self) -> bool:
        return False

    def host_sandbox(self) -> SandboxTerms | None:
        """What the host's own sandbox allows the agent's commands, if it is on."""
        return None

    @cached_property
    def notes(self) -> Notes:
        return read_notes(self.engine.store, self.run_id)

    @cached_property
    def run(self) -> Run:
        return Run(self.engine, self.run_id, caller=self.caller)

    @contextmanager
    def editing(self) -> Iterator[Notes]:
        """Saving costs as much as a decision, so edits inside another are saved with it."""
        if self._is_editing:
            yield self.notes
            return
        with editing_notes(self.engine.store, self.run_id) as self.notes:
            self._is_editing = True
            try:
                yield self.notes
            finally:
                self._is_editing = False

    def decide(self, name: EventName, **fields: Any) -> Decision:
        payload, votes = self.payload, fields.pop("votes", ())
        known: dict[str, Any] = {
            "cwd": self.cwd,
            "agent_id": payload.agent_id,
            "agent_type": payload.agent_type or None,
        }
        if name in _PLACED:
            branch = current_branch(self.cwd)
            known["detail"] = {"runtime": self.host.name, "branch": branch, **(fields.pop("detail", None) or {})}
        decision = self.engine.decide(
            read_event({"event": name, **known, **fields}, self.run_id), self.caller, votes=votes
        )
        self.decisions.append(decision)
        return decision

    def strictest(self) -> Decision:
        """Of everything decided for this payload. Among equals the last wins, which is about the event itself."""
        return max(reversed(self.decisions), key=lambda decision: STRICTNESS[decision.decision], default=_ALLOW)

    def remarks(self) -> str:
        said = [describe(each) for each in self.decisions if each.decision != "allow" or each.ticket]
        return "\n".join(dict.fromkeys(filter(None, [self.untold, *said])))

    def count_usage(self) -> None:
        behind = [path for path in self.transcripts() if self.notes.is_behind(path)]
        if behind:
            with self.editing() as notes:
                for path in behind:
                    for call in self.model_calls(path, notes.new_lines(path)):
                        self.count(call, notes)

    def count(self, call: ModelCall, notes: Notes) -> None:
        """Reports a model call, or what it has used since it was last reported."""
        fields: dict[str, Any] = {
            "usage": call.usage,
            "call_id": call.id,
            "status": "continued" if call.is_extra else None,
        }
        if earlier := notes.counted.get(call.id):
            more = call.usage.output_tokens - earlier.output_tokens
            if more <= 0:
                return
            instalment = f"{call.id}:{call.usage.output_tokens}"
            rest = Usage(output_tokens=more, terms=call.usage.terms)
            fields = {"usage": rest, "call_id": instalment, "status": "continued"}
        fields |= {"agent_id": call.agent_id, "agent_type": call.agent_type, "stop_reason": call.stop_reason}
        self.decide("on_cost_update", model=call.model, **fields)
        remember(notes.counted, call.id, call.usage)

    def knows_skill(self, name: str) -> bool:
        trial = self.run.state.trial if self.joins_run else None
        if trial and trial.skills and name in trial.skills.ids:
            return name not in trial.skills.absent
        return name in self.engine.policy.skills

    def load_skill(self, skill_id: str) -> None:
        skill = self.engine.policy.skills.get(skill_id)
        call_id = self.payload.call_id and f"{self.payload.call_id}:{skill_id}"
        version = skill and skill.version
        self.decide("skill_loaded", skill_id=skill_id, skill_version=version, call_id=call_id, status=FOR_TURN)

    def name_call(self, call: PortableCall) -> None:
        """Makes up an id for a call that has none."""
        if not self.gives_call_ids and not self.payload.call_id:
            self.payload.call_id = f"call-{os.urandom(8).hex()}"
            with self.editing() as notes:
                remember(notes.unanswered, self.payload.call_id, [self._digest(call, call.arguments)])

    def _digest(self, call: PortableCall, arguments: dict[str, Any]) -> str:
        return fingerprint([call.tool_name, arguments, self.caller.observes])

    def pair_result(self, call: PortableCall) -> None:
        """Gives the payload the id that was made up for its call."""
        if not self.gives_call_ids and not self.payload.call_id:
            with self.editing() as notes:
                running = self.engine.state(self.run_id).open_calls
                self.payload.call_id = notes.answered(self._digest(call, call.arguments), running)


def describe(decision: Decision) -> str:
    """A decision's reason, with who made it and the ticket that a person can answer."""
    text = f"goppi [{decision.hook_id}]: {decision.reason}" if decision.hook_id else f"goppi: {decision.reason}"
    if decision.ticket and decision.ticket not in text and not decision.proceeds:
        text += f" A person can answer with: goppi approvals approve {decision.ticket}"
    return text
