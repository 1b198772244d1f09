"""A random sample of trials that waits for people's labels. The command line and the web page share it."""

import csv
import io
import random
from collections.abc import Iterable, Mapping, Sequence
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
from goppi.evaluators.calibrations import FORMAT_VERSION, Label, append_entries, read_entries
from goppi.runs.results import Answer, Evaluation
from goppi.suites.reading import latest_evaluations, suite_ids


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


def _journal(store: Store) -> Journal:
    return store.journal("calibration", "labels")


def queued_answers(store: Store, evaluator_id: str | None = None) -> list[QueuedAnswer]:
    """Labelled or not, in the random order in which they were drawn."""
    latest = {item.id: item for item in read_entries(_journal(store), QueuedAnswer)}
    return [item for item in latest.values() if evaluator_id in (None, item.evaluator)]


def queue_sample(engine: Engine, evaluator_id: str, count: int, suite_id: str | None = None) -> list[QueuedAnswer]:
    """Draws up to `count` trials not queued before, from the suite or the latest one, whatever their verdicts."""
    require_measurable(engine, evaluator_id)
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
    items = [_item(engine, evaluator_id, suite_id, trial, answer) for trial, answer in drawn]
    append_entries(_journal(store), *items)
    return items


def store_labels(engine: Engine, labels: Mapping[str, Label], by: str | None = None) -> list[QueuedAnswer]:
    """Labels queued answers by their id, all or none. A later label replaces an earlier one."""
    items = {item.id: item for item in queued_answers(engine.store)}
    for item_id, label in labels.items():
        if item_id not in items:
            raise UsageError(f"No queued answer has the id '{item_id}'.")
        if label not in ("pass", "fail"):
            raise UsageError(f"A label is 'pass' or 'fail', not '{label}'.")
    changed = [
        structs.replace(items[item_id], label=label, labelled_by=by, labelled=engine.clock())
        for item_id, label in labels.items()
        if items[item_id].label != label
    ]
    if changed:
        append_entries(_journal(engine.store), *changed)
    return changed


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
    records = engine.records(trial.run_id or "")[: answer.records[1]]
    return QueuedAnswer(
        id=_item_id(evaluator_id, trial, answer),
        evaluator=evaluator_id,
        suite_id=suite_id,
        run_id=trial.run_id or "",
        case_id=trial.case_id,
        skill_id=trial.skill_id,
        input=next((record.prompt for record in reversed(records) if record.event == "on_user_prompt"), None),
        response=answer.response,
        verdict=_verdict(answer, evaluator_id),
    )
