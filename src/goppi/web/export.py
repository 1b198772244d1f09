"""A suite or a run as one HTML file that needs nothing else, runs no script and asks no server for anything."""

import base64
import hashlib
from pathlib import Path
from typing import Any

from markupsafe import Markup

from goppi.engine.engine import Engine
from goppi.reports.sentences import common_problems, weakest_cases
from goppi.suites.reading import resolve_suite
from goppi.suites.results import SuiteReport
from goppi.web.rendering import asset, render
from goppi.web.views import lift_of, run_view, suite_view

MOST_TRIALS = 30
MOST_MOMENTS_OF_A_TRIAL = 200


def write_html(path: Path, engine: Engine, subject: SuiteReport | str) -> None:
    """`subject` is a suite's report or a run's id."""
    page = _run_html(engine, subject) if isinstance(subject, str) else _suite_html(engine, subject)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")


def _suite_html(engine: Engine, report: SuiteReport) -> str:
    """With the trace of one trial for each kind of problem and each weak case, while the store has it."""
    examples = [trial for _, trial in common_problems(report.cases)]
    examples += [trial for case in weakest_cases(report) for _, trial in common_problems([case])[:1]]
    stored = dict.fromkeys(each.run_id for each in examples if each.run_id and engine.store.has_run(each.run_id))
    graded_in = report.suite_id if report.rescored_from and resolve_suite(engine, report.suite_id) else ""
    trials = [
        run_view(engine, run_id, size=MOST_MOMENTS_OF_A_TRIAL, suite_id=graded_in)
        for run_id in list(stored)[:MOST_TRIALS]
    ]
    anchors = {view["run"].run_id: f"#trial-{number}" for number, view in enumerate(trials, 1)}
    lift = lift_of(engine, report)
    return render("suite.html", exported=_exported(anchors), trials=trials, lift=lift, **suite_view(report))


def _run_html(engine: Engine, run_id: str) -> str:
    return render("run.html", exported=_exported({}), view=run_view(engine, run_id))


def _exported(anchors: dict[str, str]) -> dict[str, Any]:
    style = asset("goppi.css")
    digest = base64.b64encode(hashlib.sha256(style).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    return {"style": Markup(style.decode()), "policy": policy, "anchors": anchors}
