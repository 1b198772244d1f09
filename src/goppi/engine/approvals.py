"""The person's side of the queue: list, approve, reject, edit, answer, and lift a stop."""

import contextlib
import getpass
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, get_args

from msgspec import structs

from goppi.core.callers import Caller
from goppi.core.decisions import BUDGET_REQUEST, CHANGES_ACCEPTED, REFUSING
from goppi.core.errors import GoppiError, Refused, StoreError, UsageError, suggest
from goppi.core.events import Event
from goppi.core.hooks import LimitName
from goppi.core.masking import MASK, MAX_TEXT_CHARACTERS, Masker, encode, shorten
from goppi.core.matching import as_number, as_text
from goppi.core.patterns import is_within
from goppi.core.records import Facts, Record, ScriptedAnswer, SessionWaiver, TicketAnswer
from goppi.core.spec import fingerprint
from goppi.core.state import RunState, TicketState
from goppi.core.text import around_difference, changed_values
from goppi.core.tickets import FailedNotice, StoredTicket, Ticket, TicketStatus
from goppi.engine.audit_log import STORE_FAILURES, AuditLog
from goppi.engine.commit import plain_record
from goppi.engine.hindsight import Hindsight
from goppi.engine.host_prompts import answer_record, answers_shown_by
from goppi.engine.notifications import failed_notices, warn
from goppi.engine.session_waivers import checked, suggested_by
from goppi.files.worktrees import in_every_worktree

if TYPE_CHECKING:
    from goppi.engine.engine import Engine

_SETTLED = ("rejected", "expired", "finished")
_EXCERPT_CHARACTERS = 4000
_ORPHAN_AGE = timedelta(minutes=10)

Tickets = list[Ticket]
Records = list[Record]
FailedNotices = list[FailedNotice]


class Approvals:
    """`by` names the person, and is the user's login by default. A ticket that cannot be answered raises `Refused`."""

    def __init__(self, engine: "Engine", take_verdict: Callable[["Engine", str], None] | None = None) -> None:
        """`take_verdict` is given the run's id after each answer, to end a trial that waited only for that."""
        self._engine, self._audit, self._take_verdict = engine, AuditLog(engine.store), take_verdict
        self._reported: set[str] = set()

    def list(self, *, pending_only: bool = True, run_id: str | None = None) -> Tickets:
        """Oldest first. A ticket whose run cannot be read is left out, with a warning."""
        stored = [each for each in self._engine.tickets.all() if run_id in (None, each.ticket.run_id)]
        tickets = [ticket for each in stored if (ticket := self._current_if_readable(each))]
        tickets.sort(key=lambda ticket: ticket.created_at)
        return [self._shown(ticket) for ticket in tickets if ticket.status == "pending" or not pending_only]

    def get(self, ticket_id: str) -> Ticket:
        return self._shown(self._load(ticket_id).ticket)

    def failed_notices(self, run_id: str | None = None) -> FailedNotices:
        """Oldest first."""
        return failed_notices(self._engine.store, run_id)

    def approve(
        self, ticket_id: str, *, by: str | None = None, reason: str | None = None, for_session: bool = False
    ) -> Ticket:
        """For a question, `reason` is the answer. `for_session` adds the ticket's `preapprove` entry to its run."""
        stored = self._open(ticket_id, "approve")
        if stored.ticket.kind == "question" and not reason:
            raise UsageError(f'Ticket {ticket_id} is a question. Run: goppi approvals answer {ticket_id} "YOUR ANSWER"')
        granted = self._amounts(stored.ticket.arguments) if stored.ticket.kind == "override" else None
        waiver = suggested_by(stored.ticket) if for_session else None
        return self._answer(stored, "approve", by, reason, granted=granted, preapproved=waiver)

    def preapprove(
        self, run_id: str, tool_name: str, when: Mapping[str, Any], *, by: str | None = None, reason: str | None = None
    ) -> SessionWaiver:
        """Adds a `preapproved` entry for this run alone. Like one in tools.yaml, it waives only the tier's approval."""
        if not self._engine.store.has_run(run_id):
            raise UsageError(f"There is no run '{run_id}'. `goppi report` lists the latest.")
        masker = Masker(found=self._engine.log(run_id).secrets)
        waiver = checked(SessionWaiver(tool_name, masker.data(dict(when))))
        event = Event(event="on_approval", run_id=run_id, tool_name=tool_name, reason=reason)
        with self._answering(run_id, masker) as (_, records):
            records.append(plain_record(event, self._engine.clock(), by=by or login(), preapproved=waiver))
        return waiver

    def note_host_answers(self, shown_by: Record, masker: Masker) -> None:
        with self._answering(shown_by.run_id, masker) as (state, records):
            records += [answer_record(*each, shown_by, login()) for each in answers_shown_by(shown_by, state)]

    def answer(self, ticket_id: str, text: str, *, by: str | None = None) -> Ticket:
        if self.get(ticket_id).kind != "question":
            raise UsageError(f"Ticket {ticket_id} is no question. Approve, reject or edit it.")
        return self.approve(ticket_id, by=by, reason=text)

    def reject(self, ticket_id: str, *, by: str | None = None, reason: str | None = None) -> Ticket:
        return self._answer(self._open(ticket_id, None), "reject", by, reason)

    def edit(
        self, ticket_id: str, arguments: Mapping[str, Any], *, by: str | None = None, reason: str | None = None
    ) -> Ticket:
        """Approves the call with these arguments in place of its own, unless the policy refuses them."""
        stored = self._open(ticket_id, "edit_and_resume")
        if stored.ticket.kind == "override":
            return self._answer(stored, "approve", by, reason, granted=self._amounts(arguments))
        assert stored.event
        # One that the agent did not give either, such as an injected one, is not the approver's to give.
        dropped = (stored.event.arguments or {}).keys() - arguments.keys()
        if missing := [name for name in stored.required_arguments if name in dropped]:
            raise UsageError(
                f"An edit replaces all the arguments, and {stored.ticket.tool_name} needs {', '.join(missing)} too. "
                "The ticket still waits."
            )
        stored.edit = _unmasked(dict(arguments), self._masked_again(stored.ticket).arguments, stored.event.arguments)
        edited = self._engine.preview(structs.replace(stored.event, arguments=stored.edit, writes=None, call_id=None))
        if edited.decision in REFUSING:
            raise Refused(
                f"Hook '{edited.hook_id}' refuses the edited call, so the ticket still waits. {edited.reason}"
            )
        masker = Masker(found=self._engine.log(stored.ticket.run_id).secrets)
        changes = changed_values(masker.data(stored.event.arguments or {}), masker.data(stored.edit))
        self._engine.content.note_edit(stored, Caller(), self._engine.state(stored.ticket.run_id), masker)
        # A record keeps only the ends of a long value, and the edit may lie between them.
        cut = {
            name: around_difference(*pair, _EXCERPT_CHARACTERS)
            for name, pair in changes.items()
            if len(encode(pair)) > MAX_TEXT_CHARACTERS
        }
        facts = Facts(call_key=edited.facts.call_key)
        return self._answer(stored, "approve", by, reason, edited_arguments=stored.edit, facts=facts, cut_changes=cut)

    def lift(
        self, run_id: str, *, add: Mapping[str, Any] | None = None, by: str | None = None, reason: str | None = None
    ) -> None:
        """Lets a stopped run go on. `add` raises budget limits by these amounts, for this run alone."""
        if not self._engine.store.has_run(run_id):
            raise UsageError(f"There is no run '{run_id}'.")
        granted = self._amounts(add) if add else None
        with self._answering(run_id, Masker(found=self._engine.log(run_id).secrets)) as (state, records):
            now = self._engine.clock()
            if state.stop is None and not granted:
                raise Refused(f"Run {run_id} is not stopped.")
            if state.trial and state.end:
                raise Refused(f"Run {run_id} is a trial that has ended, so its result stands. Run the suite again.")
            if not granted and (asked := limits_to_raise(state)):
                example = " ".join(f"--add {name}={amount:g}" for name, amount in asked.items())
                raise UsageError(f"A budget stopped this run, so say how much more it gets, such as: {example}")
            event = Event(event="on_stop_lifted", run_id=run_id, reason=reason)
            records.append(plain_record(event, now, by=by or login(), granted=granted))
            ticket = state.tickets.get(state.stop.ticket or "") if state.stop else None
            if ticket and ticket.status == "pending":
                records.append(_approval(ticket, "approve", by, reason, now, granted=granted))

    def accept(
        self, run_id: str, paths: Sequence[str] = (), *, by: str | None = None, reason: str | None = None
    ) -> Sequence[str]:
        """Accepts a run's changes to protected files and to tests: all, or those under these absolute paths.

        Returns the protected files, and a line for each change to the tests.
        """
        from goppi.controls.oracle import OracleControl
        from goppi.controls.protect import changed_files

        def is_chosen(file: str) -> bool:
            return not paths or any(is_within(file, path) for path in paths)

        if not self._engine.store.has_run(run_id):
            raise UsageError(f"There is no run '{run_id}'.")
        controls = [binding.control for binding in self._engine.bindings]
        gates = [control.gate for control in controls if isinstance(control, OracleControl)]
        with self._answering(run_id, Masker(found=self._engine.log(run_id).secrets)) as (state, records):
            files = list(filter(is_chosen, changed_files(controls, state)))
            lines = dict.fromkeys(line for gate in gates for line in gate.unaccepted(state))
            roots = in_every_worktree(state.root)
            tests = [line for line in lines if any(is_chosen(f"{root}/{line.partition(':')[0]}") for root in roots)]
            if not files and not tests:
                there = " there" if paths else ""
                raise Refused(f"Run {run_id} has no change to a protected file or to the tests{there} to accept.")
            arguments = {name: each for name, each in (("protected", files), ("tests", tests)) if each}
            event = Event(event="on_approval", run_id=run_id, reason=reason, arguments=arguments)
            votes = [vote for gate in gates if (vote := gate.vote_on_accepting(tests, state))]
            fields = {"answer": "approve", "code": CHANGES_ACCEPTED, "facts": Facts(changed=files), "votes": votes}
            records.append(plain_record(event, self._engine.clock(), by=by or login(), **fields))
        return [*files, *tests]

    def audit_log(self) -> Records:
        """Every answer and lifted stop, oldest first. It outlives the runs."""
        entries, store = self._audit.entries(), self._engine.store
        known = {run_id: Hindsight.of(store, run_id) for run_id in {each.run_id for each in entries}}
        return [known[each.run_id].mask(each) for each in entries]

    def follow_script(self, ticket_id: str, event: Event, script: ScriptedAnswer, caller: Caller) -> None:
        fields: dict[str, Any] = {}
        reason = "scripted answer"
        if event.tool_name == "ask_person":
            reason = " ".join(map(str, (script.arguments or {}).values())) or reason
        elif script.answer == "approve" and script.arguments is not None and event.event == "pre_tool_use":
            edited = structs.replace(event, arguments=script.arguments, writes=None)
            key = self._engine.finder.find(edited, caller, self._engine.state(event.run_id)).facts.call_key
            fields = {"edited_arguments": script.arguments, "facts": Facts(call_key=key)}
        log = self._engine.log(event.run_id)
        with log as state:
            if (ticket := state.tickets[ticket_id]).status == "pending":
                record = _approval(
                    ticket, script.answer, "fixture", reason, self._engine.clock(), scripted=True, **fields
                )
                log.append([record], Masker(caller.environ, log.secrets))

    def _shown(self, ticket: Ticket) -> Ticket:
        failures = [each for each in self.failed_notices(ticket.run_id) if each.ticket == ticket.id]
        return structs.replace(self._masked_again(ticket), failed_notices=failures)

    def _masked_again(self, ticket: Ticket) -> Ticket:
        """The run may have learnt of more secrets since it was opened."""
        secrets = self._engine.log(ticket.run_id).secrets
        return Masker({}, secrets).echoes(ticket) if secrets or secrets.has_unseen else ticket

    def _load(self, ticket_id: str) -> StoredTicket:
        stored = self._engine.tickets.get(ticket_id)
        if stored is None or self._current(stored) is None:
            raise UsageError(f"There is no ticket '{ticket_id}'. `goppi approvals list` shows those that wait.")
        return stored

    def _open(self, ticket_id: str, option: str | None) -> StoredTicket:
        stored = self._load(ticket_id)
        _refuse_unless_pending(stored.ticket)
        if option and option not in stored.ticket.options:
            raise Refused(f"Ticket {ticket_id} allows only: {', '.join(stored.ticket.options)}.")
        return stored

    def _answer(
        self, stored: StoredTicket, answer: TicketAnswer, by: str | None, reason: str | None, **fields: Any
    ) -> Ticket:
        engine, ticket = self._engine, stored.ticket
        masker = Masker(found=engine.log(ticket.run_id).secrets)
        masker.data(stored.event and stored.event.arguments)  # So that an echo of a secret in the reason is known.
        with self._answering(ticket.run_id, masker) as (state, records):
            now = engine.clock()
            _refuse_unless_pending(_update(ticket, state, now))
            if stored.edit is not None and "edited_arguments" in fields:
                engine.tickets.put(stored)
            elif stored.edit is not None:  # Left by an edit that was cut off before it was recorded.
                stored.edit = None
                engine.tickets.put(stored)
            if fields.get("granted"):
                # First, because it does all that a grant does: a write that is torn after it has left nothing undone.
                lifted = Event(event="on_stop_lifted", run_id=ticket.run_id, reason=reason)
                records.append(plain_record(lifted, now, by=by or login(), granted=fields["granted"]))
            records.append(_approval(state.tickets[ticket.id], answer, by, reason, now, **fields))
        try:
            ticket = self._current(stored) or ticket
        except STORE_FAILURES:  # The answer stands, so the person must not be told that it failed.
            ticket.status, ticket.by = "rejected" if answer == "reject" else "approved", records[-1].by
        try:
            if self._take_verdict:
                self._take_verdict(engine, ticket.run_id)
        except Exception as error:  # Here too.
            warn(f"The answer is recorded, but its trial could not be ended: {error}. Run `goppi resume`.")
        return ticket

    @contextlib.contextmanager
    def _answering(self, run_id: str, masker: Masker) -> Iterator[tuple[RunState, Records]]:
        """Holds the run's lock. What is added to the list goes to the trace and the audit log, or to neither."""
        records: Records = []
        log = self._engine.log(run_id)
        with self._audit.standing_if_recorded(records), log as state:
            yield state, records
            if records:
                self._audit.record(log, records, masker)

    def _amounts(self, given: Mapping[str, Any]) -> dict[str, float]:
        budgets = [hook.limits for hook in self._engine.policy.hooks if hook.limits]
        limits = [*get_args(LimitName), *(name for each in budgets for name in each.counters)]
        amounts = {name: as_number(amount) or 0 for name, amount in given.items()}
        for name, amount in (amounts or {"": 0}).items():
            if name not in limits:
                raise UsageError(f"'{name}' is not a limit. {suggest(name, limits)}")
            if not 0 < amount < math.inf:
                raise UsageError(f"The amount to add to {name} must be a number above 0, not '{given[name]}'.")
        return {name: int(amount) if amount % 1 == 0 and amount < 2**53 else amount for name, amount in amounts.items()}

    def _current_if_readable(self, stored: StoredTicket) -> Ticket | None:
        try:
            return self._current(stored)
        except StoreError:
            raise
        except (GoppiError, OSError) as error:
            if stored.ticket.id not in self._reported:  # The web page asks every few seconds.
                self._reported.add(stored.ticket.id)
                warn(f"Ticket {stored.ticket.id} is left out. {error}")
            return None

    def _current(self, stored: StoredTicket) -> Ticket | None:
        """Brings the ticket up to date with its run. None if the run has no record of it."""
        ticket, now = stored.ticket, self._engine.clock()
        if ticket.status in _SETTLED:
            stored.show_edit()
            return ticket
        state = self._engine.state(ticket.run_id)
        if ticket.id not in state.tickets:
            if now - ticket.created_at > _ORPHAN_AGE:
                with contextlib.suppress(*STORE_FAILURES):
                    self._engine.tickets.erase(ticket.id)
            return None
        _update(ticket, state, now)
        stored.show_edit()
        if ticket.status in _SETTLED or (ticket.status == "outcome_unknown" and stored.event):
            with contextlib.suppress(*STORE_FAILURES):  # The next look tries again.
                self._engine.tickets.close(stored, ticket.status)
        return ticket


def _update(ticket: Ticket, state: RunState, now: datetime) -> Ticket:
    known = state.tickets[ticket.id]
    status: TicketStatus = "outcome_unknown" if known.status == "claimed" else known.status
    is_moot = ticket.kind == "override" and status == "pending" and not (state.stop and state.stop.ticket == ticket.id)
    ticket.status = "expired" if is_moot or known.is_expired(now) else status
    if answered := known.answered:
        ticket.by, ticket.answered_at, ticket.note = answered.by, answered.timestamp, answered.reason
        is_other_amount = answered.granted not in (None, ticket.arguments)
        ticket.edited_arguments = answered.granted if is_other_amount else answered.edited_arguments
    if known.failure:
        ticket.failure = shorten(as_text(known.failure.result or known.failure.status), _EXCERPT_CHARACTERS)
    return ticket


def _refuse_unless_pending(ticket: Ticket) -> None:
    if ticket.status == "expired":
        raise Refused(
            f"Ticket {ticket.id} has expired, or was moved past. The agent gets a new one when it asks again."
        )
    if ticket.status != "pending":
        answer = "rejected" if ticket.status == "rejected" else "approved"
        raise Refused(f"Ticket {ticket.id} was already {answer} by {ticket.by}.")


def _approval(
    ticket: TicketState, answer: TicketAnswer, by: str | None, reason: str | None, now: datetime, **fields: Any
) -> Record:
    asked = ticket.asked
    assert asked
    event = Event(
        event="on_approval", run_id=asked.run_id, tool_name=asked.tool_name, arguments=asked.arguments, reason=reason
    )
    if asked.decision == "stop_and_report":  # The answer is about the budget, not the call that ran into it.
        event.tool_name, event.arguments, fields["code"] = None, _asked_for(asked), BUDGET_REQUEST
    if changes := fields.pop("cut_changes", None):
        event.detail = {"cut_changes": changes}
    return plain_record(event, now, ticket=ticket.id, hook_id=asked.hook_id, answer=answer, by=by or login(), **fields)


def limits_to_raise(state: RunState) -> dict[str, float]:
    """For a run that a budget has stopped: the limits that it needs more of, each with an amount to suggest."""
    if state.stop is None or state.stop.code != "budget_exceeded":
        return {}
    limits = state.limits.get(state.stop.hook_id or "", {})
    spent = {name: limit or 1 for name, limit in limits.items() if f"({name})" in (state.stop.reason or "")}
    return _asked_for(state.stop) or spent


def _asked_for(stop: Record) -> dict[str, float] | None:
    return next((vote.override for vote in stop.stop_votes if vote.override), None)


def login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown user"


def _unmasked(edited: Any, shown: Any, original: Any) -> Any:
    """The approver saw masked values. Those that they left alone get their secrets back."""
    if fingerprint(edited) == fingerprint(shown):  # As JSON, where 1 is not true.
        return original
    if isinstance(edited, dict) and isinstance(shown, dict) and isinstance(original, dict):
        return {key: _unmasked(value, shown.get(key), original.get(key)) for key, value in edited.items()}
    if MASK.encode() in encode(edited):
        raise UsageError(f"An edited value holds {MASK}. Leave that value exactly as shown, or write all of it.")
    return edited
