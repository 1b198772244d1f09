"""Runs: the list, one run, two side by side, the rounds of critiques, and the figures of `goppi stats`."""

from fastapi import APIRouter, Response

from goppi.critique.history import kept_critiques
from goppi.reports.divergence import find_divergence, side_by_side
from goppi.runs.index import RunFilter, open_index
from goppi.runs.periods import Period
from goppi.runs.report import find_records, run_report
from goppi.runs.stats import collect_stats
from goppi.runs.summaries import RunSummary
from goppi.suites.reading import regraded_trial
from goppi.web.rendering import Paged, address
from goppi.web.resuming import resume_target
from goppi.web.views import run_view
from goppi.web.visits import Approver, or_not_found, see

router = APIRouter()

_RUNS_ON_A_PAGE = 50
_MOMENTS_ON_A_PAGE = 250
_STEPS_BEFORE_PARTING, _STEPS_AFTER_PARTING = 20, 100


@router.get("/runs")
def show_runs(
    visit: Approver, status: str = "", skill: str = "", suite: str = "", since: str = "", q: str = "", page: int = 1
) -> Response:
    period, skill_id, suite_id = Period.between(since, None), skill or None, suite or None
    with open_index(visit.harness.store, visit.harness.policy.folder) as index:
        statuses = index.statuses(RunFilter(period=period, skill_id=skill_id, suite_id=suite_id, search=q))
        runs = Paged[RunSummary](statuses.get(status, 0) if status else sum(statuses.values()), page, _RUNS_ON_A_PAGE)
        chosen = RunFilter(period=period, status=status or None, skill_id=skill_id, suite_id=suite_id, search=q)
        runs.items = list(index.summaries(chosen, runs.size, runs.offset))
    return visit.page("runs.html", runs=runs, statuses=statuses, skills=visit.harness.policy.skills)


@router.get("/runs/{run_id:path}")
def show_run(visit: Approver, run_id: str, page: int = 1, only: str = "", suite: str = "") -> Response:
    with or_not_found():
        view = run_view(visit.engine, run_id, page, _MOMENTS_ON_A_PAGE, only == "decisions", suite)
    return visit.page("run.html", view=view, target=resume_target(visit.engine, run_id), resumer=visit.site.resumer)


@router.post("/resume")
def resume(visit: Approver) -> Response:
    visit.resume_if_suspended(run_id := visit.form.get("run_id", ""))
    return see(address("runs", run_id))


@router.post("/lift")
def lift(visit: Approver) -> Response:
    run_id, reason = visit.form.get("run_id", ""), visit.form.get("reason", "").strip()
    add = {name.removeprefix("add-"): amount for name, amount in visit.form.items() if name.startswith("add-")}
    visit.harness.approvals.lift(run_id, add=add, by=visit.name, reason=reason or None)
    if visit.form.get("resume"):
        visit.resume_if_suspended(run_id)
    return see(address("runs", run_id))


@router.get("/compare/runs")
def compare_runs(visit: Approver, a: str, b: str, suite: str = "") -> Response:
    with or_not_found():
        divergence = find_divergence(find_records(visit.engine, a), find_records(visit.engine, b))
        regraded = {run_id: regraded_trial(visit.engine, suite, run_id) for run_id in (a, b) if suite}
    skipped = max(divergence.shared_steps - _STEPS_BEFORE_PARTING, 0)
    end = divergence.shared_steps + _STEPS_AFTER_PARTING
    rows = side_by_side(divergence, skipped, end)
    runs = [run_report(visit.engine, run_id, regraded=regraded.get(run_id)) for run_id in (a, b)]
    return visit.page("compare_runs.html", divergence=divergence, runs=runs, rows=rows, skipped=skipped, end=end)


@router.get("/critiques")
def show_critiques(visit: Approver, page: int = 1) -> Response:
    return visit.page("critiques.html", critiques=Paged.of(kept_critiques(visit.engine), page, 10))


@router.get("/stats")
def show_stats(visit: Approver, skill: str = "", since: str = "") -> Response:
    policy, chosen = visit.harness.policy, RunFilter(period=Period.between(since, None), skill_id=skill or None)
    stats = collect_stats(visit.harness.store, policy.folder, chosen)
    return visit.page("stats.html", stats=stats, skills=policy.skills)
