"""Lets many trials wait for a model while few work on this machine, and keeps the time that each waits for a turn."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar

WORKING_AT_ONCE = 4
MOST_IN_FLIGHT = 256
_LONGEST_COURTESY = 0.02

CURRENT_TURNS: ContextVar["TrialTurns | None"] = ContextVar("goppi_turns", default=None)


class _Places:
    """A semaphore that knows its holders, so that a trial which never returns can be made to leave."""

    def __init__(self, count: int) -> None:
        self._count, self._freed = count, threading.Condition()
        self.holders: set[TrialTurns] = set()

    def take(self, trial: "TrialTurns") -> None:
        with self._freed:
            if not self._has_place_for(trial):
                with trial.waiting():
                    self._freed.wait_for(lambda: self._has_place_for(trial))
            if trial.is_over:
                self._freed.notify()
            else:
                self.holders.add(trial)

    def leave(self, trial: "TrialTurns") -> None:
        with self._freed:
            self.holders.discard(trial)
            self._freed.notify()

    def _has_place_for(self, trial: "TrialTurns") -> bool:
        return len(self.holders) < self._count or trial in self.holders or trial.is_over


class SharedMachine:
    """A trial holds a working place at all times, except while a model server has its request.

    That bounds all of the user's code at once: tools, stubs, hooks and evaluators. A command needs a core besides.
    """

    def __init__(self, on_room: Callable[[], None]) -> None:
        self.working = _Places(WORKING_AT_ONCE)
        self.cores = _Places(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
        self.being_answered: set[TrialTurns] = set()
        self.on_room = on_room
        self._brief_work = threading.RLock()

    @contextlib.contextmanager
    def undisturbed(self) -> Iterator[None]:
        is_held = self._brief_work.acquire(timeout=_LONGEST_COURTESY)
        try:
            yield
        finally:
            if is_held:
                self._brief_work.release()

    @property
    def room(self) -> int:
        """How many trials should be under way. Those that queue count as working, so no queue grows long."""
        return WORKING_AT_ONCE + len(self.being_answered)


class TrialTurns:
    """One trial's waits. With no `machine`, the number of trials is fixed, and only a model server makes it wait."""

    def __init__(self, machine: SharedMachine | None = None, clock: Callable[[], float] = time.monotonic) -> None:
        self.machine, self._clock = machine, clock
        self.is_over = False
        self.deadline: float | None = None
        """The agent's, which each wait puts off."""
        self.seconds_waited = 0.0
        self._reported = self._waiting_since = 0.0
        self._lock = threading.Lock()
        self._waits = self._requests = 0  # Counts, as a panel of judges asks from several threads.

    @property
    def is_waiting(self) -> bool:
        return self._waits > 0

    def newly_waited(self) -> float:
        with self._lock:
            seconds, self._reported = self.seconds_waited - self._reported, self.seconds_waited
        return seconds

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        token = CURRENT_TURNS.set(self)
        try:
            if self.machine:
                self.machine.working.take(self)
            yield
        finally:
            self.end()
            CURRENT_TURNS.reset(token)

    def end(self) -> None:
        self.is_over = True
        if self.machine:
            self.machine.being_answered.discard(self)
            self.machine.cores.leave(self)
            self.machine.working.leave(self)

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        with self._lock:
            self._waiting_since = self._waiting_since if self._waits else self._clock()
            self._waits += 1
        try:
            yield
        finally:
            with self._lock:
                if self._waits == 1:
                    seconds = self._clock() - self._waiting_since
                    self.seconds_waited += seconds
                    self.deadline = self.deadline and self.deadline + seconds
                self._waits -= 1

    @contextlib.contextmanager
    def asking_a_model(self) -> Iterator[None]:
        machine = self.machine
        if machine is None or self in machine.cores.holders:  # Those who took its place might all wait for its core.
            yield
            return
        with self._lock:
            self._requests += 1
        machine.working.leave(self)
        try:
            yield
        finally:
            with self._lock:
                self._requests -= 1
                is_last = not self._requests
            if is_last:
                machine.working.take(self)

    @contextlib.contextmanager
    def being_answered(self) -> Iterator[None]:
        if self.machine is None:
            yield
            return
        self.machine.being_answered.add(self)
        try:
            self.machine.on_room()
            yield
        finally:
            self.machine.being_answered.discard(self)


def one_at_a_time() -> contextlib.AbstractContextManager[None]:
    """Around brief work with many system calls. It only saves time, so nobody waits long for it.

    Python hands its own lock to another thread at each such call, which can cost more than the work.
    """
    trial = CURRENT_TURNS.get()
    return trial.machine.undisturbed() if trial and trial.machine else contextlib.nullcontext()


def own_turns() -> contextlib.AbstractContextManager[None]:
    """For a trial that no scheduler has given any."""
    return contextlib.nullcontext() if CURRENT_TURNS.get() else TrialTurns().taken()


def seconds_waited() -> float:
    trial = CURRENT_TURNS.get()
    return trial.seconds_waited if trial else 0


def put_off(deadline: float) -> float:
    """The agent's deadline, as it stands after any wait since it was read."""
    trial = CURRENT_TURNS.get()
    return max(deadline, trial.deadline) if trial and trial.deadline else deadline


@contextlib.contextmanager
def on_a_core() -> Iterator[None]:
    """Around a command."""
    trial = CURRENT_TURNS.get()
    if trial is None or trial.machine is None or trial in trial.machine.cores.holders:
        yield
        return
    trial.machine.cores.take(trial)
    try:
        yield
    finally:
        trial.machine.cores.leave(trial)
