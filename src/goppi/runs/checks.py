"""What the hooks did in a run, and what became of each check that it had to pass."""

from collections.abc import Iterable

from msgspec import Struct

from goppi.core.policy import Policy
from goppi.core.records import Record
from goppi.core.state import RunState
from goppi.core.verdicts import Verdict
from goppi.runs.results import Evaluation


class RequiredCheck(Struct):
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


class HookDigest:
    """One pass over a trace, which may be too long to hold."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.interventions: dict[str, dict[str, int]] = {}
        self.judge_errors = 0
        self.unstubbed: dict[str, None] = {}
        """The refusals that a missing stub caused. They are often why a trial failed, and not the agent's fault."""
        self._workflow_checks: list[str] = []
        self._verdicts: dict[tuple[str, str], Verdict] = {}
        for record in records:
            if record.workflow:
                self._workflow_checks[:0] = record.workflow.checks
            for hook_id, verdicts in record.facts.verdicts.items():
                self._verdicts |= {(hook_id, verdict.evaluator): verdict for verdict in verdicts}
                self.judge_errors += sum(verdict.code == "judge_error" for verdict in verdicts)
            if record.code == "live_side_effect":
                self.unstubbed[record.reason or ""] = None
            if record.votes:
                self._count_votes(record)

    def _count_votes(self, record: Record) -> None:
        # A write's votes are in its tool call's record too, and a held event is decided again after the answer.
        is_echo = record.event == "pre_file_write" and record.tool_name
        is_answered = record.code == "rejected" or (record.ticket and record.went_ahead)
        for vote in () if is_echo or is_answered else record.votes:
            if vote.decision != "allow" and vote.code != "stubbed":
                counts = self.interventions.setdefault(vote.hook_id, {})
                decision = f"observed {vote.decision}" if vote.observed else vote.decision
                counts[decision] = counts.get(decision, 0) + 1

    def required_checks(self, evaluation: Evaluation, state: RunState, policy: Policy) -> list[RequiredCheck]:
        checking = (hook for hook in policy.hooks if hook.evaluators and hook.event != ["before_suite"])
        hooks = [hook for hook in checking if hook.applies_to_any(state.skills)]
        required = [("workflow", name) for name in self._workflow_checks]
        required += [(hook.id, name) for hook in hooks for name in hook.evaluators or ()]
        expected = [
            RequiredCheck(f"expected, turn {turn}" if len(evaluation.answers) > 1 else "expected", each.evaluator, each)
            for turn, answer in enumerate(evaluation.answers, 1)
            for each in answer.checks
        ]
        return expected + [
            RequiredCheck(*key, self._verdicts.get(key)) for key in dict.fromkeys([*required, *self._verdicts])
        ]


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{count} {name}" for name, count in value.items())
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
