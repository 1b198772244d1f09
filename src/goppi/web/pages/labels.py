"""Labelling. No page here is given the evaluator's verdict, or a link that leads to it."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from msgspec import structs

from goppi.calibration.measuring import measurable_evaluators
from goppi.calibration.queue import QueuedAnswer, queue_sample, queued_answers, store_labels
from goppi.core.errors import UsageError
from goppi.core.policy import Policy
from goppi.evaluators.scoring import criteria_of
from goppi.suites.reading import list_suites
from goppi.web.rendering import address
from goppi.web.visits import Approver, Visit, see

router = APIRouter()

_SUITES_OFFERED = 30


@router.get("/labels")
def show_queues(visit: Approver) -> Response:
    return _queues_page(visit)


@router.post("/labels")
def draw_sample(visit: Approver) -> Response:
    evaluator, count = visit.form.get("evaluator", ""), visit.form.get("count", "")
    try:
        if not count.isdecimal() or len(count) > 6 or int(count) < 1:
            raise UsageError("The number of answers must be a whole number above 0.")
        queue_sample(visit.engine, evaluator, int(count), visit.form.get("suite") or None)
    except UsageError as error:
        return _queues_page(visit, 400, str(error))
    return see(address("labels", evaluator))


@router.get("/labels/{evaluator:path}")
def show_answer(visit: Approver, evaluator: str, at: Annotated[int | None, Query(ge=1)] = None) -> Response:
    """Without `at`, the first answer that has no label."""
    items = _queue(visit, evaluator)
    at = at or next((number for number, item in enumerate(items, 1) if item.label is None), len(items) + 1)
    criteria = _criteria(visit.harness.policy, items[at - 1]) if at <= len(items) else []
    return visit.page("label.html", evaluator=evaluator, criteria=criteria, items=items, at=min(at, len(items) + 1))


@router.post("/labels/{evaluator:path}")
def label_answer(visit: Approver, evaluator: str) -> Response:
    ids, item_id = [item.id for item in _queue(visit, evaluator)], visit.form.get("id", "")
    if item_id not in ids or visit.form.get("label") not in ("pass", "fail"):
        raise UsageError("Send the id of a queued answer, and the label 'pass' or 'fail'.")
    store_labels(visit.engine, {item_id: "pass" if visit.form["label"] == "pass" else "fail"}, visit.name)
    return see(address("labels", evaluator, at=ids.index(item_id) + 2))


def _criteria(policy: Policy, item: QueuedAnswer) -> list[str]:
    """What the judge is asked. Agreement means little if the person is asked something else."""
    if (spec := policy.evaluators.get(item.evaluator)) is None:
        return []
    asked = [criterion.text for criterion in criteria_of(spec, policy.skills.get(item.skill_id or ""))]
    return [spec.description, *asked] if spec.description else asked


def _queue(visit: Visit, evaluator: str) -> list[QueuedAnswer]:
    if not (items := queued_answers(visit.harness.store, evaluator)):
        raise HTTPException(404, f"No answer is queued for '{evaluator}'. Draw a sample first.")
    return [structs.replace(item, verdict=None) for item in items]


def _queues_page(visit: Visit, status: int = 200, problem: str | None = None) -> Response:
    labels: dict[str, list[str | None]] = {}
    for item in queued_answers(visit.harness.store):
        labels.setdefault(item.evaluator, []).append(item.label)
    evaluators, suites = measurable_evaluators(visit.engine), list_suites(visit.engine, _SUITES_OFFERED)
    return visit.page("labels.html", status, queues=labels, evaluators=evaluators, suites=suites, problem=problem)
