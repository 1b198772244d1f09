"""Gathers what the page of a run or a suite shows. The server and the HTML report share it."""

import itertools
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from goppi.controls.budget import BudgetControl
from goppi.core.records import Record
from goppi.critique.history import critique_fixed_by
from goppi.engine.engine import Engine
from goppi.reports.trace_view import Line, timeline
from goppi.runs.report import find_records, run_report
from goppi.runs.results import TrialResult, read_evaluation
from goppi.runs.status import status_label
from goppi.suites.results import CaseReport, SuiteReport
from goppi.web.rendering import Paged
from goppi.workflows.status import workflow_status


class Moment(Struct):
    line: Line
    record: Record


def moments_of(records: Sequence[Record]) -> list[Moment]:
    return [Moment(line, records[line.record]) for line in timeline(records)]


def run_view(
    engine: Engine, run_id: str, page: int = 1, size: int | None = None, decisions_only: bool = False
) -> dict[str, Any]:
    records, state = find_records(engine, run_id), engine.state(run_id)
    moments = moments_of(records)
    decided = [each for each in moments if each.line.remarks or each.record.by]
    budgets = [binding.control for binding in engine.bindings if isinstance(binding.control, BudgetControl)]
    return {
        "run": run_report(engine, run_id, records),
        "status": status_label(state, read_evaluation(engine.store, run_id)),
        "state": state,
        "record_count": len(records),
        "moments": Paged.of(decided if decisions_only else moments, page, size),
        "moment_counts": (len(moments), len(decided)),
        "budgets": [use for budget in budgets for use in budget.uses(state, records[-1])],
        "workflow": workflow_status(engine, run_id),
        "critique": critique_fixed_by(engine, run_id),
    }


def suite_view(report: SuiteReport, page: int = 1, most_trials: int | None = None) -> dict[str, Any]:
    weakest_first = sorted(report.cases, key=lambda case: 2 if case.success_rate is None else case.success_rate)
    widest = max((case.planned for case in report.cases), default=1)
    cases = Paged.of(weakest_first, page, most_trials and max(most_trials // max(widest, 10), 1))
    return {"suite": report, "cases": cases, "most_trials": most_trials, "contrast": contrast}


def comparable_pair(newest_first: Sequence[SuiteReport]) -> tuple[str, str] | None:
    """The ids of the latest suite that has an earlier one of the same skills, after that of the earlier one."""
    pairs = itertools.combinations(newest_first, 2)
    return next(((a.suite_id, b.suite_id) for b, a in pairs if a.skills.keys() == b.skills.keys()), None)


def contrast(case: CaseReport) -> tuple[TrialResult, TrialResult] | None:
    """A passing trial and a failing one, if the case has both."""
    first = {trial.status: trial for trial in reversed(case.trials)}
    return (first["passed"], first["failed"]) if first.keys() >= {"passed", "failed"} else None
