"""Everything known about a run, as a fold over its records."""

import os.path
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, Protocol, TypeVar

from msgspec import Struct, structs

from goppi.core.decisions import CHANGES_ACCEPTED, HOLDING, DecisionName
from goppi.core.events import ACTIONS, Event
from goppi.core.proxied import ProxiedReports
from goppi.core.records import Facts, Record, SessionWaiver, TrialTerms
from goppi.core.spending import Spending
from goppi.core.trace_hashes import TraceHashes
from goppi.core.turn_skills import TurnSkills

Memory = TypeVar("Memory")

_REMEMBERED_CALLS = 4096
_TURNS_A_CALL_WAITS = 3
"""A person may ask about a held call before answering it."""
_MODEL_CALLS_TO_REPORT = 6
"""A stopped agent may try a few more tools before it sees that each is refused."""


class Tracker(Protocol[Memory]):
    """A fold that only some policies need, such as one budget's spending or a loop's window."""

    def start(self) -> Memory: ...

    def fold(self, memory: Memory, record: Record, state: "RunState") -> Memory:
        """`state` does not include `record` yet."""
        ...


class TicketState(Struct):
    id: str
    call_key: str | None
    expires_at: datetime | None
    status: Literal["pending", "approved", "rejected", "claimed", "finished"] = "pending"
    asked: Record | None = None
    answered: Record | None = None
    claimed: Record | None = None
    failure: Record | None = None
    """The result of a call that ran and did not succeed."""
    is_replaced: bool = False
    """Its call has a newer ticket or has run without one, or the run has gone on to other work or past its expiry."""
    later_prompts: int = 0
    """Those that a person has given in a host since the agent last asked."""
    saw_other_work: bool = False
    """The agent has changed something after such a prompt."""

    @property
    def holds_a_call(self) -> bool:
        """A review, a question and a request for budget are worth answering whatever the agent does next."""
        asked = self.asked
        return bool(self.call_key and asked and asked.event == "pre_tool_use" and asked.tool_name != "ask_person")

    def is_expired(self, now: datetime) -> bool:
        is_over = self.is_replaced or (self.expires_at is not None and now >= self.expires_at)
        return self.status in ("pending", "approved") and is_over


class LastDecision(Struct, frozen=True):
    """How a call was last decided."""

    decision: DecisionName
    ticket: str | None
    counted: bool


def delivery_key(event: Event, facts: Facts) -> tuple[str | None, ...] | None:
    """The same for each delivery of one event. None where the caller gave nothing to recognise it by."""
    if event.call_id is None:
        return None
    return (event.event, event.call_id, event.agent_id, facts.call_key, facts.result_hash)


def call_name(record: Record) -> str:
    """What pairs a call with its result."""
    return record.call_id or record.facts.call_key or ""


class RunState:
    def __init__(self, root: str, trackers: Sequence[Tracker[Any]] = (), hashes: TraceHashes | None = None) -> None:
        self.root = root
        self.hashes = hashes or TraceHashes()
        self.start: Record | None = None
        self.end: Record | None = None
        self.trial: TrialTerms | None = None
        self.skills: list[str] = []
        self.turn_skills = TurnSkills()
        self.prompt: str | None = None
        self.response: Record | None = None
        """The last answer of the main agent since the last prompt."""
        self.has_called_since_answer = False
        """A host may start a further turn with no prompt, and the main agent's answer does not cover that one."""
        self.stop_reason: str | None = None
        """Of the main agent's last reply since the last prompt."""
        self.stop: Record | None = None
        self.is_lifted = False
        """A stop was lifted since the run last ended."""
        self.subagent_stops: dict[str | None, Record] = {}
        """By agent, the stops that end one subagent and leave the run going."""
        self._reporting: dict[str | None, int] = {}
        """By agent, the model calls that it has used up since it was stopped."""
        self.spent = Spending()
        self.proxied = ProxiedReports()
        self.limits: dict[str, dict[str, float]] = {}
        self.allowance: dict[str, float] = {}
        self.blocks = 0
        self.tickets: dict[str, TicketState] = {}
        self.ticket_for: dict[str, TicketState] = {}
        """The latest ticket of each call, by `call_key`."""
        self.asked_in_host: dict[str, Record] = {}
        """The calls that the host has put to the person, and whose answer is not recorded yet."""
        self.preapproved: list[SessionWaiver] = []
        self.rewrites: dict[tuple[str, str | None], int] = {}
        """Attempts sent back since the last prompt, by hook and subagent."""
        self.unverified: dict[str, str] = {}
        """Why a required check has no result, by hook."""
        self.created: set[str] = set()
        self.changed: set[str] = set()
        """Files written or deleted since the last prompt."""
        self.declared_tools: set[str] | None = None
        """Those whose every call is reported. None until somebody says."""
        self.called_tools: set[str] = set()
        self.fault: Record | None = None
        """The first event on which goppi itself could not decide."""
        self.models: list[str] = []
        self.announced_model: str | None = None
        self.open_calls: dict[str, Facts] = {}
        """What was found out about each call that went ahead and has no result yet, by `call_id` or `call_key`."""
        self.deliveries: dict[tuple[str | None, ...], LastDecision] = {}
        self._memories: dict[Tracker[Any], Any] = {tracker: tracker.start() for tracker in trackers}

    def of(self, tracker: Tracker[Memory]) -> Memory:
        return self._memories[tracker]  # type: ignore[no-any-return]

    @property
    def is_replay(self) -> bool:
        """Its model's replies come from a recording."""
        return bool(self.trial and self.trial.recording and self.trial.recording.replays)

    def open_tickets(self, now: datetime | None = None) -> list[TicketState]:
        """Those that wait for an answer, as of the last record or of `now`."""
        waiting = (ticket for ticket in self.tickets.values() if ticket.status == "pending" and not ticket.is_replaced)
        return [ticket for ticket in waiting if now is None or not ticket.is_expired(now)]

    def stop_of(self, agent_id: str | None) -> Record | None:
        return self.stop or self.subagent_stops.get(agent_id)

    def may_report(self, agent_id: str | None) -> bool:
        """Whether this agent is stopped, and still owes its account of why."""
        stop = self.stop_of(agent_id)
        return bool(stop and stop.stops_until_prompt) and self._reporting.get(agent_id, 0) < _MODEL_CALLS_TO_REPORT

    def stop_refusing(self, event: Event, lets_report: bool) -> Record | None:
        """The stop under which this event may not happen, whatever the hooks say."""
        stop = self.stop_of(event.agent_id) if event.event in ACTIONS else None
        is_report = stop and lets_report and event.event == "pre_model_call" and self.may_report(event.agent_id)
        return None if is_report else stop

    def apply(self, record: Record) -> None:
        if self.start is None:
            self.start, self.trial, self.root = record, record.trial, record.root or self.root
        self.hashes.note(record)
        for tracker, memory in self._memories.items():
            self._memories[tracker] = tracker.fold(memory, record, self)
        self.spent.add(record)
        self.proxied.add(record)
        if record.limits is not None:
            self.limits = record.limits
        if record.skill_id and record.skill_id not in self.skills:
            self.skills.append(record.skill_id)
        self.turn_skills.apply(record)
        if record.tool_name:
            self.called_tools.update(filter(None, (record.tool_name, record.host_tool)))
        if record.code == "internal_error" and record.hook_id is None:
            self.fault = self.fault or record
        if apply_event := _BY_EVENT.get(record.event):
            apply_event(self, record)
        if record.event != "pre_file_write" or not record.tool_name:  # Its tool call's record has the same votes.
            self._apply_decision(record)

    def _apply_decision(self, record: Record) -> None:
        is_blocked = record.decision in ("block", "rewrite") and not record.is_stubbed
        self.blocks += is_blocked
        if record.decision == "stop_and_report" and not self.stop:
            self._apply_stop(record)
        may_settle = record.code == CHANGES_ACCEPTED and bool(self.unverified)
        for vote in record.votes:
            if vote.observed:
                continue
            if vote.decision == "rewrite" == record.decision:
                attempts = (vote.hook_id, record.agent_id)
                self.rewrites[attempts] = self.rewrites.get(attempts, 0) + 1
            if vote.unverified or (vote.code == "hook_error" and record.event == "post_tool_use"):
                self.unverified[vote.hook_id] = vote.reason
            elif self.unverified:
                self.unverified.pop(vote.hook_id, None)
        if may_settle and not self.unverified and self.end and self.end.status == "unverified":
            if self.response and self.response.went_ahead and not self.has_called_since_answer:
                self.end = structs.replace(self.end, status="completed", reason=None)
        if self.tickets and not record.facts.repeat:
            self._close_passed_tickets(record)
        if record.ticket and record.event != "on_approval":
            self._apply_ticket(record, record.ticket)
        if key := delivery_key(record, record.facts):
            counted = record.went_ahead or record.facts.repeat or record.event not in ACTIONS
            _remember(self.deliveries, key, LastDecision(record.decision, record.ticket, counted))

    def _apply_stop(self, record: Record) -> None:
        votes = record.stop_votes
        is_stopped_already = record.agent_id in self.subagent_stops
        if not all(vote.agent_only for vote in votes) or not (votes or is_stopped_already):
            self.stop = record
        elif is_stopped_already:
            return
        else:
            self.subagent_stops[record.agent_id] = record
        self.blocks += 1

    def _close_passed_tickets(self, record: Record) -> None:
        """Only a host's prompts count. A program may talk on while a call waits, and send it again later."""
        for ticket in self.open_tickets():
            ticket.is_replaced = ticket.is_expired(record.timestamp)
        if record.event not in ("pre_tool_use", "on_user_prompt", "pre_response"):
            return
        for ticket in (each for each in self.open_tickets() if each.holds_a_call):
            if record.ticket == ticket.id:
                ticket.later_prompts, ticket.saw_other_work = 0, False
            elif record.is_new_call:
                ticket.is_replaced = record.facts.call_key == ticket.call_key
                ticket.saw_other_work |= ticket.later_prompts > 0 and record.tier != "read"
            elif record.begins_turn and record.host:
                ticket.later_prompts += 1
            elif record.event == "pre_response" and record.agent_id is None:
                ticket.is_replaced = ticket.saw_other_work or ticket.later_prompts >= _TURNS_A_CALL_WAITS

    def _apply_ticket(self, record: Record, ticket_id: str) -> None:
        if ticket_id not in self.tickets:
            call_key = record.facts.call_key if record.decision in HOLDING else None
            self.tickets[ticket_id] = TicketState(ticket_id, call_key, record.expires_at, asked=record)
            if call_key:
                if earlier := self.ticket_for.get(call_key):
                    earlier.is_replaced = True
                self.ticket_for[call_key] = self.tickets[ticket_id]
        elif record.went_ahead and self.tickets[ticket_id].status == "approved":
            self.tickets[ticket_id].claimed = record
            self.tickets[ticket_id].status = "claimed" if record.event == "pre_tool_use" else "finished"

    def _on_run_start(self, record: Record) -> None:
        if record.tools is not None:
            self.declared_tools = {*(self.declared_tools or ()), *record.tools}
        if not record.only_names_tools:
            self.end = None
        if record.agent_id is None:
            self.asked_in_host.clear()  # The session was cut off, so nobody can tell what was answered.

    def _pre_model_call(self, record: Record) -> None:
        self.announced_model = record.model
        if self.stop_of(record.agent_id) and not record.facts.repeat:
            self._reporting[record.agent_id] = self._reporting.get(record.agent_id, 0) + 1

    def _on_agent_stop(self, record: Record) -> None:
        if self.subagent_stops.pop(record.agent_id, None):
            self._reporting.pop(record.agent_id, None)

    def _on_run_end(self, record: Record) -> None:
        self.end, self.is_lifted = record, False

    def _on_user_prompt(self, record: Record) -> None:
        self.prompt, self.response, self.stop_reason = record.prompt, None, None
        self.rewrites.clear()
        if record.begins_turn:
            self.changed.clear()
        # A refusal answers one request. After the person has spoken again, the agent may ask again.
        self.ticket_for = {key: ticket for key, ticket in self.ticket_for.items() if ticket.status != "rejected"}
        if self.stop and self.stop.stops_until_prompt:
            self.stop = None
        self.subagent_stops, self._reporting = {}, {}

    def _pre_tool_use(self, record: Record) -> None:
        self.has_called_since_answer |= record.agent_id is None
        if not record.went_ahead:
            return
        _remember(self.open_calls, call_name(record), record.facts)
        if record.is_asked_in_host and not record.facts.repeat:
            _remember(self.asked_in_host, call_name(record), record)
        for effect in record.facts.effects:
            if effect.path is None or effect.kind not in ("write", "delete"):
                continue
            if not record.facts.is_git_worktree(effect.command):
                self.changed.add(effect.path)
            if effect.origin == "new":
                self.created.add(effect.path)
            elif effect.origin == "moved" or effect.kind == "delete":
                self._forget_created(effect.path, with_parents=effect.origin == "moved")

    def _forget_created(self, path: str, with_parents: bool) -> None:
        self.created.discard(path)
        while with_parents and path != os.path.dirname(path):
            path = os.path.dirname(path)
            self.created.discard(path)

    def _post_tool_use(self, record: Record) -> None:
        self.open_calls.pop(call_name(record), None)
        if ticket := self._claimed_by(record):
            ticket.status = "finished"
            ticket.failure = record if record.status not in (None, "ok") else None

    def _claimed_by(self, result: Record) -> TicketState | None:
        """Not always the latest for its key: a twin of the call may have opened another while it ran."""
        if not (latest := self.ticket_for.get(result.facts.call_key or "")):
            return None
        for each in self.tickets.values() if result.call_id else ():
            if each.status == "claimed" and each.call_key == latest.call_key and each.claimed:
                if each.claimed.call_id == result.call_id:
                    return each
        return latest if latest.status == "claimed" else None

    def _on_cost_update(self, record: Record) -> None:
        if record.model and record.model not in self.models and "user" not in (record.detail or ()):
            self.models.append(record.model)
        if record.agent_id is None and not record.facts.repeat and (record.stop_reason or record.reports_model_call):
            self.stop_reason = record.stop_reason

    def _pre_response(self, record: Record) -> None:
        if self.stop_of(record.agent_id) and record.went_ahead:
            self._reporting[record.agent_id] = _MODEL_CALLS_TO_REPORT
        if record.agent_id is None:
            self.has_called_since_answer = False
            self.response, self.stop_reason = record, record.stop_reason or self.stop_reason

    def _on_approval(self, record: Record) -> None:
        self.asked_in_host.pop(record.call_id or "", None)
        if record.preapproved:
            self.preapproved.append(record.preapproved)
        ticket = self.tickets.get(record.ticket or "")
        if ticket is None:
            return
        ticket.answered = record
        ticket.status = "rejected" if record.answer == "reject" else "finished" if record.granted else "approved"
        if record.edited_arguments is not None and record.facts.call_key:
            ticket.call_key = record.facts.call_key
            self.ticket_for[ticket.call_key] = ticket

    def _on_stop_lifted(self, record: Record) -> None:
        self.is_lifted |= self.stop is not None
        self.stop, self.subagent_stops, self._reporting = None, {}, {}
        for limit, amount in (record.granted or {}).items():
            self.allowance[limit] = self.allowance.get(limit, 0) + amount


def _remember(recent: dict[Any, Any], key: object, value: object) -> None:
    recent[key] = value
    if len(recent) > 2 * _REMEMBERED_CALLS:
        for old in list(recent)[:_REMEMBERED_CALLS]:
            del recent[old]


_BY_EVENT = {
    "on_run_start": RunState._on_run_start,
    "on_run_end": RunState._on_run_end,
    "on_user_prompt": RunState._on_user_prompt,
    "pre_model_call": RunState._pre_model_call,
    "pre_tool_use": RunState._pre_tool_use,
    "post_tool_use": RunState._post_tool_use,
    "on_cost_update": RunState._on_cost_update,
    "pre_response": RunState._pre_response,
    "on_agent_stop": RunState._on_agent_stop,
    "on_approval": RunState._on_approval,
    "on_stop_lifted": RunState._on_stop_lifted,
}
