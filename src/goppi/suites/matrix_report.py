"""What a matrix comes to: the one table, and each suite's own report. These types are the format of its `--json`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from goppi.engine.engine import Engine
from goppi.runs.results import REPORT_VERSION
from goppi.statistics.intervals import Interval
from goppi.statistics.paired import paired_difference
from goppi.statistics.rates import Tally
from goppi.suites.columns import MatrixPlan, load_matrix_plan, matrix_ids
from goppi.suites.comparing import read_report
from goppi.suites.gates import overall
from goppi.suites.journal import SuiteJournal
from goppi.suites.reading import LATEST, ReportLoader, find_report, load_report, resolve_suite
from goppi.suites.results import EXIT_CODES, CaseReport, Firing, GateOutcome, SuiteReport, SuiteStatus
from goppi.system.files import read_text


class ColumnDifference(Struct, kw_only=True):
    against: str
    """The other column's name."""
    difference: float
    """This column's rate minus the other's: the mean over the cases that have a result in both."""
    interval: Interval
    """All of a matrix's intervals hold together 95% of the time. A trial with no result may have gone either way."""
    paired_cases: int
    verdict: Literal["better", "worse", "no_clear_difference", "incomplete"]


class MatrixColumn(Struct, kw_only=True):
    """One suite's figures in the table."""

    name: str
    suite_id: str
    runtime: str
    model: str | None
    variant: str | None
    without_skill: bool
    planned: int
    ended: int
    passed: int
    incomplete: int
    success_rate: float | None
    """Of the trials that have ended. None if none gave an answer."""
    interval: Interval
    pass_hat_k: float | None
    """None until every trial has ended."""
    scores: dict[str, float]
    firing: Firing | None
    total_cost: float | None
    difference: ColumnDifference | None
    """None for a column that others are compared with, and for one with no result to pair."""
    outcome: GateOutcome | None
    """None for the run without the skill under `--lift`, which is not meant to pass."""


class MatrixReport(Struct, kw_only=True):
    version: int = REPORT_VERSION
    matrix_id: str
    lift: bool
    outcome: GateOutcome
    k: int
    """Of the columns' `pass_hat_k`."""
    comparisons: int
    total_cost: float | None
    known_cost: float
    max_cost: float | None
    columns: list[MatrixColumn]
    suites: list[SuiteReport]
    """In the order of the columns."""
    rescored_from: str | None = None
    """The matrix whose answers these are."""

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.outcome]

    @property
    def status(self) -> SuiteStatus:
        statuses = {suite.status for suite in self.suites}
        by_outcome: dict[GateOutcome, SuiteStatus] = {"met": "passed", "missed": "failed", "incomplete": "incomplete"}
        under_way: tuple[SuiteStatus, ...] = ("running", "unfinished", "waiting")
        return next((status for status in under_way if status in statuses), by_outcome[self.outcome])

    @property
    def gated_suites(self) -> list[SuiteReport]:
        return [suite for column, suite in zip(self.columns, self.suites, strict=True) if column.outcome]

    @property
    def suites_as_parts(self) -> list[SuiteReport]:
        """For sentences about the whole: each names the matrix that was graded again, and not its own suite."""
        return [msgspec.structs.replace(suite, rescored_from=self.rescored_from) for suite in self.suites]

    @property
    def halted(self) -> str | None:
        return next((suite.halted for suite in self.suites if suite.halted), None)


Report = SuiteReport | MatrixReport


def load_matrix(engine: Engine, matrix_id: str, load: ReportLoader = load_report) -> MatrixReport:
    plan = load_matrix_plan(engine.store, matrix_id)
    return _summarize(plan, [load(engine, column.suite_id) for column in plan.columns])


def resolve_matrix(engine: Engine, name: str, *, or_its_suite: bool = False) -> str | None:
    """The id of the matrix that `name` is, or that `latest` stands for."""
    if name in (known := matrix_ids(engine.store)):
        return name
    if known and (or_its_suite or name == LATEST) and (suite_id := resolve_suite(engine, name)):
        plan = SuiteJournal.load(engine.store, suite_id).plan
        return plan.matrix_id if plan.matrix_id in known else None
    return None


def find_suite_or_matrix(engine: Engine, reference: str) -> Report:
    """By an id, `latest`, or the path of a saved report."""
    if Path(reference).is_file():
        try:
            return msgspec.json.decode(read_text(Path(reference)), type=MatrixReport)
        except (msgspec.DecodeError, RecursionError):
            return read_report(Path(reference))
    matrix_id = resolve_matrix(engine, reference)
    return load_matrix(engine, matrix_id) if matrix_id else find_report(engine, reference)


def _summarize(plan: MatrixPlan, suites: list[SuiteReport]) -> MatrixReport:
    comparisons = sum(column.against is not None for column in plan.columns)
    k = min(len(suite.pass_hat_k) for suite in suites)
    columns = [
        MatrixColumn(
            name=column.name,
            suite_id=suite.suite_id,
            runtime=suite.runtime,
            model=suite.model,
            variant=suite.variant,
            without_skill=suite.without_skill,
            planned=suite.planned,
            ended=suite.ended,
            scores=suite.scores,
            firing=suite.firing,
            passed=suite.counts["passed"],
            incomplete=suite.incomplete,
            success_rate=suite.counts["passed"] / suite.ended if suite.measured and suite.ended else None,
            interval=suite.interval,
            pass_hat_k=suite.pass_hat_k.get(k) if suite.measured and suite.is_finished else None,
            total_cost=suite.total_cost,
            difference=None
            if column.against is None
            else _difference(plan.columns[column.against].name, suites[column.against], suite, comparisons),
            outcome=None if plan.lift and suite.without_skill else suite.outcome,
        )
        for column, suite in zip(plan.columns, suites, strict=True)
    ]
    outcomes = [
        column.outcome or ("incomplete" if suite.incomplete or not suite.valid else "met")
        for column, suite in zip(columns, suites, strict=True)
    ]
    known_cost = round(sum(suite.known_cost for suite in suites), 10)
    return MatrixReport(
        matrix_id=plan.matrix_id,
        lift=plan.lift,
        outcome=overall(outcomes),
        k=k,
        comparisons=comparisons,
        total_cost=None if any(suite.total_cost is None for suite in suites) else known_cost,
        known_cost=known_cost,
        max_cost=suites[0].max_cost,
        columns=columns,
        suites=suites,
        rescored_from=plan.rescored_from,
    )


def _difference(name: str, first: SuiteReport, other: SuiteReport, comparisons: int) -> ColumnDifference | None:
    firsts = {(case.skill_id, case.case_id): case for case in first.cases}
    shared = [(firsts[key], case) for case in other.cases if (key := (case.skill_id, case.case_id)) in firsts]
    finished = [(_finished(a), _finished(b)) for a, b in shared if _finished(a).trials and _finished(b).trials]
    if not finished:
        return None
    difference = round(paired_difference(finished)[0], 12)
    low = min(_interval(shared, comparisons, favours_first=True)[0], difference)
    high = max(_interval(shared, comparisons, favours_first=False)[1], difference)
    result = ColumnDifference(
        against=name, difference=difference, interval=(low, high), paired_cases=len(finished), verdict="incomplete"
    )
    if first.valid and other.valid and (low > 0 or high < 0):
        result.verdict = "better" if low > 0 else "worse"
    elif first.valid and other.valid and not (first.incomplete or other.incomplete):
        result.verdict = "no_clear_difference"
    return result


def _finished(case: CaseReport) -> Tally:
    return Tally(case.counts["passed"], case.counted - case.incomplete)


def _interval(shared: Sequence[tuple[CaseReport, CaseReport]], comparisons: int, favours_first: bool) -> Interval:
    pairs = [(a.tally(at_best=favours_first), b.tally(at_best=not favours_first)) for a, b in shared]
    return paired_difference(pairs, comparisons)[1]
