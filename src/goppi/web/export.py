"""A suite, a matrix or a run as one HTML file that needs nothing else, runs no script and asks no server."""

import base64
import hashlib
from pathlib import Path
from typing import Any

from markupsafe import Markup

from goppi.engine.engine import Engine
from goppi.reports.sentences import common_problems, weakest_cases
from goppi.suites.matrix_report import MatrixReport, Report
from goppi.suites.reading import resolve_suite
from goppi.suites.results import SuiteReport
from goppi.web.rendering import asset, render
from goppi.web.views import lift_of, matrix_view, run_view, suite_view

MOST_TRIALS = 30
MOST_MOMENTS_OF_A_TRIAL = 200


def write_html(path: Path, engine: Engine, subject: Report | str) -> None:
    """`subject` is the report of a suite or a matrix, or a run's id."""
    if isinstance(subject, MatrixReport):
        page = _matrix_html(engine, subject)
    else:
        page = _run_html(engine, subject) if isinstance(subject, str) else _suite_html(engine, subject)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")


def _matrix_html(engine: Engine, matrix: MatrixReport) -> str:
    """The table, and below it the page of each suite. They share the room for traces."""
    sections, most_trials = [], max(MOST_TRIALS // len(matrix.suites), 1)
    anchors: dict[str, str] = {}
    for number, (column, suite) in enumerate(zip(matrix.columns, matrix.suites, strict=True), 1):
        view = _suite_page(engine, suite, f"s{number}-", most_trials)
        sections.append(Markup(render("suite.html", section_name=column.name, **view)))
        anchors |= view["exported"]["anchors"] | {suite.suite_id: f"#s{number}-suite"}
    return render("matrix.html", exported=_exported(anchors), sections=sections, **matrix_view(matrix))


def _suite_html(engine: Engine, report: SuiteReport) -> str:
    return render("suite.html", **_suite_page(engine, report, "", MOST_TRIALS))


def _suite_page(engine: Engine, report: SuiteReport, id_prefix: str, most_trials: int) -> dict[str, Any]:
    """With the trace of one trial for each kind of problem and each weak case, while the store has it."""
    examples = [trial for _, trial in common_problems(report.cases)]
    examples += [trial for case in weakest_cases(report) for _, trial in common_problems([case])[:1]]
    stored = dict.fromkeys(each.run_id for each in examples if each.run_id and engine.store.has_run(each.run_id))
    graded_in = report.suite_id if report.rescored_from and resolve_suite(engine, report.suite_id) else ""
    trials = [
        run_view(engine, run_id, size=MOST_MOMENTS_OF_A_TRIAL, suite_id=graded_in)
        for run_id in list(stored)[:most_trials]
    ]
    anchors = {view["run"].run_id: f"#{id_prefix}trial-{number}" for number, view in enumerate(trials, 1)}
    own = {"exported": _exported(anchors), "trials": trials, "lift": lift_of(engine, report), "id_prefix": id_prefix}
    return own | suite_view(report)


def _run_html(engine: Engine, run_id: str) -> str:
    return render("run.html", exported=_exported({}), view=run_view(engine, run_id))


def _exported(anchors: dict[str, str]) -> dict[str, Any]:
    style = asset("goppi.css")
    digest = base64.b64encode(hashlib.sha256(style).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    return {"style": Markup(style.decode()), "policy": policy, "anchors": anchors}
