"""Prunes runs together with what suites and hosts keep about them, and spares what is still referred to."""

from goppi.calibration.queue import queued_answers
from goppi.engine.engine import Engine
from goppi.hosts.registry import HOSTS
from goppi.runs.pruning import Pruning, prune
from goppi.suites.upkeep import needed_trials, remove_emptied_suites


def prune_runs(
    engine: Engine, before: float, *, keep: int = 0, dry_run: bool = False, spares_latest: bool = False
) -> Pruning:
    """`spares_latest` keeps the last suite of each skill, with which the next one may be compared."""
    store = engine.store
    labelled = {answer.run_id for answer in queued_answers(store)}
    needed = labelled | needed_trials(store, spares_latest)
    report = prune(engine, before, keep=keep, dry_run=dry_run, needed=needed)
    report.removed_suites = list(remove_emptied_suites(store, set(report.removed), dry_run))
    if not dry_run:
        for host in HOSTS.values():
            host.session.forget_removed_runs(store)
    return report
