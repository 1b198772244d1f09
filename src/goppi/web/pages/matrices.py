"""A matrix: the table of `goppi report`, linked to its suites."""

from fastapi import APIRouter, Response

from goppi.web.rendering import address
from goppi.web.views import matrix_view
from goppi.web.visits import Approver, see

router = APIRouter()


@router.get("/matrices/{matrix_id}")
def show_matrix(visit: Approver, matrix_id: str) -> Response:
    return visit.page("matrix.html", resumer=visit.site.resumer, **matrix_view(visit.find_matrix(matrix_id)))


@router.post("/matrices/{matrix_id}/resume")
def resume_matrix(visit: Approver, matrix_id: str) -> Response:
    if visit.find_matrix(matrix_id).status != "running":
        visit.resume(matrix_id)
    return see(address("matrices", matrix_id))
