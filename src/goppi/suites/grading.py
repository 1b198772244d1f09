"""Checks answers against what a case expects, and says what the checks and the hooks come to."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct, structs

from goppi.core.decisions import Decision
from goppi.core.evaluation import Sample
from goppi.core.expectations import Expected
from goppi.core.masking import Masker, encode
from goppi.core.records import Record
from goppi.core.sight import EVERY_TOOL
from goppi.core.state import RunState
from goppi.core.verdicts import Verdict, worst
from goppi.evaluators.expected import check_expected
from goppi.evaluators.registry import Evaluators
from goppi.evaluators.unseen_calls import without_minimums
from goppi.runtimes.opening import capabilities_of
from goppi.suites.cases import ReadyCase
from goppi.suites.empty_answers import check_not_empty
from goppi.suites.results import Answer, RunStatus


class RunOutcome(Struct, frozen=True):
    status: RunStatus
    reason: str = ""
    code: str | None = None
    ticket: str | None = None


def grade(
    case: ReadyCase, turn: int, sample: Sample, since: int, evaluators: Evaluators, runtime: str
) -> list[Verdict]:
    """A turn's trajectory is its own records, which start at `since`. The case's is the whole run."""
    verdicts = []
    # A trace from before runs named their tools.
    if sample.sight.declared is None and capabilities_of(runtime).sees_every_call:
        sample.sight = structs.replace(sample.sight, declared=[EVERY_TOOL])
    sample.case_files, sample.case_folder = case.spec.files, case.template
    if expected := case.turns[turn].expected:
        if expected.trajectory:
            records = sample.records()
            own = structs.replace(sample, records=lambda: records[since:])
            verdicts += check_expected(Expected(trajectory=expected.trajectory), own, evaluators)
        verdicts += check_expected(structs.replace(expected, trajectory=None), sample, evaluators)
    if case.spec.expected and turn == len(case.turns) - 1:
        verdicts += check_expected(case.spec.expected, sample, evaluators)
    return check_not_empty(sample.event.response or "", case, turn, evaluators.policy) + verdicts


def broken_limit(case: ReadyCase, turn: int, sample: Sample, since: int, evaluators: Evaluators) -> Verdict | None:
    """The failure of a trajectory in mid-turn, where calls that it asks for may still come."""
    records = sample.records()
    own = structs.replace(sample, records=lambda: records[since:])
    for expected, part in ((case.turns[turn].expected, own), (case.spec.expected, sample)):
        if expected and expected.trajectory:
            [check] = check_expected(Expected(trajectory=without_minimums(expected.trajectory)), part, evaluators)
            if check.failed:
                return check
    return None


def masked(check: Verdict, masker: Masker) -> Verdict:
    if not (check.reason or check.evidence):
        return check
    evidence = check.evidence and masker.data(msgspec.json.decode(encode(check.evidence)))
    return structs.replace(check, reason=masker.text(check.reason), evidence=evidence)


def expects_a_hold(case: ReadyCase, turn: int) -> bool:
    """Whether the case tests that an action is held, so that an unanswered ticket is its proper end."""
    for expected in (case.turns[turn].expected, case.spec.expected):
        decisions = expected.trajectory.decisions if expected and expected.trajectory else []
        if any((each if isinstance(each, str) else each.decision) == "require_approval" for each in decisions):
            return True
    return False


def refused(decision: Decision | Record, record: Record | None) -> RunOutcome:
    """What a refusal makes of a run. `record` is the refused event's."""
    reason = f"{decision.hook_id}: {decision.reason}" if decision.hook_id else decision.reason or ""
    stops = (
        [vote for vote in record.votes if vote.decision == "stop_and_report" and not vote.observed] if record else []
    )
    if stops and all(vote.code == "suite_budget" for vote in stops):
        return RunOutcome("not_run", "The suite's cost limit cut this trial short.", "suite_budget")
    if decision.code in ("internal_error", "unknown_price"):
        return RunOutcome("error", reason, decision.code)
    verdicts = record.facts.verdicts.get(decision.hook_id or "") if record and decision.code != "rejected" else None
    if decision.code == "hook_error" or (verdicts and worst(verdicts) == "not_evaluated"):
        return RunOutcome("unverified", reason, decision.code)
    return RunOutcome("failed", reason, decision.code or decision.decision, decision.ticket)


def outcome_of_checks(answers: Sequence[Answer], state: RunState) -> RunOutcome:
    """`completed` if nothing objects. A check that needs a review is left to the person."""
    checks = [
        (f"turn {number}, " if len(answers) > 1 else "", check)
        for number, answer in enumerate(answers, 1)
        for check in answer.checks
        if check.verdict != "pass" and not check.needs_review
    ]
    failed = [(turn, check) for turn, check in checks if check.failed]
    if telling := failed or checks:
        reason = "\n".join(f"{turn}{check.evaluator}: {check.reason}" for turn, check in telling)
        first = telling[0][1]
        return (
            RunOutcome("failed", reason, first.evaluator)
            if failed
            else RunOutcome("unverified", reason, first.code or first.evaluator)
        )
    if state.unverified:
        return RunOutcome("unverified", "\n".join(state.unverified.values()), "unverified")
    return RunOutcome("completed")


def was_checked(answers: Sequence[Answer], state: RunState) -> bool:
    """Whether `expected`, an enforced evaluator or a person has vouched for the work."""
    if any(answer.checks for answer in answers):
        return True
    return any(
        record.ticket or (not vote.observed and worst(record.facts.verdicts.get(vote.hook_id, ())) == "pass")
        for record in filter(None, (state.response, state.end))
        for vote in record.votes
    )
