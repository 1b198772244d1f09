"""result.md: what a run came to, and what was and was not verified."""

from collections.abc import Sequence

from msgspec import Struct

from goppi.core.policy import Policy
from goppi.core.records import Record
from goppi.core.state import RunState
from goppi.core.verdicts import Verdict
from goppi.engine.stop_report import StopReport, stop_report
from goppi.reports.wording import counted, dollars, duration, fenced, inline
from goppi.suites.results import Evaluation


class Check(Struct, kw_only=True):
    """A required check's last word."""

    required_by: str
    """A hook's id, or `expected`."""
    evaluator: str
    verdict: Verdict | None
    """None if it never ran."""

    @property
    def outcome(self) -> str:
        return self.verdict.verdict.replace("_", " ") if self.verdict else "never ran"

    def details(self) -> list[str]:
        """The reason, and a receipt's or a judge's evidence."""
        if self.verdict is None:
            return []
        evidence = self.verdict.evidence or {}
        shown = [
            f"{label}: {_shown(evidence[key])}" for key, label in _EVIDENCE.items() if evidence.get(key) is not None
        ]
        return [self.verdict.reason, *shown] if self.verdict.reason else shown


_EVIDENCE = {
    "command": "command",
    "exit_code": "exit code",
    "started_at": "started",
    "seconds": "seconds",
    "tests": "tests",
    "files": "files covered",
    "files_hash": "hash of the files",
    "definition_hash": "hash of the check",
    "score": "score",
    "models": "judge",
}


def required_checks(evaluation: Evaluation, records: Sequence[Record], state: RunState, policy: Policy) -> list[Check]:
    latest: dict[tuple[str, str], Verdict | None] = {
        (hook.id, name): None
        for hook in policy.hooks
        if hook.evaluators and hook.event != ["before_suite"]
        if hook.applies_to is None or any(skill in hook.applies_to for skill in state.skills)
        for name in hook.evaluators
    }
    for record in records:
        if record.event == "on_run_start" and "workflow" in (detail := record.detail or {}):
            latest = {("workflow", name): None for name in detail.get("checks", ())} | latest
        for hook_id, verdicts in record.facts.verdicts.items():
            latest |= {(hook_id, verdict.evaluator): verdict for verdict in verdicts}
    expected = [
        Check(
            required_by=f"expected, turn {turn}" if len(evaluation.answers) > 1 else "expected",
            evaluator=check.evaluator,
            verdict=check,
        )
        for turn, answer in enumerate(evaluation.answers, 1)
        for check in answer.checks
    ]
    return expected + [
        Check(required_by=hook_id, evaluator=name, verdict=each) for (hook_id, name), each in latest.items()
    ]


def stop_of(records: Sequence[Record], state: RunState) -> StopReport | None:
    return stop_report(records, state) if state.stop or state.tickets or state.blocks else None


def spending_line(evaluation: Evaluation) -> str:
    calls = f"{counted(evaluation.model_calls, 'model call')}, {counted(evaluation.tool_calls, 'tool call')}"
    hooks = f"{counted(evaluation.hook_blocks, 'block')}, {counted(evaluation.approvals, 'approval')}"
    return f"Cost {dollars(evaluation.cost)}; {duration(evaluation.seconds)}; {calls}; {hooks}."


def result_markdown(evaluation: Evaluation, records: Sequence[Record], state: RunState, policy: Policy) -> str:
    skill = f"Skill {inline(evaluation.skill_id)}. " if evaluation.skill_id else ""
    case = f"Case {inline(evaluation.case_id)}, trial {evaluation.trial}. " if evaluation.suite_id else ""
    parts = [f"# Run {inline(evaluation.run_id)}: {evaluation.status}", f"{skill}{case}{spending_line(evaluation)}"]
    if evaluation.reason:
        parts.append(fenced(evaluation.reason))
    checks = [
        f"- {inline(check.evaluator)} ({inline(check.required_by)}): **{check.outcome}**"
        + "".join(f"\n  - {inline(detail, 1000)}" for detail in check.details())
        for check in required_checks(evaluation, records, state, policy)
    ]
    parts += ["## Checks", "\n".join(checks) or "No check applies to this run, so nothing was verified."]
    if stop := stop_of(records, state):
        parts.append(f"## Stop report: {stop.condition.replace('_', ' ')}")
        for title, lines in stop.sections().items():
            parts += [f"### {title}", "\n".join(f"- {inline(line, 1000)}" for line in lines)]
    for turn, answer in enumerate(evaluation.answers, 1):
        parts += [f"## Answer {turn}" if len(evaluation.answers) > 1 else "## Answer", fenced(answer.response)]
    return "\n\n".join(parts) + "\n"


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{count} {name}" for name, count in value.items())
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
