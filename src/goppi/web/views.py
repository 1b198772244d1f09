"""Gathers what the page of a run, a suite or a matrix shows. The server and the HTML report share it."""

import itertools
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from goppi.controls.budget import budget_uses
from goppi.core.records import Record
from goppi.critique.history import critique_fixed_by
from goppi.engine.approvals import limits_to_raise
from goppi.engine.engine import Engine
from goppi.engine.hindsight import Hindsight
from goppi.reports.matrix_table import matrix_notices, matrix_problems, matrix_sentences, matrix_table
from goppi.reports.trace_view import Line, timeline
from goppi.runs.report import find_records, run_report
from goppi.runs.results import TrialResult
from goppi.suites.columns import load_matrix_plan, matrix_ids
from goppi.suites.matrix_report import ColumnDifference, MatrixReport, load_matrix
from goppi.suites.reading import ReportLoader, load_report, regraded_trial
from goppi.suites.results import CaseReport, SuiteReport
from goppi.web.concerns import concerns_of
from goppi.web.rendering import Paged
from goppi.workflows.status import workflow_status

_FIRST_TITLES = ("Suite", "Passed", "No result", "Rate", "95% interval", "Lift", "Difference")
"""These stay in view when a matrix's table is wider than the screen."""


class Moment(Struct):
    line: Line
    record: Record


def moments_of(records: Sequence[Record]) -> list[Moment]:
    return [Moment(line, records[line.record]) for line in timeline(records)]


def run_view(
    engine: Engine,
    run_id: str,
    page: int = 1,
    size: int | None = None,
    decisions_only: bool = False,
    suite_id: str = "",
) -> dict[str, Any]:
    """A trial that was graded more than once is shown as `suite_id` graded it."""
    records, state = find_records(engine, run_id), engine.state(run_id)
    moments = moments_of(records)
    decided = [each for each in moments if each.line.remarks or each.record.by]
    regraded = regraded_trial(engine, suite_id, run_id) if suite_id else None
    run = run_report(engine, run_id, records, regraded)
    return {
        "run": run,
        "concerns": concerns_of(engine, run),
        "is_regraded": regraded is not None,
        "tickets": state.open_tickets(engine.clock()),
        "limits_to_raise": limits_to_raise(state),
        "state": state,
        "prompt": state.prompt and Hindsight.among(engine.store, records).mask(state.prompt),
        "record_count": len(records),
        "moments": Paged.of(decided if decisions_only else moments, page, size),
        "moment_counts": (len(moments), len(decided)),
        "budgets": budget_uses((binding.control for binding in engine.bindings), state, records[-1]),
        "workflow": workflow_status(engine, run_id),
        "critique": critique_fixed_by(engine, run_id),
    }


def suite_view(report: SuiteReport, page: int = 1, most_trials: int | None = None) -> dict[str, Any]:
    weakest_first = sorted(report.cases, key=lambda case: case.counts["passed"] / case.ended if case.ended else 2)
    widest = max((case.planned for case in report.cases), default=1)
    cases = Paged.of(weakest_first, page, most_trials and max(most_trials // max(widest, 10), 1))
    return {"suite": report, "cases": cases, "most_trials": most_trials, "contrast": contrast}


def matrix_view(matrix: MatrixReport) -> dict[str, Any]:
    header, rows = matrix_table(matrix)
    return {
        "matrix": matrix,
        "header": sorted(header, key=lambda title: title not in _FIRST_TITLES),
        "rows": [dict(zip(header, row, strict=True)) for row in rows],
        "sentences": matrix_sentences(matrix),
        "notices": matrix_notices(matrix),
        "problems": matrix_problems(matrix),
    }


def lift_of(engine: Engine, report: SuiteReport, load: ReportLoader = load_report) -> ColumnDifference | None:
    """What the skill adds, if this suite is part of a run with `--lift`."""
    store, matrix_id = engine.store, report.matrix_id
    if not matrix_id or matrix_id not in matrix_ids(store) or not load_matrix_plan(store, matrix_id).lift:
        return None
    columns = load_matrix(engine, matrix_id, load).columns
    return next((each.difference for each in columns if each.suite_id == report.suite_id), None)


def comparable_pair(newest_first: Sequence[SuiteReport]) -> tuple[str, str] | None:
    """The ids of the latest finished suite that has an earlier one of the same work, after that of the earlier one."""
    pairs = itertools.combinations((each for each in newest_first if each.is_finished), 2)
    return next(
        ((a.suite_id, b.suite_id) for b, a in pairs if (a.skills.keys(), a.chosen) == (b.skills.keys(), b.chosen)), None
    )


def contrast(case: CaseReport) -> tuple[TrialResult, TrialResult] | None:
    """A passing trial and a failing one, if the case has both."""
    first = {trial.status: trial for trial in reversed(case.trials)}
    return (first["passed"], first["failed"]) if first.keys() >= {"passed", "failed"} else None
