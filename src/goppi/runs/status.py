"""How a run stands. Lists, pages, reports and exports all ask `outcome_of` and `status_label`."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from msgspec import Struct, structs

from goppi.core.decisions import Decision
from goppi.core.records import Record
from goppi.core.state import RunState
from goppi.core.verdicts import worst
from goppi.engine.claims import why_stopped
from goppi.runs.results import STATUSES, Answer, RunStatus, TrialResult

_ORDINARY = frozenset({"pre_tool_use", "pre_file_write", "post_tool_use", "pre_model_call", "on_cost_update"})


class RunOutcome(Struct, frozen=True):
    status: RunStatus
    reason: str = ""
    code: str | None = None
    ticket: str | None = None


UNANSWERED = "unanswered"
UNFINISHED = RunOutcome("unverified", "The run has not ended.", "unfinished")
CUT_OFF = RunOutcome("not_run", "It was cut off before it finished.", "interrupted")


def outcome_of(state: RunState, stored: TrialResult | None, now: datetime | None = None) -> RunOutcome:
    """`stored` is its eval.json. A run that a host or the user's own code drives has only its trace."""
    now = now or datetime.now(UTC)
    if stored and not (state.stop and state.stop.ticket and stored.ticket == state.stop.ticket):
        return _as_stored(stored, state, now)
    if state.stop:
        outcome = refused(structs.replace(state.stop, reason=why_stopped(state.stop, state, now)), state.stop)
        return outcome if state.open_tickets(now) else structs.replace(outcome, ticket=None)
    if tickets := state.open_tickets(now):
        return waiting(tickets[0].id)
    if expired := _left_unanswered(state, now):
        return RunOutcome("unverified", f"Ticket {expired} expired before anyone answered it.", UNANSWERED)
    for last in filter(None, (state.end, state.response)):
        if not last.went_ahead:
            return refused(last, last)
    if state.end and (status := next((each for each in STATUSES if each == state.end.status != "passed"), None)):
        return RunOutcome(status, state.end.reason or "")
    # A host's session may never report its end, so its latest answer stands for it.
    must_end = state.trial or (state.start and "workflow" in (state.start.detail or {}))
    if state.end is None and (state.response is None or must_end):
        return UNFINISHED
    outcome = outcome_of_checks([], state.unverified)
    has_passed = outcome.status == "completed" and state.end and state.end.status == "passed"
    return RunOutcome("passed") if has_passed else outcome


def _as_stored(stored: TrialResult, state: RunState, now: datetime) -> RunOutcome:
    ticket = state.tickets.get(stored.ticket or "")
    if stored.status == "pending" and ticket and ticket.status == "pending" and ticket.is_expired(now):
        reason = f"Ticket {ticket.id} expired before anyone answered it. Resuming the run asks again."
        return RunOutcome("pending", reason, UNANSWERED)
    return RunOutcome(stored.status, stored.reason, stored.code, stored.ticket)


def _left_unanswered(state: RunState, now: datetime) -> str | None:
    """The expired ticket on which the run was left. One that it went on or finished without does not count."""
    expired = [each.id for each in state.tickets.values() if each.status == "pending" and each.is_expired(now)]
    if held := [last.ticket for last in (state.end, state.response) if last and last.ticket in expired]:
        return held[0]
    if state.end:
        return expired[-1] if expired and state.end.status == "pending" else None
    return next((ticket.id for ticket in state.open_tickets()), None)


def status_label(state: RunState, stored: TrialResult | None, now: datetime | None = None) -> str:
    """The status, or a more telling word: `open`, `stopped`, `lifted`, `unanswered`, or one that its end gave."""
    outcome, said = outcome_of(state, stored, now), state.end.status if state.end else None
    if outcome.code in (UNFINISHED.code, UNANSWERED):
        return "open" if outcome.code == UNFINISHED.code else UNANSWERED
    if not stored and said and said not in (*STATUSES, "completed"):
        return said
    if outcome.status != "failed" or (said and state.trial):
        return outcome.status
    return "stopped" if state.stop else "lifted" if stored and state.is_lifted else "failed"


def bears_on_status(record: Record) -> bool:
    """Most records are calls that simply went ahead, and a fold that wants only a run's fate can skip those."""
    return record.event not in _ORDINARY or record.decision != "allow" or bool(record.ticket or record.votes)


def waiting(ticket: str) -> RunOutcome:
    return RunOutcome("pending", f"It waits for a person: goppi approvals show {ticket}", "waiting", ticket)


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


def outcome_of_checks(answers: Sequence[Answer], unverified: Mapping[str, str]) -> RunOutcome:
    """`completed` if nothing objects. A review is left to the person. `unverified` is as in `RunState`."""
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
        if failed:
            return RunOutcome("failed", reason, first.evaluator)
        return RunOutcome("unverified", reason, first.code or first.evaluator)
    if unverified:
        return RunOutcome("unverified", "\n".join(unverified.values()), "unverified")
    return RunOutcome("completed")
