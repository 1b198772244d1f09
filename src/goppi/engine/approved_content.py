"""Ties a ticket to the content that it was opened on. Once that has changed, the person is asked again."""

import os
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from goppi.core.callers import Caller
from goppi.core.events import Event
from goppi.core.masking import Masker
from goppi.core.patterns import is_within, relative_to
from goppi.core.policy import Policy
from goppi.core.records import Facts
from goppi.core.state import RunState, TicketState
from goppi.core.tickets import ShownChange, Stamps, StoredTicket
from goppi.engine.facts import EventFacts, FactFinder
from goppi.engine.file_effects import cwd_of
from goppi.engine.packet_diffs import shown_change
from goppi.engine.ticket_box import TicketBox

if TYPE_CHECKING:
    from goppi.engine.call_inputs import CallInputs
    from goppi.engine.stamps import Stamper

_ON_FILES = ("pre_tool_use", "pre_file_write", "pre_step")


class ApprovedContent:
    """The stamps stay with the ticket's unmasked call. In a trace, they would let a reader guess at a secret file."""

    def __init__(self, policy: Policy, finder: FactFinder, tickets: TicketBox) -> None:
        self._policy, self._finder, self._tickets = policy, finder, tickets

    def scripts(self, found: EventFacts, caller: Caller, state: RunState) -> list[str]:
        return _inputs(found, caller, state).scripts() if found.event.event in _ON_FILES else []

    def stamps(self, found: EventFacts, caller: Caller, state: RunState) -> Stamps | None:
        if found.event.event not in _ON_FILES:
            return None
        return self._stamper(state).of_call(found.event, found.facts, _inputs(found, caller, state))

    def keep(self, stored: StoredTicket, stamps: Stamps, evidence_paths: list[str], state: RunState) -> None:
        stored.stamps = self._stamper(state).of_paths(evidence_paths) | stamps
        stored.evidence_paths, stored.machine = evidence_paths, os.uname().nodename

    def note_edit(self, stored: StoredTicket, caller: Caller, state: RunState, masker: Masker) -> None:
        """What the call depended on before the edit keeps its stamp. Another machine cannot see the rest."""
        stored.edit_stamps = stored.stamps
        if stored.stamps is not None and stored.machine == os.uname().nodename:
            found, folders = (
                self._edited(stored, caller, state),
                [Path(state.root), self._policy.root, self._policy.folder],
            )
            stored.edit_stamps = (self.stamps(found, caller, state) or {}) | stored.stamps
            stored.edit_change = shown_change(found.event, found.facts, folders, masker)
        elif stored.ticket.diff or stored.ticket.no_diff:
            stored.edit_change = ShownChange(no_diff=["No diff for the edited call. Its files are on another machine."])

    def changes(self, found: EventFacts, caller: Caller, state: RunState, now: datetime) -> list[str]:
        """What is no longer as it was for this call's ticket, if it has one that waits or is approved."""
        ticket = state.ticket_for.get(found.facts.call_key or "")
        if not ticket or found.event.event not in _ON_FILES or ticket.status not in ("pending", "approved"):
            return []
        if ticket.is_expired(now) or (ticket.answered and ticket.answered.scripted):
            return []
        stored = self._tickets.get(ticket.id)
        if stored is None:
            return ["the stored ticket"] if ticket.answered else []
        is_edited = bool(ticket.answered and ticket.answered.edited_arguments is not None and stored.event)
        before = stored.edit_stamps if is_edited else stored.stamps
        if before is None:
            return []
        found = self._edited(stored, caller, state) if is_edited else found
        after = self._stamper(state).of_paths(stored.evidence_paths) | (self.stamps(found, caller, state) or {})
        names = before.keys() & after.keys() if is_edited else before.keys() | after.keys()
        return sorted(name for name in names if before.get(name) != after.get(name)) or _being_changed(
            ticket, found.facts, state
        )

    def _stamper(self, state: RunState) -> "Stamper":
        from goppi.engine.stamps import Stamper

        return Stamper(self._policy, state.root)

    def _edited(self, stored: StoredTicket, caller: Caller, state: RunState) -> EventFacts:
        assert stored.event
        event: Event = structs.replace(stored.event, arguments=stored.edit, writes=None, invalid=None)
        return self._finder.find(event, caller, state)


def _inputs(found: EventFacts, caller: Caller, state: RunState) -> "CallInputs":
    from goppi.engine.call_inputs import CallInputs

    return CallInputs(found.event, found.facts, cwd_of(found.event, state.root, caller.environ), caller.environ)


def _being_changed(ticket: TicketState, facts: Facts, state: RunState) -> list[str]:
    """Two approved calls may be let through side by side, so that neither has written when the other is checked."""
    from goppi.engine.call_inputs import targets

    assert ticket.asked
    started = [each.claimed for each in state.tickets.values() if each.status == "claimed" and each.claimed]
    theirs = [each for record in started if record.timestamp > ticket.asked.timestamp for each in targets(record.facts)]
    ours = {effect.path for effect in targets(facts) if effect.path}
    shared = (
        path for path in ours if any(each.kind == "write" and is_within(each.path or "", path) for each in theirs)
    )
    return sorted(relative_to(path, state.root) for path in shared)
