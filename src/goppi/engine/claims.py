"""Where a held call stands with its ticket. An approval permits at most one execution."""

import os
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct, structs

from goppi.core.callers import Caller
from goppi.core.decisions import HOLDING, PROCEEDING, REFUSING, Vote
from goppi.core.events import HOLDABLE, Event
from goppi.core.records import Facts, Record
from goppi.core.state import RunState, TicketState, delivery_key
from goppi.engine.tally import winner

_WAITS = "\nIt waits for a person as ticket"
_MAY_GRANT = " A person can grant more:"


class Ruling(Struct):
    vote: Vote
    ticket: str | None = None
    opens: bool = False
    """The ticket is new."""
    claims: bool = False


def rule(
    votes: Sequence[Vote],
    event: Event,
    facts: Facts,
    state: RunState,
    caller: Caller,
    now: datetime,
    changes: Sequence[str],
) -> Ruling:
    """`changes` names what is no longer as it was when the call's ticket was opened."""
    vote = winner(votes)
    if vote.decision in REFUSING:
        return _refusal(vote, state, caller)
    ticket = state.ticket_for.get(facts.call_key or "") if event.event in HOLDABLE else None
    if ticket and changes:
        vote, ticket = _outdated(vote, ticket, changes), None
    if ticket and ticket.status == "approved" and not ticket.is_expired(now):
        return Ruling(_approved(votes, ticket), ticket.id, claims=True)
    if vote.decision not in HOLDING:
        return Ruling(vote)
    if ticket and ticket.status == "rejected" and ticket.answered:
        why = f": {ticket.answered.reason}" if ticket.answered.reason else "."
        reason = f"{ticket.answered.by} rejected this (ticket {ticket.id}){why} Do not ask again; find another way."
        return Ruling(Vote("block", reason, "rejected", vote.hook_id))
    if ticket and caller.executes_once and _was_let_through(ticket, event, facts, state):
        return Ruling(_approved(votes, ticket), ticket.id)
    if ticket and ticket.status == "pending" and not ticket.is_expired(now):
        return Ruling(_waiting(vote, ticket.id, event), ticket.id)
    if caller.replaying or (caller.asks_person and vote.decision == "require_approval" and not state.trial):
        return Ruling(vote)
    ticket_id = new_ticket_id()
    return Ruling(_waiting(_asked_again(vote, ticket, now), ticket_id, event), ticket_id, opens=True)


def cause_of(reason: str | None) -> str:
    """A reason without what it tells the agent of that run to do about its ticket."""
    return (reason or "").rsplit(_WAITS, 1)[0]


def why_stopped(stop: Record, state: RunState, now: datetime) -> str:
    """Its reason, with what has become of its request for more budget."""
    ticket, cause = state.tickets.get(stop.ticket or ""), (stop.reason or "").rsplit(_MAY_GRANT, 1)[0]
    if ticket and ticket.status == "rejected" and (answered := ticket.answered):
        return f"{cause} {answered.by} refused more budget{f': {answered.reason}' if answered.reason else '.'}"
    return cause if ticket and ticket.is_expired(now) else stop.reason or ""


def new_ticket_id() -> str:
    return f"t-{os.urandom(5).hex()}"


def _refusal(vote: Vote, state: RunState, caller: Caller) -> Ruling:
    if vote.decision != "stop_and_report" or not vote.override or state.trial or caller.replaying:
        return Ruling(vote)
    ticket_id = state.stop.ticket if state.stop else new_ticket_id()
    if ticket_id:
        vote = structs.replace(vote, reason=f"{vote.reason}{_MAY_GRANT} goppi approvals approve {ticket_id}")
    return Ruling(vote, ticket_id, opens=state.stop is None)


def _approved(votes: Sequence[Vote], ticket: TicketState) -> Vote:
    assert ticket.answered
    vote, answered = winner(votes, approved=True), ticket.answered
    what = "approved this" if answered.edited_arguments is None else "approved this with edited arguments"
    if ticket.asked and ticket.asked.tool_name == "ask_person":
        what = "answered"
    said = f"{answered.by} {what}{f': {answered.reason}' if answered.reason else '.'}"
    return structs.replace(vote, reason=said if vote.decision == "allow" else f"{said}\n{vote.reason}")


def _was_let_through(ticket: TicketState, event: Event, facts: Facts, state: RunState) -> bool:
    if event.event == "pre_tool_use" and ticket.status == "finished" and event.attempt is None:
        return False  # Its result is in, so this is no second delivery but a second call.
    delivery = state.deliveries.get(delivery_key(event, facts) or ())
    return delivery is not None and delivery.ticket == ticket.id and delivery.decision in PROCEEDING


def _outdated(vote: Vote, earlier: TicketState, changes: Sequence[str]) -> Vote:
    if vote.decision not in HOLDING:
        return vote
    named = ", ".join(changes[:5]) + (f" and {len(changes) - 5} more" if len(changes) > 5 else "")
    edit = ", with its edit," if earlier.answered and earlier.answered.edited_arguments is not None else ""
    reason = f"Ticket {earlier.id}{edit} no longer holds, because this has changed since it was opened: {named}."
    return structs.replace(vote, code="content_changed", reason=f"{reason} {vote.reason}")


def _asked_again(vote: Vote, earlier: TicketState | None, now: datetime) -> Vote:
    if earlier and earlier.status == "claimed":
        reason = f"This call was approved and started (ticket {earlier.id}), and whether it took effect is unknown."
        return structs.replace(vote, code="outcome_unknown", reason=f"{reason} {vote.reason}")
    if earlier and earlier.is_expired(now):
        return structs.replace(vote, reason=f"Ticket {earlier.id} expired. {vote.reason}")
    return vote


def _waiting(vote: Vote, ticket_id: str, event: Event) -> Vote:
    verb = "answer" if event.tool_name == "ask_person" else "approve"
    then = "give the same answer again" if event.event == "pre_response" else "repeat exactly this call"
    reason = (
        f"{vote.reason}{_WAITS} {ticket_id}; this is not an error. "
        f"Tell them to run `goppi approvals {verb} {ticket_id}`, and after that {then}."
    )
    return structs.replace(vote, reason=reason)
