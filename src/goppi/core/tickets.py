"""What a person is shown when a run waits for them."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from goppi.core.events import Event

TICKET_VERSION = 1

TicketKind = Literal["approval", "review", "question", "override"]
TicketStatus = Literal["pending", "approved", "rejected", "expired", "outcome_unknown", "finished"]

Stamps = dict[str, str]
"""A hash of each thing that a call depends on, such as a file or a branch, by its name for a person."""

MAY_HAVE_RUN = "This call was started before, and it may have taken effect."


class Evidence(Struct):
    """A file as it was when the ticket was opened."""

    path: str
    content: str | None = None
    missing: bool = False


class FailedNotice(Struct):
    """A notice of a hold that did not get through. It never holds the address."""

    run_id: str
    ticket: str
    """Empty for a hold at the host's own prompt."""
    written_at: str
    """The file and line of its `notify` entry."""
    error: str
    at: datetime

    def __str__(self) -> str:
        hold = f"ticket {self.ticket}" if self.ticket else f"a prompt in run {self.run_id}"
        return f"The notice of {hold} failed ({self.written_at}): {self.error}"


class ShownChange(Struct):
    diff: str | None = None
    no_diff: list[str] = []


class Ticket(Struct, kw_only=True):
    """The packet, with its secrets masked."""

    id: str
    run_id: str
    kind: TicketKind
    status: TicketStatus = "pending"
    action: str
    tool_name: str | None = None
    arguments: Any = None
    """For an override, the extra amounts asked for."""
    cwd: str | None = None
    response: str | None = None
    diff: str | None = None
    """After an edit, that of the edited call."""
    no_diff: list[str] = []
    """A sentence on the files that the call writes and `diff` leaves out."""
    diff_before_edit: str | None = None
    risk: str | None = None
    reason: str
    hook_id: str | None = None
    code: str | None = None
    skill_id: str | None = None
    agent_type: str | None = None
    evidence: list[Evidence] = []
    options: list[str]
    preapprove: str | None = None
    """The tools.yaml entry that would let such calls run without asking."""
    checkpoint: str
    """What `goppi resume` takes."""
    created_at: datetime
    expires_at: datetime
    by: str | None = None
    answered_at: datetime | None = None
    note: str | None = None
    edited_arguments: dict[str, Any] | None = None
    failure: str | None = None
    """What the approved call gave, if it ran and failed."""
    failed_notices: list[FailedNotice] = []

    @property
    def summary(self) -> str:
        """The action with what it acts on, for a list."""
        given = {} if self.kind == "review" else self.arguments or {}
        values = (
            list(map(str, given.values()))
            if self.tool_name and len(given) == 1
            else [f"{k}={v}" for k, v in given.items()]
        )
        return f"{self.action}: {', '.join(values) or self.response or self.reason}"


class StoredTicket(Struct, omit_defaults=True):
    """The trace says where a ticket stands. The status kept here only spares a look at runs that are settled."""

    v: int
    ticket: Ticket
    event: Event | None = None
    """Not masked, and erased once the call can no longer run."""
    edit: dict[str, Any] | None = None
    """Likewise."""
    required_arguments: list[str] = []
    stamps: Stamps | None = None
    """As things stood when the ticket was opened. They are erased with the call."""
    edit_stamps: Stamps | None = None
    evidence_paths: list[str] = []
    machine: str | None = None
    """Where the stamps were taken."""
    edit_change: ShownChange | None = None

    def show_edit(self) -> None:
        """Once an edit is recorded, its diff takes the place of the agent's."""
        ticket, change = self.ticket, self.edit_change or ShownChange()
        if ticket.kind == "approval" and ticket.edited_arguments is not None and ticket.diff_before_edit is None:
            ticket.diff_before_edit, ticket.diff, ticket.no_diff = ticket.diff or "", change.diff, change.no_diff
            self.edit_change = None
