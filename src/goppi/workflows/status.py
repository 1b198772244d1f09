"""Where a workflow run stands, read from its trace."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from goppi.core.decisions import HOLDING
from goppi.core.events import WorkflowStart
from goppi.core.records import Record
from goppi.core.verdicts import Verdict
from goppi.engine.engine import Engine
from goppi.engine.stop_report import StopReport, stop_report

HOOK_ID = "workflow"
"""What a workflow's own votes and verdicts are filed under."""

Status = Literal["passed", "failed", "unverified", "pending", "error", "running", "not_run"]

_EXIT_CODES: dict[str, int] = {"passed": 0, "failed": 1}


class StepStatus(Struct, kw_only=True):
    id: str
    status: Status = "not_run"
    attempts: int = 0
    """Over the whole run, resumes included."""
    reused: bool = False
    """The last resume did not redo it, because its inputs had not changed."""
    code: str | None = None
    reason: str | None = None
    ticket: str | None = None
    seconds: float = 0.0
    checks: list[Verdict] = []
    findings: list[dict[str, Any]] = []


class WorkflowStatus(Struct, kw_only=True):
    run_id: str
    workflow: str
    status: Status
    code: str | None
    reason: str | None
    ticket: str | None
    steps: list[StepStatus]
    total_cost: float | None
    stop_report: StopReport | None

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES.get(self.status, 3)


def is_workflow_run(engine: Engine, run_id: str) -> bool:
    start = engine.state(run_id).start if engine.store.has_run(run_id) else None
    return start is not None and start.workflow is not None


def latest_start(records: Sequence[Record]) -> tuple[int, WorkflowStart]:
    """Where the last `workflow run` or resume began. A host that runs a step starts the run again, without a name."""
    return [(index, record.workflow) for index, record in enumerate(records) if record.workflow][-1]


def workflow_status(engine: Engine, run_id: str) -> WorkflowStatus | None:
    """None for a run that is not a workflow's."""
    if not is_workflow_run(engine, run_id):
        return None
    records, state = engine.records(run_id), engine.state(run_id)
    start, begun = latest_start(records)
    steps = {step_id: StepStatus(id=step_id) for step_id in begun.steps}
    for index, record in enumerate(records):
        if record.event in ("pre_step", "post_step") and record.step_id in steps:
            _apply(steps[record.step_id], record, is_earlier=index < start)
    ends = [each for each in records[start:] if each.workflow_end]
    status: Any = "running"
    if ends and (outcome := (end := ends[-1]).workflow_end):
        status = end.status if end.went_ahead or end.status != "passed" else _refused_status(end)
        for step in steps.values():
            if step.id not in outcome.reached:  # Whatever it did before, it has not run on today's inputs.
                steps[step.id] = StepStatus(id=step.id, attempts=step.attempts)
            elif step.id == outcome.reached[-1] and end.status != "passed":
                step.status, step.reason = status, end.reason
                step.code, step.ticket = outcome.code, outcome.ticket
    halted = next((step for step in steps.values() if step.status not in ("passed", "not_run")), None)
    cause = halted or (ends[-1] if ends and status != "passed" else None)
    return WorkflowStatus(
        run_id=run_id,
        workflow=begun.id,
        status=status,
        code=cause.code if cause else None,
        reason=cause.reason if cause else None,
        ticket=cause.ticket if cause else None,
        steps=list(steps.values()),
        total_cost=state.spent.cost,
        stop_report=None if status == "passed" else stop_report(records, state, engine.clock()),
    )


def doubts_of(record: Record) -> str:
    """Why a hook in force could not check it."""
    return "\n".join(vote.reason for vote in record.unverified_votes)


def _refused_status(record: Record) -> Status:
    return "pending" if record.decision in HOLDING else "failed"


def _apply(step: StepStatus, record: Record, is_earlier: bool) -> None:
    if record.event == "pre_step" and record.went_ahead:
        step.status, step.attempts, step.reused = "running", step.attempts + 1, False
        step.code = step.reason = step.ticket = None
        return
    said: Any = record.status
    if record.went_ahead:
        step.status = "unverified" if doubts_of(record) else said or "passed"
    else:
        step.status = (
            said if said in ("unverified", "error") and record.decision == "block" else _refused_status(record)
        )
    has_passed = step.status == "passed"
    step.reused = is_earlier and has_passed
    step.code, step.reason, step.ticket = (None,) * 3 if has_passed else (record.code, record.reason, record.ticket)
    step.seconds = record.seconds or 0.0
    step.checks = [verdict for verdicts in record.facts.verdicts.values() for verdict in verdicts]
    step.findings = (record.detail or {}).get("findings", [])
