"""One agent's recent calls, and how often they hold a given call or result."""

from collections import Counter, deque
from datetime import datetime
from typing import NamedTuple

from goppi.controls.outcomes import CallOutcome

_MOST_CALLS_IN_A_REPLY = 50


class PastCall(NamedTuple):
    """Calls that overlap share a `batch`, and those of one model reply share a `reply`."""

    tool_name: str | None
    outcome: CallOutcome
    number: int
    batch: int
    reply: int


class Window:
    __slots__ = (
        "_batch",
        "_calls_in_reply",
        "_has_result",
        "_number",
        "_reply",
        "_running",
        "_writes",
        "calls",
        "last_at",
    )

    def __init__(self, size: int) -> None:
        self.calls: deque[PastCall] = deque(maxlen=size)
        self.last_at: datetime | None = None
        """When a call last began or ended."""
        self._writes: deque[str] = deque(maxlen=size)
        """The latest writes and programs. Making one of them again is no progress."""
        self._number = self._batch = self._reply = self._running = 0
        self._has_result = False
        self._calls_in_reply = _MOST_CALLS_IN_A_REPLY
        """At its limit while the runtime has not said where a reply starts."""

    def finishing(self, tool_name: str | None, outcome: CallOutcome) -> PastCall:
        """The call whose result arrives now. With none running, the runtime did not announce it."""
        return self._next(tool_name, outcome, starts_batch=not self._running)

    def refusing(self, tool_name: str | None, outcome: CallOutcome) -> PastCall:
        """The call that is refused now, and so ends where it starts. Made again, it comes after its own refusal."""
        is_again = any(each.batch == self._batch and each.outcome == outcome for each in self.calls)
        return self._next(tool_name, outcome, starts_batch=self._has_result or is_again)

    def identical(self, call: PastCall) -> int:
        """How often this very call has had this result, now included."""
        return len({each.batch for each in self._alike(call) if each.outcome.call == call.outcome.call})

    def varied(self, call: PastCall) -> int:
        """How often any call has had this result, now included."""
        # Searches that find nothing are part of exploring, for as long as others in between find something.
        since = self._last_find(call.tool_name) if call.outcome.is_blank else 0
        return len({each.reply for each in self._alike(call) if each.number > since})

    def is_progress(self, outcome: CallOutcome) -> bool:
        return outcome.kind == "edit" or (outcome.kind in ("write", "program") and _change(outcome) not in self._writes)

    def start_turn(self) -> None:
        """Now reading the same thing again is reasonable. Failing the same way again is not."""
        self.calls = deque((each for each in self.calls if each.outcome.kind == "failure"), self.calls.maxlen)
        self._writes.clear()
        self._calls_in_reply, self._running, self._has_result = _MOST_CALLS_IN_A_REPLY, 0, True

    def forget_failures_of(self, call: str) -> None:
        """A call that fails only now and then, as a flaky test does, tells something each time."""
        for each in [each for each in self.calls if each.outcome.call == call and each.outcome.kind == "failure"]:
            self.calls.remove(each)

    def start_reply(self) -> None:
        if not self._running or self._has_result:
            self._batch += 1
            self._reply += 1
        self._calls_in_reply = 0

    def start_call(self, *, runs: bool) -> None:
        self._batch, self._reply = self._place(self._has_result)
        self._has_result = False
        self._running += runs

    def finish(self, call: PastCall) -> None:
        self._batch, self._reply = call.batch, call.reply
        self._running = max(self._running - 1, 0)
        self._calls_in_reply += 1
        self._has_result = True

    def add(self, call: PastCall) -> None:
        self._number, self._batch, self._reply = call.number, call.batch, call.reply
        self.calls.append(call)

    def note_progress(self, outcome: CallOutcome) -> None:
        if outcome.kind == "edit":
            self._writes.clear()
        else:
            self._writes.append(_change(outcome))

    def start_over(self, progress: CallOutcome) -> None:
        """Anything may give another result now. Only varied programs that keep giving one result go on counting."""
        kept = [each for each in self.calls if progress.kind == "program" and each.outcome.result == progress.result]
        self.calls = deque(kept if progress.result else (), self.calls.maxlen)

    def _next(self, tool_name: str | None, outcome: CallOutcome, starts_batch: bool) -> PastCall:
        return PastCall(tool_name, outcome, self._number + 1, *self._place(starts_batch))

    def _place(self, starts_batch: bool) -> tuple[int, int]:
        if not starts_batch:
            return self._batch, self._reply
        return self._batch + 1, self._reply + (self._calls_in_reply >= _MOST_CALLS_IN_A_REPLY)

    def _alike(self, call: PastCall) -> list[PastCall]:
        # By number, since the successes that a prompt has cleared still lie between the failures that it kept.
        oldest, result = call.number - (self.calls.maxlen or 0), call.outcome.result
        return [each for each in (*self.calls, call) if each.outcome.result == result and each.number > oldest]

    def _last_find(self, tool_name: str | None) -> int:
        """The number of the tool's last call that told the agent something new."""
        results = Counter(each.outcome.result for each in self.calls)
        for each in reversed(self.calls):
            has_content = each.outcome.kind != "failure" and not each.outcome.is_blank
            if each.tool_name == tool_name and has_content and results[each.outcome.result] == 1:
                return each.number
        return 0


def _change(outcome: CallOutcome) -> str:
    """A program that says something new, as `git bisect bad` does, has done something new."""
    return outcome.call + outcome.result if outcome.kind == "program" else outcome.call
