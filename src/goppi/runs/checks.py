"""The checks that a run had to pass, and what became of each."""

from collections.abc import Sequence

from msgspec import Struct

from goppi.core.policy import Policy
from goppi.core.records import Record
from goppi.core.state import RunState
from goppi.core.verdicts import Verdict
from goppi.suites.results import Evaluation


class RequiredCheck(Struct, kw_only=True):
    required_by: str
    """A hook's id, or `expected`."""
    evaluator: str
    verdict: Verdict | None
    """Its last word. None if it never ran."""

    @property
    def outcome(self) -> str:
        if self.verdict is None:
            return "never ran"
        return "left to a person" if self.verdict.needs_review else self.verdict.verdict.replace("_", " ")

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


def required_checks(
    evaluation: Evaluation, records: Sequence[Record], state: RunState, policy: Policy
) -> list[RequiredCheck]:
    latest: dict[tuple[str, str], Verdict | None] = {
        (hook.id, name): None
        for hook in policy.hooks
        if hook.evaluators and hook.event != ["before_suite"]
        if hook.applies_to_any(state.skills)
        for name in hook.evaluators
    }
    for record in records:
        if record.event == "on_run_start" and "workflow" in (detail := record.detail or {}):
            latest = {("workflow", name): None for name in detail.get("checks", ())} | latest
        for hook_id, verdicts in record.facts.verdicts.items():
            latest |= {(hook_id, verdict.evaluator): verdict for verdict in verdicts}
    expected = [
        RequiredCheck(
            required_by=f"expected, turn {turn}" if len(evaluation.answers) > 1 else "expected",
            evaluator=check.evaluator,
            verdict=check,
        )
        for turn, answer in enumerate(evaluation.answers, 1)
        for check in answer.checks
    ]
    return expected + [
        RequiredCheck(required_by=hook_id, evaluator=name, verdict=each) for (hook_id, name), each in latest.items()
    ]


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{count} {name}" for name, count in value.items())
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
