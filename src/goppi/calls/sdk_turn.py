"""One run of an SDK's agent under the policy, from its prompt or its resume to its answer or its pause."""

import contextlib
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import msgspec

from goppi.calls import offers
from goppi.calls.current import RUNNING_CALL
from goppi.calls.execution import aside
from goppi.calls.joining import AgentTurn, RunSource, begin_turn, end_turn, outer_run, reopen, run_of, why_ended
from goppi.calls.model_step import GuardedModelCall, may_refuse_answers, votes_on_calls, warnings_in
from goppi.calls.results import TurnRefused, as_plain
from goppi.calls.tools import Tool
from goppi.core.decisions import Decision
from goppi.core.events import Usage
from goppi.core.matching import as_text
from goppi.core.names import new_id

Result = TypeVar("Result")


class UnseenToolWarning(UserWarning):
    """The agent has a tool that runs where no hook can hold it."""


def warn_of_unseen(names: Iterable[str]) -> None:
    if listed := ", ".join(sorted(set(names))):
        message = f"goppi cannot hold or see calls of {listed}: they run at the provider or outside the agent."
        warnings.warn(message, UnseenToolWarning, stacklevel=3)


class GuardedTurn:
    """`begin` it, and then `finish`, `pause` or `fail`. A method that the policy refuses raises `TurnRefused`."""

    def __init__(self, harness: RunSource, skill_id: str | None, agent_name: str | None) -> None:
        self._harness, self._skill_id = harness, skill_id
        call_id = RUNNING_CALL.get()
        self._subagent = [agent_name or "subagent", call_id] if call_id else None
        self._notes: list[str] = []
        self._accepted: str | None = None
        self._offered: list[str] | None = None
        self._model_call: GuardedModelCall | None = None

    async def aside(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return await aside(self._harness.engine, function, *arguments)

    def begin(self, run_id: str, prompt: str | None, resumes: bool = False) -> None:
        """Joins the run in which this code runs, if there is one, and else starts or resumes `run_id`."""
        if resumes:
            outer = outer_run(self._harness)
            self._turn = AgentTurn(run_id=run_id, checks_answer=not (outer and (self._subagent or outer.state.trial)))
            if outer and self._subagent:
                self._turn["agent"] = self._subagent
        else:
            self._turn = begin_turn(self._harness, run_id, self._skill_id, prompt, self._subagent)
        self.run = self._main = run_of(self._harness, self._turn, self._skill_id)
        self._notes = self._turn.get("notes", [])
        if resumes:
            reopen(self.run)

    def raise_if_refused(self) -> None:
        if refusal := self._turn.get("refusal"):
            raise TurnRefused(msgspec.convert(refusal, Decision))

    def hear(self, prompt: str) -> None:
        """For a message that the user adds to the turn after it has begun."""
        if self._turn.get("checks_answer"):
            if not (decision := self._main.emit("on_user_prompt", prompt=prompt)).proceeds:
                raise TurnRefused(decision)
            self._notes += warnings_in(decision)

    def act_as(self, agent: Sequence[str] | None) -> None:
        """The type and id of the agent that has the turn after a hand-off. None is the one that began it."""
        self.run = self._main.as_agent(*agent) if agent else self._main

    @property
    def holds_tokens(self) -> bool:
        """Whether a reply must be whole, and checked, before any of it is streamed."""
        return bool(self._turn.get("checks_answer")) and may_refuse_answers(self.run)

    def offer(self, tools: Sequence[Tool]) -> list[str]:
        """The names of those that the model may be shown. Every call of any of them must come to this run."""
        self.run.declare_tools(tool.name for tool in tools)
        return offers.choose(self.run, tools).tools

    def announce(self, model: str | None, offered: list[str]) -> tuple[GuardedModelCall, str]:
        """The call to make, and the hooks' warnings to send with it."""
        call = self._model_call = GuardedModelCall(self.run, model)
        decision = call.announce(None if offered == self._offered else offers.Offer(offered).detail())
        if not decision.proceeds:
            raise TurnRefused(decision)
        notes, self._notes, self._offered = [*self._notes, *warnings_in(decision)], [], offered
        return call, "\n".join(notes)

    def report(
        self,
        call: GuardedModelCall,
        model: str | None,
        usage: Usage | None,
        stop_reason: str | None,
        has_calls: bool,
        is_whole: bool = True,
    ) -> None:
        """Of a reply that is not whole, `usage` is what had been counted so far."""
        if not is_whole:
            call.break_off()
        if is_whole or usage:
            self._notes += call.report(model, usage, stop_reason)
        if has_calls and (votes := votes_on_calls(stop_reason)):
            raise TurnRefused(Decision(decision="block", reason=votes[0].reason, code=votes[0].code))

    def refuse_unknown(self, name: str, arguments: dict[str, Any] | str) -> None:
        """The SDK answers a call of a tool that it does not have. A check of what the model tried must still see it."""
        given = {"text": arguments} if isinstance(arguments, str) else as_plain(arguments)
        votes = offers.Offer(self._offered or []).votes_on(name)
        self.run.emit("pre_tool_use", votes=votes, tool_name=name or "unnamed", call_id=new_id(), arguments=given)

    def review(self, answer: str) -> str | None:
        """What to tell the model if it has to write the answer again. The engine bounds how often."""
        if not self._turn.get("checks_answer"):
            return None
        decision = self._main.emit("pre_response", response=answer)
        if decision.decision == "rewrite":
            return decision.reason
        if not decision.proceeds:
            raise TurnRefused(decision, answer if decision.holds else None)
        self._accepted = answer
        return None

    def finish(self, output: Any) -> None:
        """An output that a tool or the user's code made has not been reviewed yet, and no model can rewrite it."""
        answer = as_text(as_plain(output))
        if not _says_the_same(self._accepted, output) and (feedback := self.review(answer)):
            raise TurnRefused(Decision(decision="block", reason=feedback))
        end_turn(self._main, self._turn, answer, is_refused=False)

    def fail(self, error: BaseException) -> None:
        if self._model_call and self._model_call.is_under_way:  # The SDK may cancel the request only after the run.
            self._model_call.break_off()
        if "agent" in self._turn:
            self._main.emit("on_agent_stop", status="failed")
        elif not self._main.joined:
            waits = isinstance(error, TurnRefused) and error.decision.holds
            self._main.end("pending" if waits else "failed", why_ended(error))


def _says_the_same(written: str | None, output: Any) -> bool:
    """Whether the output is what the model wrote, or its JSON parsed. Both SDKs wrap a bare value in an object."""
    if written is None or isinstance(output, str):
        return bool(written == output)
    with contextlib.suppress(msgspec.DecodeError):
        data, plain = msgspec.json.decode(written), as_plain(output)
        has_defaults = isinstance(data, dict) and isinstance(plain, dict) and plain | data == plain
        return has_defaults or data in (plain, {"response": plain})
    return False
