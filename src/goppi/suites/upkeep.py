"""Changes a stored suite without running a trial: trials that were cut off, people's verdicts, and removal."""

import contextlib
from collections.abc import Iterator

from msgspec import structs

from goppi.core.errors import GoppiError
from goppi.core.storage import Store
from goppi.engine.engine import Engine
from goppi.runs.suite_locks import try_lock
from goppi.suites.active_run import is_answered, take_verdict
from goppi.suites.columns import remove_matrix_plan
from goppi.suites.journal import KIND, Attempt, Closed, SuiteJournal, suite_ids
from goppi.suites.reading import interrupted_trials, report_of
from goppi.suites.results import SuiteReport
from goppi.suites.trial import cut_off

__all__ = [
    "close",
    "cut_off",
    "end_interrupted",
    "lost_runs",
    "needed_trials",
    "remove_emptied_suites",
    "take_verdicts",
    "try_lock",
]


def close(engine: Engine, journal: SuiteJournal) -> SuiteReport:
    report = report_of(engine, journal)
    journal.add(Closed(structs.replace(report, cases=[])))
    return report


def end_interrupted(engine: Engine, journal: SuiteJournal) -> None:
    for case, order in interrupted_trials(engine, journal):
        journal.add(Attempt(case, cut_off(engine, order), journal.elapsed))


def lost_runs(engine: Engine, suite_id: str) -> list[str]:
    """Ends the trials that a killed `goppi run` left behind, and names them. A new suite has none."""
    if suite_id not in suite_ids(engine.store):
        return []
    interrupted = interrupted_trials(engine, SuiteJournal.load(engine.store, suite_id))
    return [cut_off(engine, order).run_id or "" for _, order in interrupted]


def take_verdicts(engine: Engine, suite_id: str, only_run: str | None = None) -> SuiteReport | None:
    """Ends the trials that lacked only the verdict that a person has now given. The new report, if any did.

    A suite that is running is left alone: it calls this itself once it has let go of its lock.
    """
    store = engine.store
    # The first lock makes two reviewers wait for each other.
    with store.exclusive(f"verdicts-{suite_id}"), try_lock(store, suite_id) as is_idle:
        if not is_idle or suite_id not in suite_ids(store):
            return None
        journal, has_changed = SuiteJournal.load(store, suite_id), False
        if not journal.is_closed:
            end_interrupted(engine, journal)
        for (case, _), (*_, last) in list(journal.attempts.items()):
            if last.status != "pending" or not last.run_id or only_run not in (None, last.run_id):
                continue
            is_due = is_answered(engine, last.run_id, last.ticket, or_expired=False)
            if is_due and (evaluation := take_verdict(engine, last.run_id)):
                journal.add(Attempt(case, evaluation.as_result(), journal.elapsed))
                has_changed = True
        return close(engine, journal) if has_changed else None


def needed_trials(store: Store, spares_latest: bool) -> set[str]:
    """Those of running suites and of baselines, and on request those of each skill's last suite or matrix."""
    trials: set[str] = set()
    baselines: set[str] = set()
    skills: set[str | None] = set()
    matrices: set[str | None] = set()
    for suite_id in suite_ids(store):  # Newest first, so a suite comes before its baseline.
        with contextlib.suppress(GoppiError), try_lock(store, suite_id) as is_idle:
            journal = SuiteJournal.load(store, suite_id)
            own_skills = {case.skill_id for case in journal.plan.cases}
            is_latest = spares_latest and journal.is_closed and not own_skills <= skills
            matrix_id = journal.plan.options.matrix_id
            if is_latest or suite_id in baselines or not is_idle or (matrix_id and matrix_id in matrices):
                matrices.add(matrix_id)
                trials.update(result.run_id for result in journal.paid_for() if result.run_id)
            if journal.is_closed:
                skills |= own_skills
            if journal.baseline:
                baselines.add(journal.baseline.suite_id)
    return trials


def remove_emptied_suites(store: Store, removed: set[str], dry_run: bool) -> Iterator[str]:
    """Those whose trials are all gone, or among the `removed` runs."""
    for suite_id in suite_ids(store):
        with try_lock(store, suite_id) as is_idle:
            try:
                journal = SuiteJournal.load(store, suite_id)
            except GoppiError:
                continue
            trials = {result.run_id for result in journal.paid_for() if result.run_id}
            if is_idle and trials and not any(map(store.has_run, trials - removed)):
                if not dry_run:
                    if journal.plan.matrix_id:
                        remove_matrix_plan(store, journal.plan.matrix_id)
                    store.remove_journal(KIND, suite_id)
                yield suite_id
