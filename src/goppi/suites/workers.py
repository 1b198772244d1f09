"""Runs a Python agent's trials in worker processes, so that a time-out ends them and a crash spares the suite."""

import contextlib
import functools
import itertools
import math
import os
import signal
import threading
from collections.abc import Iterator, Sequence

from goppi.core.errors import ProviderError, UsageError
from goppi.core.masking import Masker
from goppi.core.policy import Policy
from goppi.engine.engine import Engine
from goppi.runs.results import TrialResult, read_evaluation
from goppi.runs.status import RunOutcome
from goppi.runtimes.python import AgentSource, PythonRuntime
from goppi.suites.active_run import timed_out
from goppi.suites.plan import SuiteOptions, TrialOrder
from goppi.suites.scheduler import Settle
from goppi.suites.trial import cut_off, end_lost_trial
from goppi.suites.worker_process import OpenAgent, WorkerGreeting, WorkerReply, serve_trials
from goppi.system.channel import Channel
from goppi.system.forking import ForkedProcess, Forker, ForkerShare
from goppi.system.process_scopes import ProcessOwner

_TURN_EVENTS = ("on_user_prompt", "pre_response", "pre_tool_use", "on_approval")
_LEAST_WORKERS = 4
_SILENCE_SECONDS = 2
"""Beyond the time-out. A worker is silent while native code, such as a regular expression, holds Python's lock."""
_SECONDS_TO_LEAVE = 2
_SECONDS_TO_FINISH = 60
"""For the `atexit` functions of an agent that is well, which may be uploading its traces."""


class WorkerPool:
    """The scheduler's `Executor`. The suite's own process never imports the agent."""

    def __init__(self, engine: Engine, options: SuiteOptions, reference: str, agent: OpenAgent | ForkerShare) -> None:
        """Starts the first worker, and raises what opening the agent raises there. A share's copies serve trials."""
        self._engine, self._options = engine, options
        self._most_workers = min(options.workers or _default_workers(engine.policy), options.trials_at_once)
        self._most_lanes = math.ceil(options.trials_at_once / self._most_workers)
        Masker().text("")  # Loads its patterns once, for every worker.
        self._forker = agent if isinstance(agent, ForkerShare) else Forker(functools.partial(serve_trials, agent))
        self._workers = [first := _Worker(self._forker.start())]
        self._changed = threading.Condition(threading.Lock())
        self._suspects: set[tuple[str, int]] = set()
        """The trials that were in a worker when it died."""
        self._one_suspect = threading.Lock()
        self._is_reserved = self._is_closed = False
        try:
            self.runtime = PythonRuntime(reference, engine.policy, first.greet())
            self.runtime.model = options.model
        except BaseException:
            self.interrupt()
            self.close()
            raise

    def run(self, order: TrialOrder) -> TrialResult | None:
        results: list[TrialResult] = []
        self.run_batch([order], lambda ended, _: results.extend(ended))
        return results[0] if results else None

    def run_batch(self, orders: Sequence[TrialOrder], settle: Settle) -> None:
        is_suspect = _trial_of(orders[0]) in self._suspects
        self._suspects.discard(_trial_of(orders[0]))
        try:
            with self._alone() if is_suspect else self._shared() as worker:
                for reply in self._run_in(worker, orders):
                    under_way = len(reply.results)
                    settle(reply.results, orders[under_way + reply.goes_on :])
                    orders = orders[under_way : under_way + reply.goes_on]
        except _WorkerLost as lost:
            if not self._is_closed:
                # Its last results were stored and not yet sent. The trial after them was under way.
                stored = (read_evaluation(self._engine.store, order.run_id) for order in orders[:-1])
                results = [each.as_result() for each in itertools.takewhile(bool, stored) if each]
                settle(results, orders[len(results) + 1 :])
                self._after_loss(orders[len(results)], lost, is_suspect, settle)

    def _after_loss(self, order: TrialOrder, lost: "_WorkerLost", is_suspect: bool, settle: Settle) -> None:
        self._engine.forget(order.run_id)
        if is_suspect or lost.is_time_out:
            return settle([end_lost_trial(self._engine, order, self._outcome(order, lost), self._options)], ())
        self._suspects.add(_trial_of(order))
        # One that has waited for a person goes on from its checkpoint. The scheduler orders any other afresh.
        return self.run_batch([order], settle) if order.resumes else settle([cut_off(self._engine, order)], ())

    def give_up_overdue(self) -> list[TrialResult]:
        return []

    def interrupt(self) -> None:
        self._end_workers(_SECONDS_TO_LEAVE)

    def close(self) -> None:
        self._end_workers(_SECONDS_TO_FINISH)
        self._forker.close()

    def _end_workers(self, patience: float) -> None:
        with self._changed:
            self._is_closed, workers = True, self._workers.copy()
            self._changed.notify_all()
        for worker in workers:
            worker.process.channel.hang_up()
        for worker in workers:
            worker.end(patience)

    def _run_in(self, worker: "_Worker", orders: Sequence[TrialOrder]) -> Iterator[WorkerReply]:
        try:
            lane = worker.take_lane(orders[0].suite_id)
        except UsageError as error:
            if self._is_closed:
                raise _WorkerLost(0) from None
            raise ProviderError(
                f"A further worker could not start. {str(error).rstrip('.')}. "
                "If only one process at a time can import the agent, add --workers 1"
            ) from error
        is_silent = False
        with contextlib.suppress(EOFError):
            lane.send(orders)
            while not (is_silent := not lane.has_news(self._options.timeout + _SILENCE_SECONDS)):
                reply: WorkerReply | Exception | None = lane.receive()
                if isinstance(reply, Exception):
                    raise reply
                if reply:
                    worker.is_spent = worker.is_spent or reply.is_spent
                    yield reply
                    if not reply.goes_on:
                        worker.lanes.append(lane)
                        return
        lane.close()
        is_time_out = is_silent and worker.trials == 1 and not worker.is_spent
        raise _WorkerLost(worker.end(0 if is_silent else _SECONDS_TO_LEAVE), is_silent, is_time_out)

    def _outcome(self, order: TrialOrder, lost: "_WorkerLost") -> RunOutcome:
        events = [
            each for each in self._engine.records(order.run_id) if each.event in _TURN_EVENTS and not each.agent_id
        ]
        how = "stopped answering" if lost.is_silent else _how_it_ended(lost.exit_code)
        if not events or (events[-1].event == "pre_response" and events[-1].decision != "rewrite"):
            return RunOutcome("error", f"Its worker {how} while a hook or a check was at work.", "machine")
        if lost.is_silent:
            return timed_out(self._options.timeout)
        return RunOutcome("failed", f"The agent crashed: its process {how}, and did so when it ran alone too.", "crash")

    @contextlib.contextmanager
    def _shared(self) -> Iterator["_Worker"]:
        with self._changed:
            while self._is_reserved or not (worker := self._least_busy()):
                self._wait()
            worker.trials += 1
        try:
            yield worker
        finally:
            self._release(worker)

    @contextlib.contextmanager
    def _alone(self) -> Iterator["_Worker"]:
        """A new worker while no other trial runs, so that not even a lack of memory can be another's doing."""
        with self._one_suspect:
            try:
                with self._changed:
                    self._is_reserved = True
                    while any(each.trials or each.is_spent for each in self._workers):
                        self._wait()
                    surplus = self._workers[self._most_workers - 1 :]
                for each in surplus:
                    self._remove(each)
                with self._changed:
                    worker = self._new_worker()
                    worker.trials += 1
                try:
                    yield worker
                finally:
                    self._release(worker)
            finally:
                with self._changed:
                    self._is_reserved = False
                    self._changed.notify_all()

    def _wait(self) -> None:
        if self._is_closed:
            raise _WorkerLost(0)
        self._changed.wait()

    def _least_busy(self) -> "_Worker | None":
        for each in self._workers:
            if not (each.trials or each.is_spent):
                return each
        if len(self._workers) < self._most_workers:
            return self._new_worker()
        usable = (each for each in self._workers if not each.is_spent and each.trials < self._most_lanes)
        return min(usable, key=lambda each: each.trials, default=None)

    def _new_worker(self) -> "_Worker":
        if self._is_closed:
            raise _WorkerLost(0)
        try:
            self._workers.append(_Worker(self._forker.start()))
        except EOFError:
            raise ProviderError("The process that starts the workers was killed.") from None
        return self._workers[-1]

    def _release(self, worker: "_Worker") -> None:
        """A spent worker lasts until its other trials have finished."""
        with self._changed:
            worker.trials -= 1
            is_over = worker.is_spent and not worker.trials
            self._changed.notify_all()
        if is_over:
            self._remove(worker)

    def _remove(self, worker: "_Worker") -> None:
        worker.end(_SECONDS_TO_LEAVE)
        with self._changed:
            self._workers.remove(worker)
            self._changed.notify_all()


class _WorkerLost(Exception):
    def __init__(self, exit_code: int, is_silent: bool = False, is_time_out: bool = False) -> None:
        """It `is_time_out` if no other trial can have silenced the worker."""
        self.exit_code, self.is_silent, self.is_time_out = exit_code, is_silent, is_time_out


class _Worker:
    def __init__(self, process: ForkedProcess) -> None:
        self.process = process
        self.trials = 0
        self.is_spent = False
        self.lanes: list[Channel] = []
        """Those that are free."""
        self._greeting: WorkerGreeting | None = None
        self._opening = threading.Lock()
        self._is_noted = False

    def greet(self) -> AgentSource:
        self.lanes.append(self._open_lane())
        assert self._greeting
        return self._greeting.source

    def take_lane(self, suite_id: str) -> Channel:
        try:
            lane = self.lanes.pop()
        except IndexError:
            lane = self._open_lane()
        if self._greeting and not self._is_noted:
            self._is_noted = True
            ProcessOwner(suite_id).note(self._greeting.pid, self.process.started)
        return lane

    def end(self, patience: float) -> int:
        self.is_spent = True
        exit_code = self.process.end(patience)
        with contextlib.suppress(IndexError):
            while True:
                self.lanes.pop().close()
        return exit_code

    def _open_lane(self) -> Channel:
        lane, theirs = Channel.pair()
        try:
            with self._opening:
                with contextlib.closing(theirs):
                    self.process.channel.send(descriptors=[theirs.fileno()])
                greeting = lane.receive()
        except EOFError:
            exit_code = self.end(_SECONDS_TO_LEAVE)
            if self._greeting:
                raise _WorkerLost(exit_code) from None
            raise UsageError(f"The agent's process {_how_it_ended(exit_code)} while the agent was imported.") from None
        if isinstance(greeting, Exception):
            raise greeting
        self._greeting = greeting
        return lane


def _trial_of(order: TrialOrder) -> tuple[str, int]:
    return order.case.name, order.trial


def _default_workers(policy: Policy) -> int:
    """A judge's limit on requests is counted in one process."""
    named = (model for spec in policy.evaluators.values() if spec.llm_judge for model in spec.llm_judge.models)
    judges = [policy.settings.judge, *named]
    if any(judge and judge.max_concurrent for judge in judges):
        return 1
    return max(os.cpu_count() or 1, _LEAST_WORKERS)


def _how_it_ended(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exited with {exit_code}"
    return f"was ended by signal {-exit_code} ({signal.strsignal(-exit_code)})"
