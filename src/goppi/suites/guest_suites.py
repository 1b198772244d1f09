"""Runs single trials of suites that other processes began. A Python agent gets worker processes, as it would there."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable

from msgspec import Struct, structs

from goppi.engine.engine import Engine
from goppi.runs.results import TrialResult
from goppi.runtimes.python import AgentSource, PythonRuntime
from goppi.suites.journal import SuiteJournal, suite_ids
from goppi.suites.plan import TrialOrder
from goppi.suites.running import worker_runner
from goppi.suites.trial import TrialRunner, cut_off
from goppi.suites.worker_process import serve_trials
from goppi.suites.workers import WorkerPool
from goppi.system.channel import Channel
from goppi.system.forking import Forker, ForkerShare

_IDLE_SECONDS = 60


class SuiteRefused(Exception):
    """This machine cannot run the suite, though another may."""


class _Guest(Struct):
    engine: Engine
    runner: TrialRunner | WorkerPool
    trials: int = 0
    last_used: float = 0.0


class GuestSuites:
    """Make it while this process has one thread. Then any thread may use it."""

    def __init__(self, current_engine: Callable[[], Engine], concurrency: int) -> None:
        self._current_engine, self._concurrency = current_engine, concurrency
        self._forker = Forker(functools.partial(_serve, current_engine))
        self._guests: dict[tuple[str, str], _Guest] = {}
        self._changing = threading.Lock()

    def run(self, order: TrialOrder, session: str, cwd: str) -> TrialResult:
        """Raises `SuiteRefused`. A suite is opened again for each `session`, whose options may differ."""
        with self._changing:
            try:
                key = session, (engine := self._current_engine()).policy.version
                if key not in self._guests:
                    self._guests[key] = _Guest(engine, self._open(engine, order.suite_id, cwd))
            except Exception as error:
                raise SuiteRefused(error) from error
            guest = self._guests[key]
            guest.trials += 1
        try:
            if isinstance(guest.runner, TrialRunner):
                return guest.runner.run_alone(order)
            return guest.runner.run(order) or cut_off(guest.engine, order)
        finally:
            with self._changing:
                guest.trials, guest.last_used = guest.trials - 1, time.monotonic()

    def close_idle(self) -> None:
        with self._changing:
            since = time.monotonic() - _IDLE_SECONDS
            keys = [key for key, guest in self._guests.items() if not guest.trials and guest.last_used < since]
            idle = [self._guests.pop(key) for key in keys]
        for guest in idle:
            guest.runner.close()

    def interrupt(self) -> None:
        for guest in list(self._guests.values()):
            guest.runner.interrupt()

    def close(self) -> None:
        self.interrupt()
        self._forker.close()

    def _open(self, engine: Engine, suite_id: str, cwd: str) -> TrialRunner | WorkerPool:
        if suite_id in suite_ids(engine.store):
            options = SuiteJournal.load(engine.store, suite_id).plan.options
            kind, _, reference = (options.runtime or engine.policy.settings.runtime or "").partition(":")
            if kind == "python" and not options.overheard:
                options = structs.replace(options, cwd=cwd, concurrency=self._concurrency)
                return WorkerPool(engine, options, reference, ForkerShare(self._forker, (suite_id, cwd)))
        return worker_runner(engine, suite_id, cwd)


def _serve(current_engine: Callable[[], Engine], control: Channel) -> None:
    def open_agent() -> tuple[TrialRunner, AgentSource]:
        runner = worker_runner(current_engine(), suite_id, cwd)
        assert isinstance(runner.runtime, PythonRuntime)
        return runner, runner.runtime.source

    with contextlib.suppress(EOFError):
        suite_id, cwd = control.receive()
        serve_trials(open_agent, control)
