"""Suites: the trend, one suite, and two compared."""

from fastapi import APIRouter, Response

from goppi.suites.columns import matrix_ids
from goppi.suites.reading import compare, suite_ids
from goppi.web.rendering import Paged, address
from goppi.web.views import comparable_pair, lift_of, suite_view
from goppi.web.visits import Approver, see

router = APIRouter()

_SUITES_ON_A_PAGE = 30
_TRIALS_ON_A_PAGE = 1500
_CHANGES_ON_A_PAGE = 100


@router.get("/suites")
def show_suites(visit: Approver, page: int = 1) -> Response:
    ids = Paged.of(suite_ids(visit.harness.store), page, _SUITES_ON_A_PAGE)
    suites = visit.latest_suites(ids.offset + ids.size)[ids.offset :]
    pair, matrices = comparable_pair(suites) or (None, None), matrix_ids(visit.harness.store)
    return visit.page("suites.html", ids=ids, suites=suites, pair=pair, matrices=matrices)


@router.get("/suites/{suite_id}")
def show_suite(visit: Approver, suite_id: str, page: int = 1) -> Response:
    report = visit.find_suite(suite_id)
    view = suite_view(report, page, _TRIALS_ON_A_PAGE) | {
        "lift": lift_of(visit.engine, report, visit.site.reports.load)
    }
    return visit.page("suite.html", resumer=visit.site.resumer, matrices=matrix_ids(visit.harness.store), **view)


@router.post("/suites/{suite_id}/resume")
def resume_suite(visit: Approver, suite_id: str) -> Response:
    report = visit.find_suite(suite_id)
    if not report.is_running:
        visit.resume(report.suite_id)
    return see(address("suites", report.suite_id))


@router.get("/compare/suites")
def compare_suites(visit: Approver, a: str, b: str, page: int = 1) -> Response:
    before, after = visit.find_suite(a), visit.find_suite(b)
    comparison = compare(before, after)
    changed = Paged.of(comparison.changed_cases, page, _CHANGES_ON_A_PAGE)
    about = {case.case_id: case.about for case in after.cases}
    return visit.page("compare_suites.html", a=before, b=after, comparison=comparison, changed=changed, about=about)
