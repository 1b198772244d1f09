"""The inside of a worker process: it imports a Python agent and runs the trials that `WorkerPool` sends."""

import contextlib
import os
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable

from msgspec import Struct, field

from goppi.calls.trial_processes import hosting_trials
from goppi.core.errors import GoppiError
from goppi.runs.results import TrialResult
from goppi.runtimes.python import AgentSource
from goppi.suites.plan import TrialOrder
from goppi.suites.trial import TrialRunner
from goppi.system.channel import Channel
from goppi.system.exiting import forget_parents_exit, leave_forked_process
from goppi.system.keeper import adopt_orphans, descendants, has_children
from goppi.system.process_scopes import keeper_ids

_TICK_SECONDS = 0.05
_BEAT_SECONDS = 0.5
_BATCH_SECONDS = 0.2
"""After this, a batch begins no more trials, and other workers may have them."""

OpenAgent = Callable[[], tuple[TrialRunner, AgentSource]]


class WorkerGreeting(Struct):
    pid: int
    source: AgentSource


class WorkerReply(Struct):
    """On the first trials of a batch. Those that it does not mention were not begun, and will not be."""

    results: list[TrialResult]
    is_spent: bool
    """A trial has left a thread or a process at work, so the worker has to be replaced."""
    goes_on: bool = False
    """The next trial is under way, and will have a reply of its own."""


class _Batch(Struct):
    lane: Channel
    orders: deque[TrialOrder]
    """Not yet begun."""
    results: list[TrialResult] = []
    """Not yet sent."""
    began: float = field(default_factory=time.monotonic)


def serve_trials(open_agent: OpenAgent, control: Channel) -> None:
    """The pool opens a lane for each trial that it wants here at once, by sending a socket on `control`.

    On a lane, the worker sends a `WorkerGreeting`, and then for each list of orders a `WorkerReply`, with None as a
    sign of life while it works. In place of either it may send an exception.
    """
    adopt_orphans()
    forget_parents_exit()
    try:
        runner, source = open_agent()
    except BaseException as error:
        with contextlib.suppress(EOFError):
            while True:
                _next_lane(control).send(_portable(error))
        return
    worker = _TrialServer(runner, WorkerGreeting(os.getpid(), source))
    with hosting_trials():
        worker.supervise(control)
    leave_forked_process(waits_for_threads=not worker.is_spent)


class _TrialServer:
    def __init__(self, runner: TrialRunner, greeting: WorkerGreeting) -> None:
        self._runner, self._greeting = runner, greeting
        self._busy: dict[str | None, _Batch] = {}
        """By the run that is under way."""
        self._sending = threading.Lock()
        self._shared = {process.pid for process in descendants()} if has_children() else set()
        """What the agent's module started when it was imported belongs to no trial."""
        self.is_spent = False

    def supervise(self, control: Channel) -> None:
        next_beat = 0.0
        with contextlib.suppress(EOFError):
            while True:
                if control.has_news(_TICK_SECONDS):
                    threading.Thread(target=self._serve, args=[_next_lane(control)], daemon=True).start()
                for result in self._runner.give_up_overdue():
                    self._take(result, may_go_on=False)
                self._cut_slow_batches()
                if time.monotonic() >= next_beat:
                    next_beat = time.monotonic() + _BEAT_SECONDS
                    with self._sending:
                        for batch in self._busy.values():
                            batch.lane.send(None)
        with self._sending:
            self.is_spent = self.is_spent or bool(self._busy)
        self._runner.interrupt()
        self._runner.close()

    def _serve(self, lane: Channel) -> None:
        with contextlib.suppress(EOFError):
            lane.send(self._greeting)
            while self._run(_Batch(lane, deque(lane.receive()))):
                pass

    def _run(self, batch: _Batch) -> bool:
        with self._sending:
            order: TrialOrder | None = self._begin_next(batch)
        while order:
            try:
                result = self._runner.run(order)
            except BaseException as error:  # Ours, such as a full disk. An agent's own faults are results.
                with self._sending:
                    if self._busy.pop(order.run_id, None):
                        batch.lane.send(_portable(error))
                return False
            if result is None:
                return False
            order = self._take(result, may_go_on=result.status != "error")  # An error may halt the suite.
        return True

    def _begin_next(self, batch: _Batch) -> TrialOrder:
        order = batch.orders.popleft()
        self._busy[order.run_id] = batch
        return order

    def _take(self, result: TrialResult, may_go_on: bool) -> TrialOrder | None:
        """Returns the next order of its batch, or else replies."""
        with self._sending:
            batch = self._busy.pop(result.run_id)
            batch.results.append(result)
            self.is_spent = self.is_spent or self._runner.has_timed_out or (not self._busy and self._has_leftovers())
            if may_go_on and batch.orders and not self.is_spent:
                return self._begin_next(batch)
            batch.lane.send(WorkerReply(batch.results, self.is_spent))
            return None

    def _cut_slow_batches(self) -> None:
        with self._sending:
            for batch in self._busy.values():
                if (batch.orders or batch.results) and time.monotonic() > batch.began + _BATCH_SECONDS:
                    batch.lane.send(WorkerReply(batch.results, self.is_spent, goes_on=True))
                    batch.orders, batch.results = deque(), []

    def _has_leftovers(self) -> bool:
        """Ending them here could break a client that the agent keeps for later trials, so the whole worker goes."""
        return has_children() and bool(descendants(spared=self._shared | keeper_ids))


def _next_lane(control: Channel) -> Channel:
    return Channel(control.receive_with_descriptors()[1][0])


def _portable(error: BaseException) -> Exception:
    """The suite's process could not rebuild an exception of the agent's own class."""
    if isinstance(error, GoppiError | OSError) and type(error).__module__ in ("builtins", GoppiError.__module__):
        return error
    return RuntimeError("".join(traceback.format_exception(error)))
