"""A random sample of trials that waits for people's labels. The command line and the web page share it."""

import csv
import io
import random
from collections.abc import Container, Iterable, Mapping, Sequence
from datetime import datetime

from msgspec import Struct, structs

from goppi.calibration.labels import LabelledAnswer
from goppi.calibration.measuring import require_measurable
from goppi.core.errors import UsageError
from goppi.core.spec import fingerprint
from goppi.core.storage import Journal, Store
from goppi.core.text import spreadsheet_cell
from goppi.core.verdicts import Verdict
from goppi.engine.engine import Engine
from goppi.engine.hindsight import with_hindsight
from goppi.evaluators.calibrations import FORMAT_VERSION, Label, append_entries, read_entries
from goppi.runs.results import Answer, Evaluation
from goppi.suites.reading import latest_evaluations, suite_ids

_LOCK = "labels"


class QueuedAnswer(Struct, kw_only=True):
    """Its text is masked."""

    version: int = FORMAT_VERSION
    id: str
    evaluator: str
    suite_id: str
    run_id: str
    case_id: str
    skill_id: str | None
    input: str | None
    response: str
    verdict: Verdict | None
    """What the evaluator said in the trial. Keep it from whoever labels, or they will lean towards it."""
    label: Label | None = None
    labelled_by: str | None = None
    labelled: datetime | None = None
    other_labels: dict[str, Label] = {}
    """By person, those given after the first. They are kept and shown, and the first one counts."""
    records: tuple[int, int | None] = (0, None)
    """The part of its trace that belongs to the answer's turn."""
    draw: str | None = None
    is_removed: bool = False

    @property
    def labels(self) -> dict[str, Label]:
        """By person, the one that counts first."""
        return ({self.labelled_by or "": self.label} if self.label else {}) | self.other_labels

    @property
    def is_disputed(self) -> bool:
        return len(set(self.labels.values())) > 1


def _journal(store: Store) -> Journal:
    return store.journal("calibration", "labels")


def queued_answers(store: Store, evaluator_id: str | None = None) -> list[QueuedAnswer]:
    """Labelled or not, in the random order in which they were drawn."""
    latest = {item.id: item for item in read_entries(_journal(store), QueuedAnswer)}
    return [item for item in latest.values() if evaluator_id in (None, item.evaluator) and not item.is_removed]


def queue_sample(
    engine: Engine, evaluator_id: str, count: int, suite_id: str | None = None, draw: str | None = None
) -> list[QueuedAnswer]:
    """Draws up to `count` trials not queued before, from the suite or the latest one, whatever their verdicts.

    `draw` names the request, so that one which arrives twice draws once.
    """
    require_measurable(engine, evaluator_id)
    with engine.store.exclusive(_LOCK):
        if drawn := [item for item in queued_answers(engine.store, evaluator_id) if draw and item.draw == draw]:
            return drawn
        items = [structs.replace(item, draw=draw) for item in _drawn(engine, evaluator_id, count, suite_id)]
        append_entries(_journal(engine.store), *items)
    return items


def remove_answers(store: Store, ids: Container[str], *, only_unlabelled: bool = False) -> None:
    with store.exclusive(_LOCK):
        items = [item for item in queued_answers(store) if item.id in ids and not (only_unlabelled and item.label)]
        if items:
            append_entries(_journal(store), *(structs.replace(item, is_removed=True) for item in items))


def _drawn(engine: Engine, evaluator_id: str, count: int, suite_id: str | None) -> list[QueuedAnswer]:
    store = engine.store
    suite_id = suite_id or next(iter(suite_ids(store)), None)
    if suite_id is None:
        raise UsageError("There is no suite to draw from. Make one with `goppi run`.")
    answered = [(trial, answer) for trial in latest_evaluations(engine, suite_id) for answer in trial.answers]
    # The evaluator's errors matter on the answers that reach it. One that has not run yet may meet any.
    reached = [(trial, answer) for trial, answer in answered if _verdict(answer, evaluator_id)] or answered
    taken = {item.id for item in queued_answers(store, evaluator_id)}
    left = [pair for pair in reached if _item_id(evaluator_id, *pair) not in taken]
    if not left:
        raise UsageError(f"Suite {suite_id} has no answer left to queue. Name another with --suite.")
    drawn = random.sample(left, min(count, len(left)))
    return [_item(engine, evaluator_id, suite_id, trial, answer) for trial, answer in drawn]


def store_labels(engine: Engine, labels: Mapping[str, Label | None], by: str | None = None) -> list[QueuedAnswer]:
    """Labels queued answers by their id, all or none. A person changes only their own label, and None withdraws it.

    Without `by` they come from the sheet that a calibration is made with, so they are the ones that count.
    """
    with engine.store.exclusive(_LOCK):
        items = {item.id: item for item in queued_answers(engine.store)}
        for item_id, label in labels.items():
            if item_id not in items:
                raise UsageError(f"No queued answer has the id '{item_id}'.")
            if label not in ("pass", "fail", None):
                raise UsageError(f"A label is 'pass' or 'fail', not '{label}'.")
        changed = [
            _labelled(items[item_id], label, by or "", engine.clock())
            for item_id, label in labels.items()
            if label != (items[item_id].labels.get(by) if by else items[item_id].label)
        ]
        if changed:
            append_entries(_journal(engine.store), *changed)
    return changed


def _labelled(item: QueuedAnswer, label: Label | None, by: str, now: datetime) -> QueuedAnswer:
    given = {**item.labels, by: label} if by else {by: label, **item.labels} | {by: label}
    kept = {person: each for person, each in given.items() if each}
    first = next(iter(kept), "")
    return structs.replace(
        item, label=kept.pop(first, None), labelled_by=first or None, labelled=now, other_labels=kept
    )


def with_queue(
    engine: Engine, evaluator_id: str, examples: Sequence[LabelledAnswer] | None
) -> tuple[list[LabelledAnswer], dict[str, Verdict]]:
    """The examples to calibrate on, and the verdicts that this version of the evaluator gave them in their trials.

    Without `examples`, those of the queue. An example with a queued answer's id labels that answer, and takes its
    text from the queue: a spreadsheet may have cut or changed it.
    """
    require_measurable(engine, evaluator_id)
    items = {item.id: item for item in queued_answers(engine.store, evaluator_id)}
    if examples is None:
        if not any(item.label for item in items.values()):
            raise UsageError(
                f"Nothing is labelled for '{evaluator_id}'. Give --labels FILE, or queue trials with --sample 50."
            )
        examples = [
            LabelledAnswer(id=item.id, response="", passed=item.label and item.label == "pass")
            for item in items.values()
        ]
    else:
        given = [each for each in examples if each.id in items and each.passed is not None]
        store_labels(engine, {each.id or "": "pass" if each.passed else "fail" for each in given})
    merged = [
        structs.replace(each, response=item.response, input=item.input, run_id=item.run_id, skill_id=item.skill_id)
        if (item := items.get(each.id or ""))
        else each
        for each in examples
    ]
    version = engine.evaluators.version(evaluator_id)
    verdicts = {item.id: item.verdict for item in items.values() if item.verdict}
    return merged, {
        item_id: structs.replace(verdict, usage=None, cost=None)
        for item_id, verdict in verdicts.items()
        if verdict.verdict != "not_evaluated" and (verdict.evidence or {}).get("version") == version
    }


def as_csv(items: Iterable[QueuedAnswer]) -> bytes:
    """A sheet to fill in. The byte-order mark makes Excel read it as UTF-8."""
    sheet = io.StringIO()
    writer = csv.writer(sheet)
    writer.writerow(["id", "input", "response", "label"])
    writer.writerows(
        [item.id, spreadsheet_cell(item.input or ""), spreadsheet_cell(item.response), item.label or ""]
        for item in items
    )
    return sheet.getvalue().encode("utf-8-sig")


def _verdict(answer: Answer, evaluator_id: str) -> Verdict | None:
    return next((check for check in answer.checks if check.evaluator == evaluator_id), None)


def _item_id(evaluator_id: str, trial: Evaluation, answer: Answer) -> str:
    # It starts with a letter so that a spreadsheet does not take it for a number.
    return f"q{fingerprint([evaluator_id, trial.run_id, answer.records])[:11]}"


def _item(engine: Engine, evaluator_id: str, suite_id: str, trial: Evaluation, answer: Answer) -> QueuedAnswer:
    records = with_hindsight(engine.store, engine.records(trial.run_id or ""))[: answer.records[1]]
    return QueuedAnswer(
        id=_item_id(evaluator_id, trial, answer),
        evaluator=evaluator_id,
        suite_id=suite_id,
        run_id=trial.run_id or "",
        case_id=trial.case_id,
        skill_id=trial.skill_id,
        input=next((record.prompt for record in reversed(records) if record.event == "on_user_prompt"), None),
        response=answer.response,
        records=answer.records,
        verdict=_verdict(answer, evaluator_id),
    )
