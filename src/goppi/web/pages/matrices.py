"""A matrix: the table of `goppi report`, linked to its suites."""

from fastapi import APIRouter, Response

from goppi.reports.matrix_table import matrix_notices, matrix_problems, matrix_sentences, matrix_table
from goppi.web.rendering import address
from goppi.web.visits import Approver, see

router = APIRouter()

_FIRST = ("Suite", "Passed", "No result", "Rate", "95% interval", "Lift", "Difference")
"""These stay in view when the table is wider than the screen."""


@router.get("/matrices/{matrix_id}")
def show_matrix(visit: Approver, matrix_id: str) -> Response:
    matrix = visit.find_matrix(matrix_id)
    header, rows = matrix_table(matrix)
    return visit.page(
        "matrix.html",
        matrix=matrix,
        header=sorted(header, key=lambda title: title not in _FIRST),
        rows=[dict(zip(header, row, strict=True)) for row in rows],
        sentences=matrix_sentences(matrix),
        notices=matrix_notices(matrix),
        problems=matrix_problems(matrix),
        resumer=visit.site.resumer,
    )


@router.post("/matrices/{matrix_id}/resume")
def resume_matrix(visit: Approver, matrix_id: str) -> Response:
    if visit.find_matrix(matrix_id).status != "running":
        visit.resume(matrix_id)
    return see(address("matrices", matrix_id))
