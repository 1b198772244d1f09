"""Keeps each ticket's packet, and its unmasked call for as long as that may still run."""

import msgspec

from goppi.core.errors import StoreError, UsageError
from goppi.core.masking import encode
from goppi.core.storage import Store
from goppi.core.tickets import TICKET_VERSION, StoredTicket, TicketStatus
from goppi.engine.notifications import warn

_KIND = "ticket"


class TicketBox:
    def __init__(self, store: Store) -> None:
        self._store = store

    def get(self, ticket_id: str) -> StoredTicket | None:
        stored = self._store.documents.get(_KIND, ticket_id)
        return _decode(ticket_id, stored) if stored else None

    def all(self) -> list[StoredTicket]:
        """One that is damaged is left out, with a warning."""
        tickets = []
        for ticket_id, content in self._store.documents.all(_KIND).items():
            try:
                tickets.append(_decode(ticket_id, content))
            except UsageError as error:
                warn(str(error))
        return tickets

    def put(self, stored: StoredTicket) -> None:
        self._store.documents.put(_KIND, stored.ticket.id, encode(stored))

    def close(self, stored: StoredTicket, status: TicketStatus) -> None:
        stored.ticket.status, stored.event, stored.edit = status, None, None
        stored.stamps = stored.edit_stamps = None
        self.put(stored)

    def erase(self, *ticket_ids: str) -> None:
        self._store.documents.erase(_KIND, *ticket_ids)


def _decode(ticket_id: str, content: bytes) -> StoredTicket:
    try:
        stored = msgspec.json.decode(content, type=StoredTicket)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UsageError(f"Ticket {ticket_id} is damaged and cannot be answered ({error}).") from None
    if stored.v > TICKET_VERSION:
        raise StoreError(f"A ticket has format {stored.v}; this goppi reads up to {TICKET_VERSION}. Upgrade goppi.")
    return stored
