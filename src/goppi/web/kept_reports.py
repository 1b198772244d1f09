"""Keeps suites' reports between requests, because working out one of 10,000 cases takes longer than a page may."""

import threading
from collections import OrderedDict, deque

from goppi.engine.engine import Engine
from goppi.evaluators.calibrations import calibrations
from goppi.runs.suite_locks import is_running
from goppi.suites.journal import KIND
from goppi.suites.reading import load_report
from goppi.suites.results import SuiteReport

_MOST_TRIALS = 100_000


class KeptReports:
    def __init__(self) -> None:
        self._kept: OrderedDict[str, tuple[object, SuiteReport]] = OrderedDict()
        self._lock = threading.Lock()

    def load(self, engine: Engine, suite_id: str) -> SuiteReport:
        """As `load_report`. Requests share the report, so none may change it."""
        sources = _sources_of(engine, suite_id)
        known, report = self._kept.get(suite_id, (None, None))
        if report is None or known != sources:
            report = load_report(engine, suite_id)
        with self._lock:
            self._kept[suite_id] = (sources, report)
            self._kept.move_to_end(suite_id)
            while len(self._kept) > 1 and sum(each.planned for _, each in self._kept.values()) > _MOST_TRIALS:
                self._kept.popitem(last=False)
        return report


def _sources_of(engine: Engine, suite_id: str) -> object:
    """What a report is made from. A journal only grows, and an edited policy makes a new engine."""
    end = deque(enumerate(engine.store.journal(KIND, suite_id).lines()), maxlen=1)
    return engine, end, bool(end) and is_running(engine.store, suite_id), calibrations(engine.store)
