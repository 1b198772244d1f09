"""Puts one run's turns to the agent, grades the answers, and survives a wait for a person."""

import contextvars
import itertools
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from goppi.calls.results import as_plain
from goppi.calls.run import Run
from goppi.calls.task import CallRefused, TrialFault
from goppi.calls.task_state import save_state
from goppi.core.errors import ProviderError, QuotaReached, StoreError, describe_error
from goppi.core.stop_reasons import UnfinishedReply
from goppi.engine.engine import Engine
from goppi.runs.results import Answer, Evaluation
from goppi.runs.status import RunOutcome, refused, waiting
from goppi.runtimes.conversation import CHECKPOINT_KIND, Conversation, TurnResult, load_checkpoint, save_checkpoint
from goppi.suites import workdirs
from goppi.suites.ending import conclude
from goppi.suites.plan import SuiteOptions
from goppi.system.process_scopes import CURRENT_SCOPE

Result = TypeVar("Result")


class SavedRun(Struct, kw_only=True):
    """What a waiting run keeps in its checkpoint."""

    evaluation: Evaluation
    options: SuiteOptions
    prompt: str | None = None
    """Of a run outside a suite."""
    files_at_start: workdirs.Listing = {}
    user_said: list[str] = []
    user_heard: list[str] = []
    """A simulated user's messages, and the agent's answers."""
    needs_agent: bool = True
    """False once every answer is given and graded, so that only a person's verdict is missing."""


class ActiveRun:
    """A run whose agent is at work, or waits for a person."""

    def __init__(self, run: Run, conversation: Conversation, notes: SavedRun) -> None:
        self.run, self.conversation = run, conversation
        self._scope = CURRENT_SCOPE.get()
        stored = conversation.checkpoint.notes
        self.notes = conversation.checkpoint.notes = msgspec.convert(stored, SavedRun) if stored else notes

    def turns(
        self,
        inputs: Sequence[Any],
        keep: Callable[[int, str], Answer],
        expects_a_hold: Callable[[int], bool] = lambda turn: False,
    ) -> RunOutcome | None:
        """What kept the agent from finishing, if anything did. `keep` grades an answer, and may add inputs."""
        at, answers = self.conversation.checkpoint, self.notes.evaluation.answers
        if self.run.opening and not self.run.opening.proceeds:
            return refused(self.run.opening, self.run.state.start)
        for turn in itertools.takewhile(lambda turn: turn < len(inputs), itertools.count(at.turn)):
            was_graded = at.held is not None
            reply = self._ask(inputs[turn], not expects_a_hold(turn))
            if isinstance(reply, RunOutcome):
                return reply
            is_answer = reply.response is not None and (at.held is not None or not reply.ticket)
            if is_answer and not was_graded and not reply.is_stopped:
                answers[turn:] = [keep(turn, reply.response or "")]
            if reply.refusal:
                return refused(reply.refusal, self.run.state.response)
            if reply.ticket:
                self.notes.needs_agent = at.held is None or turn < len(inputs) - 1
                return waiting(reply.ticket)
        self.notes.needs_agent = False
        return None

    def first_record_of(self, turn: int) -> int:
        earlier = self.notes.evaluation.answers[:turn]
        return (earlier[-1].records[1] or 0) if earlier else 0

    def is_overdue(self) -> bool:
        """A runtime that keeps the deadline itself needs a moment to end its processes."""
        deadline, runtime = self.conversation.deadline, self.conversation.runtime
        grace = 3.0 if runtime.capabilities.keeps_deadline else 0.05
        return deadline is not None and time.monotonic() > deadline + grace

    def finish(self, trouble: RunOutcome | None) -> Evaluation:
        evaluation = self.notes.evaluation
        conclude(self.run, evaluation, trouble)
        self.end_processes()
        state = self.run.known_state
        if evaluation.ticket or (state.stop and not state.trial):  # A person may yet lift the stop.
            self.conversation.checkpoint.ticket = evaluation.ticket
            self.conversation.save()
        else:
            self.conversation.close()
        return evaluation

    def end_processes(self) -> None:
        if self._scope:
            self._scope.end()

    def _ask(self, given: Any, waits_for_actions: bool) -> TurnResult | RunOutcome:
        try:
            reply = self.conversation.ask(given, waits_for_actions=waits_for_actions)
            save_state(self.run.run_id)
            return reply
        except TimeoutError:
            return timed_out(self.notes.options.timeout)
        except UnfinishedReply as cut:
            return RunOutcome("error" if cut.code == "provider" else "failed", str(cut), cut.code)
        except CallRefused as refusal:
            return refused(refusal.decision, None)
        except TrialFault as fault:
            return RunOutcome("error", as_plain(str(fault)), fault.code)
        except ProviderError as error:
            return RunOutcome(
                "error", as_plain(str(error)), "usage_limit" if isinstance(error, QuotaReached) else "provider"
            )
        except StoreError as error:
            return RunOutcome("error", as_plain(str(error)), "internal_error")
        except BaseException as error:  # Even `sys.exit`. Ctrl-C never lands here, in a thread of its own.
            return RunOutcome("failed", as_plain(f"The agent crashed: {describe_error(error)}"), "crash")


def supervised(work: Callable[[], Result], give_up: Callable[[], Result | None]) -> Result:
    """Does `work` in a thread that may never return. It is left behind once `give_up` has a result in its place."""
    from concurrent.futures import Future, wait

    future: Future[Result] = Future()

    def attempt() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[attempt], name="goppi-trial", daemon=True).start()
    while not wait([future], timeout=0.05).done:
        if result := give_up():
            return result
    return future.result()


def timed_out(timeout: float) -> RunOutcome:
    return RunOutcome("failed", f"The agent timed out: no answer within {timeout:g} s (--timeout).", "timeout")


def is_answered(engine: Engine, run_id: str, ticket_id: str | None, *, or_expired: bool = True) -> bool:
    ticket = engine.state(run_id).tickets.get(ticket_id or "")
    return ticket is None or ticket.status != "pending" or (or_expired and ticket.is_expired(engine.clock()))


def take_verdict(engine: Engine, run_id: str) -> Evaluation | None:
    """Ends a run that lacked only a person's verdict. None if the agent has more to do."""
    checkpoint = load_checkpoint(engine.store, run_id)
    notes = msgspec.convert(checkpoint.notes, SavedRun) if checkpoint else None
    if checkpoint is None or notes is None or notes.needs_agent:
        return None
    run, trouble = Run(engine, run_id, notes.evaluation.skill_id), None
    if checkpoint.held is not None:
        decision = run.emit("pre_response", response=checkpoint.held)
        if decision.holds and decision.ticket:
            trouble = waiting(decision.ticket)
        else:
            checkpoint.held, trouble = None, None if decision.proceeds else refused(decision, run.state.response)
    conclude(run, notes.evaluation, trouble)
    if notes.evaluation.ticket:
        checkpoint.ticket, checkpoint.notes = notes.evaluation.ticket, notes
        save_checkpoint(engine.store, run_id, checkpoint)
    else:
        engine.store.documents.erase(CHECKPOINT_KIND, run_id)
        if run.state.trial and not notes.options.keep_workdirs:
            workdirs.remove(run.state.root)
    return notes.evaluation
