"""What one attempt at a step came to."""

from msgspec import Struct

from goppi.core.decisions import DecisionName, Vote
from goppi.core.verdicts import Verdict, worst
from goppi.workflows.contracts import ContractFinding
from goppi.workflows.status import HOOK_ID, Status

_MOST_FINDINGS = 40


class Work(Struct):
    status: Status = "passed"
    code: str | None = None
    reason: str = ""
    response: str | None = None
    """An agent's answer."""
    ticket: str | None = None
    """What an agent waits for in mid-step."""
    verdicts: list[Verdict] = []
    findings: list[ContractFinding] = []

    def add_findings(self, findings: list[ContractFinding]) -> None:
        if findings:
            self.findings = findings = findings[:_MOST_FINDINGS]
            self.status, self.code, self.reason = "failed", findings[0].code, "\n".join(map(str, findings))

    def add_verdicts(self, verdicts: list[Verdict]) -> None:
        self.verdicts += verdicts
        objections = [each for each in verdicts if each.verdict != "pass" and (each.failed or not each.needs_review)]
        if objections:
            self.status = "unverified" if worst(objections) == "not_evaluated" else "failed"
            self.code = objections[0].code or ("unverified" if self.status == "unverified" else "check_failed")
            self.reason = "\n".join(f"{each.evaluator}: {each.reason}" for each in objections)

    def vote(self, on_failure: DecisionName) -> Vote:
        if self.status != "passed":
            is_open = self.status == "unverified" and on_failure == "block"
            return Vote(on_failure, self.reason, self.code, HOOK_ID, unverified=is_open)
        if reviewed := [f"{each.evaluator}: {each.reason}" for each in self.verdicts if each.needs_review]:
            return Vote("require_human_review", "\n".join(reviewed), "needs_review", HOOK_ID)
        return Vote("allow", "The step's contract holds.", None, HOOK_ID)
