"""Removes old runs, and never one that waits for a person."""

from msgspec import Struct

from goppi.core.errors import GoppiError
from goppi.engine.engine import Engine
from goppi.learning.run_index import open_index


class Pruning(Struct, kw_only=True):
    removed: list[str]
    kept_pending: list[str]
    """Old enough, but a person or a resume can still take them further."""
    kept_unreadable: list[str]
    dry_run: bool


def prune(engine: Engine, before: float, *, keep: int = 0, dry_run: bool = False) -> Pruning:
    """Removes the runs whose last record is older than `before`, in seconds since the epoch, but the newest `keep`."""
    with open_index(engine.store, engine.policy.folder) as index:
        old = index.idle_since(before, keep)
    report = Pruning(removed=[], kept_pending=[], kept_unreadable=[], dry_run=dry_run)
    tickets: list[str] = []
    for run_id in old:
        try:
            # Under the run's lock, so that no ticket is opened between the look and the removal.
            with engine.log(run_id) as state:
                now = engine.clock()
                is_waiting = any(
                    ticket.status in ("pending", "approved") and not ticket.is_expired(now)
                    for ticket in state.tickets.values()
                )
                if is_waiting or (state.end and state.end.status == "pending"):
                    report.kept_pending.append(run_id)
                    continue
                report.removed.append(run_id)
                if not dry_run:
                    tickets += state.tickets
                    if state.trial and state.trial.unmasked:
                        engine.terms.erase(run_id)
                    engine.store.remove_run(run_id)
        except GoppiError:
            report.kept_unreadable.append(run_id)
        finally:
            engine.forget(run_id)
    if tickets:
        engine.tickets.erase(*tickets)
    return report
