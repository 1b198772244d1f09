"""Takes a runtime through the turns of one run, with the hooks on each prompt and answer."""

import contextlib
import time
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from goppi.calls.run import Run
from goppi.calls.task import Suspended, Task
from goppi.core.chats import Chat, as_written
from goppi.core.decisions import Decision
from goppi.core.errors import StoreError
from goppi.core.masking import encode, shorten
from goppi.core.matching import as_text
from goppi.core.policy import Policy
from goppi.core.records import Record
from goppi.core.stop_reasons import unfinished
from goppi.core.storage import Store
from goppi.engine.earlier_calls import starting_over
from goppi.engine.handoff import brief_for
from goppi.runtimes.runtime import Runtime
from goppi.system.turns import CURRENT_TURNS, TrialTurns
from goppi.workspace.memory import memory_text

CHECKPOINT_KIND = "checkpoint"
CHECKPOINT_VERSION = 1

_EARLY_SECONDS = 0.1
"""A runtime's own timer may fire this much before the deadline."""


class Checkpoint(Struct, kw_only=True):
    """Where a conversation stands, as plain data. It is not masked."""

    version: int = CHECKPOINT_VERSION
    turn: int = 0
    is_prompted: bool = False
    """This turn has begun."""
    session: dict[str, Any] = {}
    feedback: str | None = None
    held: str | None = None
    """An answer that waits for review."""
    ticket: str | None = None
    seconds_used: float = 0.0
    notes: Any = None
    """The caller's own."""


class TurnResult(Struct, kw_only=True):
    """Without a `refusal` or a `ticket`, the turn is over and `response` has passed the hooks."""

    response: str | None = None
    refusal: Decision | None = None
    ticket: str | None = None
    """What the run waits for. Once that is answered, ask the same again."""

    @property
    def is_stopped(self) -> bool:
        return self.refusal is not None and self.refusal.decision == "stop_and_report"


def instructions_for(policy: Policy, skill_id: str | None) -> str:
    """The skill's text and the memory."""
    skill = policy.skills.get(skill_id or "")
    return "\n\n".join(filter(None, (skill.text if skill else "", memory_text(policy.folder))))


def request_text(given: Any) -> str:
    """A mapping becomes lines of `key: value`, so that its text reaches the agent with no quoting."""
    if isinstance(given, Chat):
        return given.text
    if isinstance(given, dict):
        return "\n".join(f"{key}: {as_text(value)}" for key, value in given.items())
    return "" if given is None else as_text(given)


def load_checkpoint(store: Store, key: str) -> Checkpoint | None:
    content = store.documents.get(CHECKPOINT_KIND, key)
    checkpoint = msgspec.json.decode(content, type=Checkpoint) if content else None
    if checkpoint and checkpoint.version > CHECKPOINT_VERSION:
        raise StoreError(f"The checkpoint of {key} has format {checkpoint.version}. Upgrade goppi.")
    return checkpoint


def save_checkpoint(store: Store, key: str, checkpoint: Checkpoint) -> None:
    store.documents.put(CHECKPOINT_KIND, key, encode(checkpoint))


class Conversation:
    """Call `ask` for each turn, then `close`. To go on after a wait, make a new one with `resumes=True`."""

    def __init__(
        self,
        run: Run,
        runtime: Runtime,
        *,
        instructions: str | None = None,
        case_id: str = "",
        trial: int = 0,
        timeout: float | None = None,
        key: str | None = None,
        resumes: bool = False,
    ) -> None:
        """`timeout` bounds the agent's time over all turns. `key` tells one run's conversations apart."""
        self._run, self.runtime, self._key = run, runtime, key or run.run_id
        self._instructions = instructions_for(run.engine.policy, run.skill_id) if instructions is None else instructions
        # A checkpoint or a step has its context already, and a trial must get none from earlier runs.
        if not resumes and key is None and not case_id and not run.state.trial:
            brief = brief_for(run.engine.policy, run.engine.store, run.run_id, run.state)
            self._instructions = "\n\n".join(filter(None, (self._instructions, brief)))
        self._log = run.engine.log(run.run_id)
        """Its `state` is as of the last event sent from here, which saves a look at the store."""
        if not self._log.state.trial and (tools := runtime.seen_tools()) is not None:
            run.declare_tools(tools)
        self._case_id, self._trial, self._timeout = case_id, trial, timeout
        stored = load_checkpoint(run.engine.store, self._key) if resumes else None
        self.checkpoint = stored or Checkpoint()
        self.is_saved = stored is not None
        self._has_waited = stored is not None and stored.is_prompted and stored.held is None
        self._turns = CURRENT_TURNS.get() or TrialTurns()

    @property
    def deadline(self) -> float | None:
        """While the agent is at work, the `time.monotonic()` by which it has to answer."""
        return None if self._turns.is_waiting else self._turns.deadline

    def ask(self, given: Any, *, waits_for_actions: bool = True) -> TurnResult:
        """Raises what the runtime raises, except `Suspended`: a wait is saved, and its ticket is in the reply.

        An agent that was told "pending" may answer all the same. Without `waits_for_actions`, that ends the turn.
        """
        at = self.checkpoint
        if not at.is_prompted:
            decision = self._run.emit("on_user_prompt", prompt=request_text(given))
            if not decision.proceeds:
                return TurnResult(refusal=decision)
        at.is_prompted = True
        try:
            response, decision = self._final_answer(given)
        except Suspended as suspended:
            if suspended.starts_over:
                at.feedback = _after_an_answer(self._run.records())
            return self._wait(TurnResult(ticket=suspended.ticket))
        if decision.holds and decision.ticket:
            at.held = response
            return self._wait(TurnResult(response=response, ticket=decision.ticket))
        if not decision.proceeds:
            if decision.ticket or decision.decision == "stop_and_report":
                at.feedback, at.ticket = "A person has lifted the stop. Go on with the task.", decision.ticket
            return TurnResult(response=response, refusal=decision)
        if waits_for_actions and (tickets := self._log.state.open_tickets()):
            if waiting := [ticket for ticket in tickets if not ticket.is_expired(self._run.engine.clock())]:
                at.feedback = _after_an_answer(self._run.records())
                return self._wait(TurnResult(response=response, ticket=waiting[0].id))
        at.turn, at.is_prompted, at.feedback, at.ticket = at.turn + 1, False, None, None
        return TurnResult(response=response)

    def save(self) -> None:
        with self._log.noting_faults():
            save_checkpoint(self._run.engine.store, self._key, self.checkpoint)
        self.is_saved = True

    def close(self) -> None:
        if self.is_saved:
            self._run.engine.store.documents.erase(CHECKPOINT_KIND, self._key)
            self.is_saved = False

    def _save_again(self) -> None:
        if self.is_saved:  # An agent that has timed out may go on after `close`.
            self.save()

    def _wait(self, reply: TurnResult) -> TurnResult:
        self.checkpoint.ticket, self._has_waited = reply.ticket, self.checkpoint.held is None
        self.save()
        return reply

    def _final_answer(self, given: Any) -> tuple[str, Decision]:
        """The engine limits how often an answer is sent back, so this ends."""
        at = self.checkpoint
        while True:
            earlier = self._log.state.response
            response, at.held = self._answer(given) if at.held is None else at.held, None
            state = self._run.state
            if not state.stop and (cut := unfinished(state.stop_reason)):
                raise cut
            # An agent with hooks of its own has put this answer before the engine already.
            own = state.response if state.response is not earlier else None
            if own and not self.runtime.capabilities.sends_turn_events and own.response != response:
                own = None
            if record := state.stop or own:
                decision = Decision(
                    decision=record.decision,
                    reason=record.reason or "",
                    hook_id=record.hook_id,
                    code=record.code,
                    ticket=record.ticket,
                )
            else:
                decision = self._run.emit("pre_response", response=response)
            if decision.decision != "rewrite":
                return response, decision
            at.feedback = decision.reason

    def _answer(self, given: Any) -> str:
        at, request, began = self.checkpoint, request_text(given), time.monotonic()
        turns, waited_before = self._turns, self._turns.seconds_waited
        deadline = turns.deadline = None if self._timeout is None else began + self._timeout - at.seconds_used
        task = Task(
            input=_copied(as_written(given)),
            chat=given.messages if isinstance(given, Chat) else [],
            prompt="\n\n".join(filter(None, (self._instructions, request, at.feedback))),
            case_id=self._case_id,
            trial=self._trial,
            thread_id=self._key,
            workdir=Path(self._log.state.root),
            run=self._run,
            instructions=self._instructions,
            request=request,
            model=self.runtime.model,
            turn=at.turn,
            feedback=at.feedback,
            session=at.session,
            save=self._save_again if self.is_saved else None,
            deadline=deadline,
        )
        starts_over, self._has_waited = self._has_waited and self.runtime.capabilities.repeats_calls, False
        try:
            with starting_over(self._run.engine, self._run.run_id) if starts_over else contextlib.nullcontext():
                response = self.runtime.answer(task)
        except TimeoutError as error:
            if turns.deadline is None or time.monotonic() < turns.deadline - _EARLY_SECONDS:
                raise RuntimeError(f"something that the agent called timed out: {error}") from error
            raise
        finally:
            deadline, turns.deadline = turns.deadline, None
            at.seconds_used += time.monotonic() - began - (turns.seconds_waited - waited_before)
        if deadline is not None and time.monotonic() > deadline:
            raise TimeoutError
        return response


def _after_an_answer(records: list[Record]) -> str:
    """An agent that keeps no session starts the turn again, and has to be told what it has done."""
    done: list[str] = []
    for record in records:
        if record.event == "on_user_prompt":
            done = []
        elif record.is_new_call and record.tier != "read":
            done.append(f"- {record.tool_name} {shorten(as_text(record.arguments or {}), 200)}")
    told = "A person has answered the call that was pending. Repeat it, and finish the task."
    return "\n".join((f"{told} These calls have run already, so do not repeat them:", *done)) if done else told


def _copied(given: Any) -> Any:
    """An agent may change its input, and the next trial must not see that."""
    if isinstance(given, dict):
        return {key: _copied(value) for key, value in given.items()}
    return [_copied(item) for item in given] if isinstance(given, list) else given
