"""The figures of `goppi stats`, and the API's description."""

from fastapi import APIRouter, Response

from goppi.runs.index import RunFilter
from goppi.runs.periods import Period
from goppi.runs.stats import collect_stats
from goppi.web.visits import Anyone, Approver, json_response

router = APIRouter()


@router.get("/stats")
def show_stats(visit: Approver, skill: str = "", since: str = "") -> Response:
    policy, chosen = visit.harness.policy, RunFilter(period=Period.between(since, None), skill_id=skill or None)
    stats = collect_stats(visit.harness.store, policy.folder, chosen)
    return visit.page("stats.html", stats=stats, skills=policy.skills)


@router.get("/openapi.json")
def openapi(visit: Anyone) -> Response:
    return json_response(visit.request.app.state.describe())


@router.get("/docs")
def show_api(visit: Approver) -> Response:
    return visit.page(
        "api.html", api=visit.request.app.state.describe(), origin=str(visit.request.base_url).rstrip("/")
    )
