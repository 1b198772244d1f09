"""Finds and reads stored suites. Nothing here calls an agent or writes."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from msgspec import structs

from goppi.core.errors import GoppiError, StoreError, UsageError
from goppi.core.events import TOOL_EVENTS
from goppi.engine.engine import Engine
from goppi.engine.notifications import warn
from goppi.runs.checks import HookDigest
from goppi.runs.report import evaluation_of_trace, stream_records
from goppi.runs.results import Evaluation, evaluations_of, read_evaluation
from goppi.runs.status import CUT_OFF
from goppi.runs.suite_locks import is_running
from goppi.runtimes.opening import capabilities_of
from goppi.suites.comparing import compare, read_report
from goppi.suites.correction import corrected_rates
from goppi.suites.gates import overall
from goppi.suites.journal import KIND, Attempt, Closed, SuiteJournal, decode_entry, options_in, suite_ids
from goppi.suites.plan import TrialOrder
from goppi.suites.results import SuiteReport
from goppi.suites.summary import summarize

__all__ = [
    "LATEST",
    "ReportLoader",
    "compare",
    "find_report",
    "latest_evaluations",
    "list_suites",
    "load_report",
    "regraded_trial",
    "resolve_suite",
    "suite_ids",
]

LATEST = "latest"

ReportLoader = Callable[[Engine, str], SuiteReport]
"""`load_report`, or something that keeps what it gave."""

_CALL_EVENTS = TOOL_EVENTS | {"pre_model_call", "on_cost_update"}


def list_suites(engine: Engine, limit: int | None = None, load: ReportLoader | None = None) -> list[SuiteReport]:
    """Newest first, each without its cases. One that cannot be read is left out, with a warning."""
    reports = []
    for suite_id in suite_ids(engine.store)[:limit]:
        try:
            lines = engine.store.journal(KIND, suite_id).lines()
            if first := next(lines, None):
                last = decode_entry(deque(chain([first], lines), maxlen=1)[0])
                report = last.summary if isinstance(last, Closed) else (load or load_report)(engine, suite_id)
                reports.append(structs.replace(report, chosen=report.chosen or options_in(first).chosen))
        except StoreError:
            raise
        except GoppiError as error:
            warn(f"Suite {suite_id} is left out. {error}")
    return [structs.replace(report, cases=[]) for report in reports]


def resolve_suite(engine: Engine, name: str) -> str | None:
    """The id of the suite that `name` is, or `latest` stands for."""
    known = suite_ids(engine.store)
    if name == LATEST and not known:
        raise UsageError("No suite has run in this workspace yet. Start one with `goppi run`.")
    return known[0] if name == LATEST else name if name in known else None


def load_report(engine: Engine, suite_id: str) -> SuiteReport:
    """With the cost of the trials that a crash cut off."""
    journal = SuiteJournal.load(engine.store, suite_id)
    if not journal.is_closed and is_running(engine.store, suite_id):
        return structs.replace(report_of(engine, journal), is_running=True)
    # It may have ended since it was read.
    if not journal.is_closed and not (journal := SuiteJournal.load(engine.store, suite_id)).is_closed:
        for case, order in list(interrupted_trials(engine, journal)):
            evaluation = read_evaluation(engine.store, run_id := order.run_id) or evaluation_of_trace(
                run_id, engine.state(run_id), HookDigest(stream_records(engine, run_id)), CUT_OFF
            )
            journal.apply(Attempt(case, evaluation.as_result(), journal.elapsed))
    return report_of(engine, journal)


def latest_evaluations(engine: Engine, suite_id: str) -> list[Evaluation]:
    """Of each trial's last attempt."""
    journal = SuiteJournal.load(engine.store, suite_id)
    results = [attempts[-1] for attempts in journal.attempts.values()]
    return evaluations_of(engine.store, results, journal.plan.rescored_from and suite_id)


def regraded_trial(engine: Engine, suite_id: str, run_id: str) -> Evaluation | None:
    """As a suite that graded it again has it. None for any other suite, where the run's own result stands."""
    journal = SuiteJournal.load(engine.store, suite_id)
    result = next((each for each in journal.paid_for() if each.run_id == run_id), None)
    if result is None or not journal.plan.rescored_from:
        return None
    return read_evaluation(engine.store, run_id, suite_id) or Evaluation(**structs.asdict(result), suite_id=suite_id)


def find_report(engine: Engine, reference: str) -> SuiteReport:
    """By a suite's id, `latest`, or the path of a saved report."""
    if Path(reference).is_file() or reference.endswith(".json"):
        return read_report(Path(reference))
    return load_report(engine, resolve_suite(engine, reference) or reference)


def report_of(engine: Engine, journal: SuiteJournal) -> SuiteReport:
    report = summarize(journal)
    report.corrected = corrected_rates(engine, report)
    report.unfired_hooks = _unfired_hooks(engine, report)
    if baseline := journal.baseline:
        with contextlib.suppress(UsageError):  # An early stop may have reached none of the baseline's cases.
            report.baseline = compare(baseline, report)
        # With no gate to miss, a suite that ran only a part of its trials has still not passed.
        is_whole = report.baseline and (report.gates or not report.incomplete)
        outcomes = [report.baseline.outcome] if report.baseline else []
        report.outcome = overall([report.outcome, *outcomes, "met" if is_whole else "incomplete"])
    return report


def _unfired_hooks(engine: Engine, report: SuiteReport) -> list[str]:
    trials = (trial for case in report.cases for trial in case.trials)
    if capabilities_of(report.runtime).sees_every_call or any(each.tool_calls or each.model_calls for each in trials):
        return []
    return [
        hook.id
        for binding in engine.bindings
        if binding.events <= _CALL_EVENTS and engine.policy.scope_of((hook := binding.hook).at.file) != "default"
        if hook.id not in report.interventions and hook.applies_to_any(report.skills)
    ]


def interrupted_trials(engine: Engine, journal: SuiteJournal) -> Iterator[tuple[int, TrialOrder]]:
    """The case and order of each run with a trace and no line in the journal. Only for a suite that is not running."""
    plan = journal.plan
    for slot in plan.order():
        attempts = journal.attempts.get(slot, [])
        if attempts and attempts[-1].status not in ("error", "not_run"):
            continue
        if engine.store.has_run(run_id := plan.run_id(slot, len(attempts))):
            yield slot[0], TrialOrder(suite_id=plan.suite_id, run_id=run_id, case=plan.cases[slot[0]], trial=slot[1])
