"""Labelling. No page here is given the evaluator's verdict, or a link that leads to it."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from msgspec import structs

from goppi.calibration.measuring import measurable_evaluators
from goppi.calibration.queue import QueuedAnswer, queue_sample, queued_answers, remove_answers, store_labels
from goppi.core.errors import UsageError
from goppi.core.names import new_id
from goppi.core.policy import Policy
from goppi.engine.hindsight import with_hindsight
from goppi.evaluators.calibrations import Label
from goppi.evaluators.scoring import criteria_of
from goppi.reports.divergence import steps_of
from goppi.runs.results import read_evaluation
from goppi.suites.reading import list_suites
from goppi.web.rendering import address
from goppi.web.visits import Approver, Visit, see

router = APIRouter()

_SUITES_OFFERED = 30
_LABELS: dict[str | None, Label | None] = {"pass": "pass", "fail": "fail", "none": None}


@router.get("/labels")
def show_queues(visit: Approver) -> Response:
    return _queues_page(visit)


@router.post("/labels")
def draw_sample(visit: Approver) -> Response:
    evaluator, count = visit.form.get("evaluator", ""), visit.form.get("count", "")
    try:
        if not count.isdecimal() or len(count) > 6 or int(count) < 1:
            raise UsageError("The number of answers must be a whole number above 0.")
        queue_sample(visit.engine, evaluator, int(count), visit.form.get("suite") or None, visit.form.get("draw"))
    except UsageError as error:
        return _queues_page(visit, 400, str(error))
    return see(address("labels", evaluator))


@router.get("/labels/{evaluator:path}")
def show_answer(visit: Approver, evaluator: str, at: Annotated[int | None, Query(ge=1)] = None) -> Response:
    """Without `at`, the first answer that has no label."""
    items = _queue(visit, evaluator)
    at = at or next((number for number, item in enumerate(items, 1) if item.label is None), len(items) + 1)
    criteria = _criteria(visit.harness.policy, items[at - 1]) if at <= len(items) else []
    work = _work(visit, items[at - 1]) if at <= len(items) else {}
    return visit.page(
        "label.html", evaluator=evaluator, criteria=criteria, items=items, at=min(at, len(items) + 1), **work
    )


@router.post("/labels/{evaluator:path}")
def label_answer(visit: Approver, evaluator: str) -> Response:
    ids, item_id, given = (
        [item.id for item in _queue(visit, evaluator)],
        visit.form.get("id", ""),
        visit.form.get("label"),
    )
    if remove := visit.form.get("remove"):
        is_one = remove == "answer"
        remove_answers(visit.harness.store, [item_id] if is_one else ids, only_unlabelled=not is_one)
        is_left = is_one and queued_answers(visit.harness.store, evaluator)
        return see(address("labels", evaluator) if is_left else "/labels")
    if item_id not in ids or given not in _LABELS:
        raise UsageError("Send the id of a queued answer, and the label 'pass' or 'fail'.")
    store_labels(visit.engine, {item_id: _LABELS[given]}, visit.name)
    items = _queue(visit, evaluator)
    at = next((number for number, item in enumerate(items, 1) if item.id == item_id), 1)
    if not (visit.form.get("reviews") or items[at - 1].is_disputed):
        at = next((number for number, item in enumerate(items[at:], at + 1) if item.label is None), len(items) + 1)
    return see(address("labels", evaluator, at=at))


def _work(visit: Visit, item: QueuedAnswer) -> dict[str, Any]:
    """What the agent did on the way to its answer, since a judge is shown that too."""
    records = with_hindsight(visit.engine.store, visit.engine.records(item.run_id))[: item.records[1]]
    steps = steps_of(records)
    evaluation = read_evaluation(visit.harness.store, item.run_id)
    answers = [each for each in (evaluation.answers if evaluation else []) if each.response == item.response]
    return {
        "calls": [step for step in steps if records[step.record].event == "pre_tool_use"] if records else None,
        "files": next((each.files for each in answers if each.records == item.records or len(answers) == 1), {}),
    }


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
    queues: dict[str, list[QueuedAnswer]] = {}
    for item in queued_answers(visit.harness.store):
        queues.setdefault(item.evaluator, []).append(item)
    evaluators, suites = measurable_evaluators(visit.engine), list_suites(visit.engine, _SUITES_OFFERED)
    return visit.page(
        "labels.html", status, queues=queues, draw=new_id(), evaluators=evaluators, suites=suites, problem=problem
    )
