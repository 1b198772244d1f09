import json

import pytest

from goppi.core.events import OWN_FIELDS, StepAttempt, WorkflowEnd, WorkflowStart, read_event
from goppi.core.records import decode_record
from goppi.workflows.running import run_workflow


def stored(event, detail):
    line = {"v": 1, "run_id": "r", "timestamp": "2026-01-01T00:00:00Z", "decision": "allow"}
    record = decode_record(json.dumps({**line, "event": event, "detail": detail}).encode())
    return {name: getattr(record, name) for name in OWN_FIELDS if getattr(record, name)}


@pytest.mark.parametrize(
    ("event", "detail", "fields"),
    [
        ("post_tool_use", {"outcome_unknown": True, "retries": ["x"]}, {"outcome_unknown": True}),
        ("pre_tool_use", {"reply": 3}, {"reply_id": 3}),
        (
            "on_run_start",
            {"workflow": "w", "steps": ["a"], "checks": ["c"], "runtime": None, "model": "m"},
            {"workflow": WorkflowStart("w", ["a"], ["c"], model="m")},
        ),
        ("on_run_end", {"reached": ["a"], "ticket": "t", "code": None}, {"workflow_end": WorkflowEnd(["a"], "t")}),
        (
            "pre_step",
            {"inputs_hash": "h", "number": 2, "run": "make", "findings": [{"code": "schema_drift"}]},
            {"step_attempt": StepAttempt("h", 2, command="make", breaks_contract=True)},
        ),
        ("on_run_start", {"workflow": "a caller's own word"}, {}),
    ],
)
def test_what_the_first_release_kept_in_detail_is_read_as_fields(event, detail, fields):
    assert stored(event, detail) == fields


def test_a_caller_may_have_fields_named_like_goppis_own():
    event = read_event({"event": "on_run_start", "run_id": "r", "workflow": "nightly", "outcome_unknown": True})
    assert (event.workflow, event.outcome_unknown) == (None, False)


def test_a_secret_in_a_steps_command_is_masked(project):
    project.write("workflows/w.yaml", "id: w\nsteps: [{id: only, run: DB_PASSWORD=hunter2hunter2 true}]")
    engine = project.load().engine
    lines = b"".join(engine.store.trace(run_workflow(engine, "w").run_id).lines())
    assert b'"command":"DB_PASSWORD=[masked] true"' in lines
    assert b"hunter2" not in lines
