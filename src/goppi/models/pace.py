"""The queue in front of one model server, which every request of this process joins."""

import bisect
import itertools
import math
import threading
import time
from collections.abc import Callable
from functools import cache

from msgspec import Struct

from goppi.core.events import Usage
from goppi.models.window import FIRST_SIZE, RequestWindow
from goppi.system.back_off import back_off

PAUSES = 7
"""In a row, with no answer between them. Together they outlast a limit for each minute."""
FIRST_PAUSE = 0.5
LONGEST_WAIT = 60.0


class Sent(Struct, frozen=True):
    at: float
    round: int
    pauses: int
    in_flight: int


class Pace:
    def __init__(self, most: int | None, clock: Callable[[], float] = time.monotonic, rpm: float | None = None) -> None:
        self.window = RequestWindow()
        self.numbers = itertools.count()
        """A request keeps its number when it is tried again, and so goes first."""
        self._most, self._clock = most or math.inf, clock
        self._lock = threading.Lock()
        self._queue: list[tuple[int, threading.Condition]] = []
        self._in_flight = self._pauses = self._pauses_in_a_row = 0
        self._paused_until = self._next_start = -math.inf
        self._gap = 60 / rpm if rpm else 0.0
        """Starts are spread evenly, since providers count over seconds too."""

    def enter(self, number: int, adapts: bool, timeout: float | None = None) -> Sent:
        """Waits for a turn, which `leave` ends. Unless it `adapts`, the window binds only once a 429 has come."""
        give_up_at = math.inf if timeout is None else self._clock() + timeout
        with self._lock:
            bisect.insort(self._queue, place := (number, threading.Condition(self._lock)))
            try:
                while (pause := self._wait_of(number, adapts)) > 0:
                    if (left := give_up_at - self._clock()) <= 0:
                        raise TimeoutError
                    place[1].wait(min(pause, left, LONGEST_WAIT))
                self._in_flight += 1
                self._next_start = self._clock() + self._gap
                return Sent(self._clock(), self.window.round, self._pauses, self._in_flight)
            finally:
                self._queue.remove(place)
                self._call_next()

    def reserve_start(self) -> float:
        """For a request that joins no queue: the seconds that it has to wait."""
        with self._lock:
            start = max(self._next_start, now := self._clock())
            self._next_start = start + self._gap
            return start - now

    def leave(self) -> None:
        with self._lock:
            self._in_flight -= 1
            self._call_next()

    def answered(self, sent: Sent, usage: Usage | None) -> None:
        with self._lock:
            self._pauses_in_a_row = 0
            self.window.answered(sent.round, self._clock() - sent.at, usage)

    def rate_limited(self, sent: Sent, retry_after: float | None) -> bool:
        """Pauses every request. False when pausing has not helped, so that this is an outage."""
        with self._lock:
            if self._pauses_in_a_row > PAUSES:
                return False
            if sent.pauses == self._pauses:  # Those that were sent together are refused together, and count once.
                self._pauses, self._pauses_in_a_row = self._pauses + 1, self._pauses_in_a_row + 1
                self.window.size = max(self.window.size, sent.in_flight)
                self.window.halve(max(sent.in_flight, self._in_flight), least=1)
                if self._pauses_in_a_row > PAUSES:
                    return False
            pause = back_off(FIRST_PAUSE, max(self._pauses_in_a_row, 1))
            if retry_after is not None:  # It comes in whole seconds, so 0 may mean "in a moment".
                pause = max(retry_after, pause / 10)
            self._paused_until = max(self._paused_until, self._clock() + min(pause, LONGEST_WAIT))
            return True

    def failed(self, sent: Sent) -> bool:
        """Whether the failure may have come from our own load, which is then lowered."""
        with self._lock:
            if sent.in_flight > FIRST_SIZE and sent.in_flight <= self.window.size:
                self.window.halve(sent.in_flight, least=FIRST_SIZE)
            return sent.in_flight > FIRST_SIZE

    def _wait_of(self, number: int, adapts: bool) -> float:
        if self._queue[0][0] != number or self._in_flight >= self._most:
            return math.inf
        if (adapts or self._pauses) and self._in_flight >= self.window.size:
            self.window.was_full = True
            return math.inf
        return max(self._paused_until, self._next_start) - self._clock()

    def _call_next(self) -> None:
        if self._queue:
            self._queue[0][1].notify()


@cache
def pace_of(endpoint: str, most: int | None, rpm: float | None = None) -> Pace:
    """One for the process, however often the model is opened."""
    return Pace(most, rpm=rpm)
