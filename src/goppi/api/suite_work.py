"""Carries out a request for a suite or a matrix in this process."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from goppi.api.harness import Harness
from goppi.core.errors import NoWorkspace, Problem, UsageError, suggest
from goppi.engine.engine import Engine
from goppi.reports.files import write_junit, write_trials
from goppi.runs.results import TrialResult
from goppi.suites.columns import MatrixAxes, plan_columns
from goppi.suites.matrix import Matrix
from goppi.suites.matrix_report import Report, resolve_matrix
from goppi.suites.plan import TEMPORAL_CONCURRENCY, SuiteOptions
from goppi.suites.reading import resolve_suite
from goppi.suites.running import Executor, Suite


class SuiteRequest(Struct, kw_only=True):
    workspace: str | None
    cwd: str
    options: dict[str, Any]
    """The fields of `SuiteOptions` that were given."""
    axes: MatrixAxes
    resume: str | None
    junit: Path | None
    export: Path | None


class SuiteWatcher:
    """Is told how the work goes. This one shows nothing."""

    def open_harness(self, workspace: str | None) -> Harness:
        return Harness.load(workspace, strict=False)

    @contextlib.contextmanager
    def watching(self, suites: Sequence[Suite], matrix_id: str | None) -> Iterator[None]:
        """Around the trials. Threads may be started from here on."""
        yield

    def warn(self, problems: Sequence[Problem]) -> None:
        pass

    def notify(self, text: str) -> None:
        pass

    def on_start(self, outstanding: int) -> None:
        """Called for each suite."""

    def on_result(self, result: TrialResult) -> None:
        pass


def carry_out(request: SuiteRequest, watcher: SuiteWatcher, may_fork: bool) -> Report:
    engine = _open(request, watcher)
    work = _resumed(engine, request, may_fork) if request.resume else _new(engine, request, may_fork)
    suites, matrix_id = (work.suites, work.plan.matrix_id) if isinstance(work, Matrix) else ([work], None)
    with contextlib.closing(work), contextlib.ExitStack() as stack:
        watcher.warn(list(dict.fromkeys(problem for suite in suites for problem in suite.warnings)))
        _name_missing_skills(suites[-1], watcher)
        stack.enter_context(watcher.watching(suites, matrix_id))
        executors = [stack.enter_context(_executor(suite, watcher)) for suite in suites]
        if isinstance(work, Matrix):
            report: Report = work.run(watcher.on_start, watcher.on_result, executors)
        else:
            report = work.run(watcher.on_start, watcher.on_result, executors[0])
    if request.junit:
        write_junit(report, request.junit)
    if request.export:
        write_trials(engine, report, request.export)
    return report


def _open(request: SuiteRequest, watcher: SuiteWatcher) -> Engine:
    harness = watcher.open_harness(request.workspace)
    if not harness.place.is_project and not request.resume and not request.options.get("skill_id"):
        if Path(request.cwd, "SKILL.md").exists():
            raise UsageError("This folder is a skill, and no workspace. `goppi run .` runs the skill's own evals.")
        raise NoWorkspace
    return harness.engine


def _new(engine: Engine, request: SuiteRequest, may_fork: bool) -> Suite | Matrix:
    defaults: dict[str, Any] = {"concurrency": TEMPORAL_CONCURRENCY} if "temporal" in request.options else {}
    columns = plan_columns(SuiteOptions(**defaults | request.options, cwd=request.cwd), request.axes)
    if len(columns) == 1:
        return Suite(engine, columns[0][1], may_fork=may_fork)
    return Matrix.of(engine, columns, request.axes.lift, may_fork)


def _resumed(engine: Engine, request: SuiteRequest, may_fork: bool) -> Suite | Matrix:
    """One suite of a matrix never goes on alone, since they share a cap."""
    name, runtimes = request.resume or "", request.axes.runtimes
    if matrix_id := resolve_matrix(engine, name, or_its_suite=True):
        return Matrix.load(engine, matrix_id, runtimes, may_fork, **request.options)
    if len(runtimes) > 1:
        raise UsageError(f"{name} is one suite, and has one runtime.")
    changes = request.options | ({"runtime": runtimes[0]} if runtimes else {})
    return Suite.load(engine, resolve_suite(engine, name) or name, may_fork=may_fork, **changes)


def _name_missing_skills(suite: Suite, watcher: SuiteWatcher) -> None:
    skills = suite.engine.policy.skills
    for name in dict.fromkeys(case.skill_id for case in suite.plan.cases):
        if name and name not in skills:
            warning = f"there is no skill '{name}', so its cases run without its text. {suggest(name, skills)}"
            watcher.notify(f"goppi: warning: {warning}")


def _executor(suite: Suite, watcher: SuiteWatcher) -> contextlib.AbstractContextManager[Executor | None]:
    if not suite.plan.options.temporal:
        return contextlib.nullcontext()
    from goppi.temporal.dispatching import TemporalExecutor

    return TemporalExecutor(suite.engine, suite.plan, watcher.notify)
