"""Starts and resumes a matrix: ordinary suites that run side by side under one cost cap."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import structs

from goppi.core.errors import UsageError
from goppi.engine.engine import Engine
from goppi.runs.results import TrialResult
from goppi.suites.columns import (
    MatrixPlan,
    PlannedColumn,
    load_matrix_plan,
    masked_runtime,
    new_matrix_id,
    store_matrix_plan,
)
from goppi.suites.journal import SuiteJournal
from goppi.suites.lockstep import Lane, Lockstep
from goppi.suites.matrix_report import MatrixReport, load_matrix
from goppi.suites.plan import INTERRUPTED, SuiteOptions
from goppi.suites.running import Executor, Suite
from goppi.system.processes import end_running_processes

_TICK_SECONDS = 0.05


class Matrix:
    """Ready to run. Making one checks every suite before anything is spent."""

    def __init__(self, engine: Engine, plan: MatrixPlan, suites: list[Suite], is_new: bool) -> None:
        self.engine, self.plan, self.suites, self._is_new = engine, plan, suites, is_new

    @classmethod
    def of(
        cls, engine: Engine, columns: Sequence[tuple[PlannedColumn, SuiteOptions]], lift: bool, may_fork: bool
    ) -> "Matrix":
        matrix_id = new_matrix_id()
        every = [structs.replace(options, matrix_id=matrix_id, column=column.name) for column, options in columns]
        with _opened(every, lambda options: Suite(engine, options, may_fork=may_fork), engine) as suites:
            if lift and all(suite.plan.frozen["skill_version"] == "none" for suite in suites):
                raise UsageError("--lift compares a skill with its absence, and these cases have no skill. Name one.")
        planned = [
            structs.replace(column, suite_id=suite.plan.suite_id)
            for (column, _), suite in zip(columns, suites, strict=True)
        ]
        return cls(engine, MatrixPlan(matrix_id=matrix_id, lift=lift, columns=planned), suites, is_new=True)

    @classmethod
    def load(cls, engine: Engine, matrix_id: str, runtimes: Sequence[str], may_fork: bool, **changes: Any) -> "Matrix":
        """`runtimes` are those that could not be stored whole. `changes` replace every suite's options."""
        plan = load_matrix_plan(engine.store, matrix_id)
        stored = {each.column: (each, suite_id) for each, suite_id in _stored_options(engine, plan)}
        again = {masked_runtime(name): name for name in runtimes}
        if unknown := again.keys() - {options.runtime for options, _ in stored.values()}:
            raise UsageError(f"No suite of {matrix_id} has the runtime '{min(unknown)}'. Give it as it was given then.")

        def load(options: SuiteOptions) -> Suite:
            runtime = again.get(options.runtime or "", options.runtime)
            return Suite.load(engine, stored[options.column][1], may_fork=may_fork, runtime=runtime, **changes)

        with _opened([options for options, _ in stored.values()], load, engine) as suites:
            return cls(engine, plan, suites, is_new=False)

    def run(
        self,
        on_start: Callable[[int], None] = lambda outstanding: None,
        on_result: Callable[[TrialResult], None] = lambda result: None,
        executors: Sequence[Executor | None] = (),
    ) -> MatrixReport:
        """`on_start` is called for each suite. After Ctrl-C it returns the report so far."""
        store, matrix_id = self.engine.store, self.plan.matrix_id
        with store.exclusive(matrix_id, wait=False) as is_ours:
            if not is_ours:
                raise UsageError(f"{matrix_id} is running in another process. Wait for it, or end that one.")
            if self._is_new:
                for suite in self.suites:
                    suite.announce()
                for suite in self.suites:
                    suite.store()
                store_matrix_plan(store, self.plan)
                self._is_new = False
            self._run_abreast(on_start, on_result, executors or [None] * len(self.suites))
        return load_matrix(self.engine, matrix_id)

    def close(self) -> None:
        for suite in self.suites:
            suite.close()

    def _run_abreast(
        self,
        on_start: Callable[[int], None],
        on_result: Callable[[TrialResult], None],
        executors: Sequence[Executor | None],
    ) -> None:
        options, store = self.suites[0].plan.options, self.engine.store
        paid = (result for suite in self.suites for result in SuiteJournal.load(store, suite.plan.suite_id).paid_for())
        lockstep = Lockstep(options.trials_at_once, options.max_cost, paid)
        faults: list[BaseException] = []
        ended: list[Suite] = []

        def run(suite: Suite, executor: Executor | None, lane: Lane) -> None:
            try:
                suite.run(on_start, on_result, executor, lane)
            except BaseException as fault:
                faults.append(fault)
                lockstep.halt("another suite of the matrix could not go on.")
            finally:
                lane.leave()
                ended.append(suite)

        lanes = [lockstep.lane(suite.plan.trials) for suite in self.suites]
        threads = [
            threading.Thread(target=run, args=each, name="goppi-suite", daemon=True)
            for each in zip(self.suites, executors, lanes, strict=True)
        ]
        pause = threading.Event()  # An interrupted `join` takes its thread for ended.
        for thread in threads:
            thread.start()
        try:
            while len(ended) < len(threads):
                pause.wait(_TICK_SECONDS)
        except KeyboardInterrupt:
            lockstep.halt(INTERRUPTED)
        for thread in threads:
            thread.join()
        if lockstep.halted:
            end_running_processes()
        if faults:
            raise faults[0]


def _stored_options(engine: Engine, plan: MatrixPlan) -> list[tuple[SuiteOptions, str]]:
    return [(SuiteJournal.load(engine.store, each.suite_id).plan.options, each.suite_id) for each in plan.columns]


@contextlib.contextmanager
def _opened(
    every: Sequence[SuiteOptions], open_suite: Callable[[SuiteOptions], Suite], engine: Engine
) -> Iterator[list[Suite]]:
    """Python agents come first: their workers are forked, and another runtime may start a thread."""
    default = engine.policy.settings.runtime or ""
    suites: dict[str | None, Suite] = {}
    with contextlib.ExitStack() as on_error:
        for options in sorted(every, key=lambda each: not (each.runtime or default).startswith("python:")):
            suites[options.column] = suite = open_suite(options)
            on_error.callback(suite.close)
        yield [suites[options.column] for options in every]
        on_error.pop_all()
