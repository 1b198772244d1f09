"""The list of sessions, as `goppi report --since` has it, and accepting changes to protected files and tests."""

from fastapi import APIRouter, Response

from goppi.core.errors import Refused
from goppi.engine.notifications import failed_notices
from goppi.runs.periods import Period
from goppi.runs.sessions import list_sessions
from goppi.web.concerns import protected_files, tests_digest
from goppi.web.rendering import Paged, address
from goppi.web.visits import Approver, see

router = APIRouter()

_SESSIONS_ON_A_PAGE = 50


@router.get("/sessions")
def show_sessions(visit: Approver, since: str = "7d", page: int = 1) -> Response:
    store, period = visit.harness.store, Period.between(None if since == "all" else since, None)
    listed = list_sessions(store, visit.harness.policy.folder, period)
    return visit.page(
        "sessions.html",
        since=since,
        listed=listed,
        sessions=Paged.of(listed.sessions, page, _SESSIONS_ON_A_PAGE),
        unnoticed={each.run_id for each in failed_notices(store) if period.holds(each.at.timestamp())},
    )


@router.post("/accept")
def accept(visit: Approver) -> Response:
    run_id, reason = visit.form.get("run_id", ""), visit.form.get("reason", "").strip()
    waiting = protected_files(visit.engine, run_id) if visit.harness.store.has_run(run_id) else []
    if not (paths := [each.path for each in waiting if each.digest == visit.form.get("change")]):
        raise Refused("That file has been changed again, restored or accepted since you saw it. Look at the run again.")
    visit.harness.approvals.accept(run_id, paths, by=visit.name, reason=reason or None)
    return see(address("runs", run_id))


@router.post("/accept-tests")
def accept_tests(visit: Approver) -> Response:
    run_id = visit.form.get("run_id", "")
    digest = visit.harness.store.has_run(run_id) and tests_digest(visit.engine, run_id)
    if not digest or digest != visit.form.get("change"):
        raise Refused(
            "The tests have been changed again, restored or accepted since you looked. Look at the run again."
        )
    visit.harness.approvals.accept(run_id, by=visit.name)
    return see(address("runs", run_id))
