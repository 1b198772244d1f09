"""The turns of a case with a simulated user, which are known only as they are played."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from msgspec import structs

from goppi.calls.task import TrialFault
from goppi.core.chats import Chat
from goppi.core.fixtures import Turn
from goppi.core.messages import Message
from goppi.core.verdicts import Verdict
from goppi.core.wording import counted
from goppi.runs.results import Answer
from goppi.runs.status import RunOutcome
from goppi.runtimes.conversation import request_text
from goppi.suites.active_run import ActiveRun
from goppi.suites.cases import ReadyCase
from goppi.suites.simulated_user import next_message

_TURN_LIMIT = "turn_limit"


class Dialogue:
    """`case` is this trial's own copy. It gains a turn whenever the user speaks, so its last turn is the last."""

    def __init__(self, active: ActiveRun, case: ReadyCase, inputs: Sequence[Any]) -> None:
        assert case.spec.user
        self._active, self._user = active, case.spec.user
        self._said, self._heard = active.notes.user_said, active.notes.user_heard
        self.case = _with_turns(case, self._said)
        self._inputs = [*inputs[: len(_written_turns(case))], *self._said]

    def play(self, grade: Callable[[int, str], Answer], expects_a_hold: Callable[[int], bool]) -> RunOutcome | None:
        try:
            if not self._inputs:
                self._add_turn(self._ask_user())
            return self._active.turns(self._inputs, lambda turn, text: self._kept(grade, turn, text), expects_a_hold)
        except TrialFault as fault:
            return RunOutcome("error", str(fault), fault.code)

    def _kept(self, grade: Callable[[int, str], Answer], turn: int, response: str) -> Answer:
        run, answers = self._active.run, self._active.notes.evaluation.answers
        self._heard[turn:] = [response]
        ending: Literal["user", "limit"] | None = None
        decided = run.state.response
        is_refused = decided is not None and not (decided.went_ahead or decided.ticket)
        if turn == len(self._inputs) - 1 and not is_refused:
            message = self._ask_user()
            ending = "user" if message is None else "limit" if len(self._inputs) >= self._user.max_turns else None
            self._add_turn(None if ending else message)
        if ending:
            self.case.conversation = _messages(list(map(_words, self._inputs)), self._heard)
        answer = grade(turn, response)
        said = _words(self._inputs[turn])
        answer.asked, answer.ending = run.mask(said), ending
        answer.masked |= answer.asked != said or bool(ending and any(each.masked for each in answers[:turn]))
        answer.checks += ending_checks(answer, turn)
        return answer

    def _ask_user(self) -> str | None:
        exchanges = list(zip(map(_words, self._inputs), self._heard, strict=False))
        evaluation = self._active.notes.evaluation
        return next_message(self._active.run, self._user, exchanges, f"{evaluation.case_id}:{evaluation.trial}:user")

    def _add_turn(self, message: str | None) -> None:
        if message is not None:
            self._said.append(message)
            self._inputs.append(message)
            self.case.turns.append(Turn(input=message))


def ending_checks(answer: Answer, turn: int) -> list[Verdict]:
    if answer.ending != "limit":
        return []
    reason = f"The user was not done after {counted(turn + 1, 'turn')}. If the task needs more, raise 'max_turns'."
    return [Verdict(_TURN_LIMIT, "major_fail", reason)]


def as_played(case: ReadyCase, answers: Sequence[Answer]) -> ReadyCase:
    """For a stored trial. One that was cut short gets a turn more than it has answers."""
    if not case.spec.user:
        return case
    asked = [answer.asked or "" for answer in answers]
    is_over = bool(answers and answers[-1].ending)
    played = _with_turns(case, [*asked[len(_written_turns(case)) :], *[""] * (not is_over)])
    played.conversation = _messages(asked, [answer.response for answer in answers])
    return played


def _words(given: Any) -> str:
    """Of a list of messages, only the last is this turn's. A system message is not the user's to see."""
    return given.messages[-1].content if isinstance(given, Chat) else request_text(given)


def _written_turns(case: ReadyCase) -> list[Turn]:
    return case.turns if case.spec.turns or case.spec.input is not None else []


def _with_turns(case: ReadyCase, said: Sequence[str]) -> ReadyCase:
    return structs.replace(case, turns=[*_written_turns(case), *(Turn(input=message) for message in said)])


def _messages(asked: Sequence[str], answered: Sequence[str]) -> list[Message]:
    pairs = zip(asked, answered, strict=True)
    return [each for said, answer in pairs for each in (Message("user", said), Message("assistant", answer))]
