"""The inside of a worker process: it imports a Python agent and runs the trials that `WorkerPool` sends."""

import contextlib
import os
import threading
import time
import traceback
from collections.abc import Callable

from msgspec import Struct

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

OpenAgent = Callable[[], tuple[TrialRunner, AgentSource]]


class WorkerGreeting(Struct):
    pid: int
    source: AgentSource


class WorkerReply(Struct):
    result: TrialResult
    is_spent: bool
    """The trial has left a thread or a process at work, so the worker has to be replaced."""


def serve_trials(open_agent: OpenAgent, control: Channel) -> None:
    """The pool opens a lane for each trial that it wants here at once, by sending a socket on `control`.

    On a lane, the worker sends a `WorkerGreeting`, and then for each order a `WorkerReply`, with None as a sign of life
    while it works. In place of either it may send an exception.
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
        self._busy: dict[str | None, Channel] = {}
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
                    self._reply(result)
                if time.monotonic() >= next_beat:
                    next_beat = time.monotonic() + _BEAT_SECONDS
                    with self._sending:
                        for lane in self._busy.values():
                            lane.send(None)
        self.is_spent = self.is_spent or bool(self._busy)
        self._runner.interrupt()
        self._runner.close()

    def _serve(self, lane: Channel) -> None:
        with contextlib.suppress(EOFError):
            lane.send(self._greeting)
            while self._run(lane.receive(), lane):
                pass

    def _run(self, order: TrialOrder, lane: Channel) -> bool:
        with self._sending:
            self._busy[order.run_id] = lane
        try:
            result = self._runner.run(order)
        except BaseException as error:  # Ours, such as a full disk. An agent's own faults are results.
            with self._sending:
                if self._busy.pop(order.run_id, None):
                    lane.send(_portable(error))
            return False
        if result:
            self._reply(result)
        return result is not None

    def _reply(self, result: TrialResult) -> None:
        with self._sending:
            lane = self._busy.pop(result.run_id)
            self.is_spent = self.is_spent or self._runner.has_timed_out or (not self._busy and self._has_leftovers())
            lane.send(WorkerReply(result, self.is_spent))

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
