"""The part of a decision that holds the run's lock: vote, claim, append."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from goppi.core.callers import Caller
from goppi.core.decisions import HOLDING, PROCEEDING, Vote
from goppi.core.events import ACTIONS, Event
from goppi.core.masking import Masker
from goppi.core.matching import applies_in_turn
from goppi.core.patterns import is_within
from goppi.core.policy import Policy
from goppi.core.records import TRACE_VERSION, Record, TrialTerms
from goppi.core.state import RunState, delivery_key
from goppi.core.tickets import MAY_HAVE_RUN, TICKET_VERSION, StoredTicket, Ticket
from goppi.engine.approved_content import ApprovedContent
from goppi.engine.bindings import Binding
from goppi.engine.claims import Ruling, cause_of, rule, why_stopped
from goppi.engine.facts import EventFacts, is_waived
from goppi.engine.hook_index import HookIndex
from goppi.engine.packets import build_packet, evidence_path, expiry
from goppi.engine.run_log import RunLog
from goppi.engine.tally import cast, winner
from goppi.engine.ticket_box import TicketBox
from goppi.engine.trials import scripted_answer, side_effect_vote, stays_in_workdir, trial_vote
from goppi.files.versions import KeptCall


class GatheredEvent(Struct):
    """An event with everything that was gathered for it."""

    found: EventFacts
    caller: Caller
    masker: Masker
    terms: TrialTerms | None
    edit: dict[str, Any] | None
    """An approver's arguments, which `found` already has in place of the caller's."""
    writes: list[EventFacts] = []
    gathered: set[tuple[str | None, Binding]] = set()
    votes: Sequence[Vote] = ()
    is_stopped: bool = False
    """Nothing was gathered, because the run was stopped."""
    snapshot_call: KeptCall | None = None


class CommitResult(Struct):
    records: list[Record]
    """As they are stored. The event's own is the last."""
    ruling: Ruling
    packet: Ticket | None = None
    is_stored: bool = True


class _Outdated(Exception):
    """The run has changed since the gathering, in a way that calls for another."""


class Committer:
    def __init__(self, policy: Policy, index: HookIndex, tickets: TicketBox, content: ApprovedContent) -> None:
        self._policy, self._index, self._tickets, self._content = policy, index, tickets, content
        self._hooks = {hook.id: hook for hook in policy.hooks}
        self._budgets = [(hook, hook.limits.given()) for hook in policy.hooks if hook.limits]

    def commit(self, gathered: GatheredEvent, log: RunLog, state: RunState, now: datetime) -> CommitResult | None:
        """None if the event has to be gathered again."""
        event, facts = gathered.found.event, gathered.found.facts
        earlier = state.deliveries.get(delivery_key(event, facts) or ())
        is_retry = event.attempt is not None and event.event == "post_tool_use" and event.status == "error"
        facts.repeat = is_retry or (earlier is not None and earlier.counted) or state.proxied.has(event, facts)
        try:
            records, votes, ruling = self._judge(gathered, state, now)
        except _Outdated:
            return None
        record = _record(gathered.found, ruling.vote, votes, now)
        record.ticket = ruling.ticket
        if event.event == "on_run_end":
            record.total_cost = state.spent.cost
            record.status = _status_after(record)
        records.append(record)
        is_same_call = (facts.repeat or gathered.caller.executes_once) and event.attempt is None
        if earlier and is_same_call and (earlier.decision, earlier.ticket) == (record.decision, record.ticket):
            return CommitResult([gathered.masker.record(record)[0]], ruling, is_stored=False)
        if state.start is None:
            records[0].root, records[0].trial = state.root, gathered.terms
        limits = {hook.id: given for hook, given in self._budgets if applies_in_turn(hook.applies_to, event, state)}
        if limits != state.limits:
            record.limits = limits
        packet = self._open_ticket(gathered, record, state) if ruling.opens else None
        return CommitResult(log.append(records, gathered.masker), ruling, packet)

    def preview(self, gathered: GatheredEvent, state: RunState, now: datetime) -> Record:
        _, votes = self._vote(gathered, state, now)
        return gathered.masker.record(_record(gathered.found, winner(votes), votes, now))[0]

    def _judge(
        self, gathered: GatheredEvent, state: RunState, now: datetime
    ) -> tuple[list[Record], list[Vote], Ruling]:
        event, facts = gathered.found.event, gathered.found.facts
        if stop := state.stop_refusing(event, gathered.caller.lets_report):
            reason = f"{'The run' if state.stop else 'This subagent'} is stopped. {why_stopped(stop, state, now)}"
            return [], [], Ruling(Vote("stop_and_report", reason, stop.code, stop.hook_id or ""), stop.ticket)
        ticket = state.ticket_for.get(facts.call_key or "")
        changes = self._content.changes(gathered.found, gathered.caller, state, now)
        if changes and gathered.edit is not None:
            raise _Outdated  # The edit goes with its approval.
        is_edited = ticket and ticket.status == "approved" and ticket.call_key != facts.call_key and not changes
        if gathered.is_stopped or (ticket and is_edited and event.event in ACTIONS and not ticket.is_expired(now)):
            raise _Outdated
        records, votes = self._vote(gathered, state, now)
        ruling = rule(votes, event, facts, state, gathered.caller, now, changes)
        if gathered.edit is not None and ruling.vote.decision in PROCEEDING and not ruling.ticket:
            raise _Outdated  # Another process has used the approval that brought this edit.
        if gathered.terms and event.event == "pre_tool_use" and ruling.vote.decision in PROCEEDING:
            if veto := side_effect_vote(event, facts, state, gathered.terms, self._policy, gathered.caller):
                base = ruling if veto.code == "stubbed" else Ruling(veto)  # A stub uses up the approval.
                return records, [*votes, veto], structs.replace(base, vote=veto)
        return records, votes, ruling

    def _vote(self, gathered: GatheredEvent, state: RunState, now: datetime) -> tuple[list[Record], list[Vote]]:
        found = gathered.found
        found.facts.preapproved = (
            found.facts.preapproved or is_waived(found, state) or stays_in_workdir(found, state, gathered.terms)
        )
        votes = self._cast(found, gathered, state, now)
        records = []
        for write in gathered.writes:
            its_votes = self._cast(write, gathered, state, now)
            records.append(_record(write, winner(its_votes), its_votes, now))
            records[-1].arguments = None  # The call's own record has them.
            if not all(is_within(path, state.root) for path in write.facts.paths("write")):
                records[-1].old_content = records[-1].new_content = None  # Hooks see them, but a trace is shared.
            votes += [vote for vote in its_votes if vote not in votes]
        votes += gathered.votes
        if gathered.terms and (vote := trial_vote(found.event, found.facts, state, gathered.terms, self._policy)):
            votes.append(vote)
        return records, votes

    def _cast(self, found: EventFacts, gathered: GatheredEvent, state: RunState, now: datetime) -> list[Vote]:
        if found.event.event not in self._index.events:
            return []
        bindings = self._index.matching(found.event, found.facts, state)
        for binding in bindings:
            if binding.gathers and (found.event.path, binding) not in gathered.gathered:
                raise _Outdated
        return cast(bindings, found.event, found.facts, state, now, gathered.caller)

    def _open_ticket(self, gathered: GatheredEvent, record: Record, state: RunState) -> Ticket | None:
        """The packet is stored before the record, so a ticket that anyone has heard of can always be answered."""
        hook = self._hooks.get(record.hook_id or "")
        record.expires_at = expiry(hook, record.timestamp)
        if gathered.terms and scripted_answer(record, state, gathered.terms):
            return None
        folders = [Path(state.root), self._policy.root, self._policy.folder]
        found, caller = gathered.found, gathered.caller
        # Stamped first: what changes while the packet is built then counts as changed.
        stamps = self._content.stamps(found, caller, state)
        scripts = self._content.scripts(found, caller, state)
        packet = build_packet(record, winner(record.votes), hook, folders, gathered.masker, scripts)
        if record.code == "content_changed":
            packet.reason = gathered.masker.text(cause_of(record.reason))
        if record.code == "outcome_unknown" and MAY_HAVE_RUN not in packet.reason:
            packet.reason = f"{MAY_HAVE_RUN} {packet.reason}"
        event = gathered.found.event if packet.kind == "approval" else None
        required = list(gathered.caller.required_arguments)
        stored = StoredTicket(TICKET_VERSION, packet, event, required_arguments=required)
        if stamps is not None:
            shown = [path for each in packet.evidence if (path := evidence_path(each.path, folders))]
            self._content.keep(stored, stamps, shown, state)
        self._tickets.put(stored)
        return packet


def _status_after(end: Record) -> str | None:
    """A run is no success when the hooks on its end refuse it, hold it or cannot check it."""
    if end.status not in ("passed", "completed"):
        return end.status
    if end.decision not in PROCEEDING:
        return "pending" if end.decision in HOLDING else "failed"
    return "unverified" if end.unverified_votes else end.status


def _record(found: EventFacts, vote: Vote, votes: list[Vote], now: datetime) -> Record:
    record = plain_record(found.event, now, facts=found.facts, votes=votes)
    record.decision, record.hook_id, record.code = vote.decision, vote.hook_id or None, vote.code
    record.tier, record.arguments_hash = found.facts.tier, found.arguments_hash
    if record.reason is None or vote.decision != "allow":
        record.reason = vote.reason
    return record


def plain_record(event: Event, now: datetime, **fields: Any) -> Record:
    """The record of an event on which no hook has voted, such as what a person did."""
    return Record(**structs.asdict(event), v=TRACE_VERSION, timestamp=now, decision="allow", **fields)
