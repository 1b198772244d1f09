"""Removes old runs and what belongs to them alone, and never a run that waits for a person."""

import re
from collections.abc import Container

from msgspec import Struct

from goppi.calls.task_state import STATE_KIND
from goppi.core.records import decode_record
from goppi.core.state import RunState
from goppi.engine.audit_log import AuditLog
from goppi.engine.engine import Engine
from goppi.engine.notifications import FAILURES_KIND
from goppi.runs.index import RunFilter, open_index
from goppi.runtimes.conversation import CHECKPOINT_KIND

_BEARS_ON_WAITING = re.compile(rb'"(?:ticket|on_run_start|on_run_end|trial)"')


class Pruning(Struct, kw_only=True):
    removed: list[str] = []
    removed_suites: list[str] = []
    """Those whose trials are all gone."""
    kept_pending: list[str] = []
    """Old enough, but a person or a resume can still take them further."""
    kept_needed: list[str] = []
    """A baseline, a label or a running suite refers to them."""
    kept_unreadable: list[str] = []
    dry_run: bool


def prune(engine: Engine, before: float, *, keep: int, dry_run: bool, needed: Container[str]) -> Pruning:
    """Removes the runs whose last record is older than `before`, in seconds since the epoch, but the newest `keep`."""
    store, report = engine.store, Pruning(dry_run=dry_run)
    with open_index(store, engine.policy.folder) as index:
        old, unreadable = index.idle_since(before, keep), set(index.run_ids(RunFilter(status="unreadable")))
    if not dry_run:
        AuditLog(store).catch_up()
    for run_id in old:
        if run_id in unreadable:
            report.kept_unreadable.append(run_id)
        elif run_id in needed:
            report.kept_needed.append(run_id)
        else:
            (report.removed if _remove_unless_waiting(engine, run_id, dry_run) else report.kept_pending).append(run_id)
    # What follows goes by the runs that are left, so it also takes in those that were deleted by hand.
    if not dry_run:
        _erase_orphans(engine, before)
    return report


def _remove_unless_waiting(engine: Engine, run_id: str, dry_run: bool) -> bool:
    trace, state = engine.store.trace(run_id), RunState("")
    with trace.locked():  # So that no ticket is opened between the look and the removal.
        for line in filter(_BEARS_ON_WAITING.search, trace.lines()):
            state.apply(decode_record(line))
        now, tickets = engine.clock(), state.tickets.values()
        if any(ticket.status in ("pending", "approved") and not ticket.is_expired(now) for ticket in tickets):
            return False
        is_hosts = state.start and state.start.host and not state.trial  # goppi has nothing of it to resume.
        if state.end and state.end.status == "pending" and not is_hosts:
            return False
        if not dry_run:
            if state.trial and state.trial.unmasked:
                engine.terms.erase(run_id)
            if tickets:
                engine.tickets.erase(*state.tickets)
            engine.store.remove_run(run_id)
    return True


def _erase_orphans(engine: Engine, before: float) -> None:
    """Tickets and checkpoints hold unmasked data, which must not outlive its run."""
    store = engine.store
    engine.originals.erase_abandoned()
    # A ticket is stored just before its record, so a new one may not have a run yet.
    before = min(before, engine.clock().timestamp() - 60)
    old = [stored.ticket for stored in engine.tickets.all() if stored.ticket.created_at.timestamp() < before]
    engine.tickets.erase(*(ticket.id for ticket in old if not store.has_run(ticket.run_id)))
    for kind in (FAILURES_KIND, STATE_KIND):
        for run_id in store.journal_names(kind):
            if not store.has_run(run_id):
                store.remove_journal(kind, run_id)
    checkpoints = store.documents.all(CHECKPOINT_KIND)
    store.documents.erase(CHECKPOINT_KIND, *(key for key in checkpoints if not any(map(store.has_run, _owners(key)))))


def _owners(checkpoint_key: str) -> list[str]:
    """A checkpoint's key is its run's id, and for a workflow's step a hyphen and the step's id after that."""
    return [checkpoint_key, *(checkpoint_key[: hyphen.start()] for hyphen in re.finditer("-", checkpoint_key))]
