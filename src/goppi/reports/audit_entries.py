"""The audit log as a reader gets it, on the page and from `goppi approvals log`."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from goppi.core.decisions import BUDGET_REQUEST, CHANGES_ACCEPTED, CHANGES_UNDONE
from goppi.core.records import Record
from goppi.core.text import changed_values

_VERBS = {"approve": "approved", "reject": "rejected"}


class AuditEntry(Struct):
    record: Record
    verb: str
    subject: str
    values: dict[str, Any]
    """What was answered: the call's arguments, or the amounts of a budget."""
    changes: dict[str, Any] = {}
    """For an edit: by name, the value before and after."""


def audit_entries(records: Sequence[Record]) -> list[AuditEntry]:
    """A grant is stored as a lifted stop and an approval. It is one answer, so it is shown once."""
    grants = {(each.run_id, each.timestamp) for each in records if each.event == "on_approval" and each.granted}
    return [
        _entry(each)
        for each in records
        if each.event != "on_stop_lifted" or (each.run_id, each.timestamp) not in grants
    ]


def _entry(record: Record) -> AuditEntry:
    arguments = record.arguments or {}
    if record.granted:
        asked = arguments if record.code == BUDGET_REQUEST else record.granted
        return AuditEntry(record, "granted", "more budget", record.granted, changed_values(asked, record.granted))
    if record.code == BUDGET_REQUEST:
        return AuditEntry(record, "refused", "more budget", arguments)
    if record.event == "on_stop_lifted":
        return AuditEntry(record, "lifted", "the stop", {})
    if record.code == CHANGES_ACCEPTED:
        return AuditEntry(record, "accepted", "changes to protected files", arguments)
    if record.code == CHANGES_UNDONE:
        return AuditEntry(record, "undid", "changes to files", arguments)
    subject = record.tool_name or "an answer"
    if record.edited_arguments is not None:
        changes = changed_values(arguments, record.edited_arguments) | (record.detail or {}).get("cut_changes", {})
        return AuditEntry(record, "edited", subject, record.edited_arguments, changes)
    return AuditEntry(record, _VERBS.get(record.answer or "", "preapproved"), subject, arguments)
