"""Notes when a suite stubs tools for an agent that goppi cannot follow, so that workers elsewhere can be careful."""

import contextlib
import time
from collections.abc import Collection, Iterator

import msgspec
from msgspec import Struct

from goppi.core.storage import Store
from goppi.engine.engine import Engine
from goppi.suites.cases import ReadyCase
from goppi.suites.journal import SuiteJournal, is_running, suite_ids
from goppi.suites.reading import interrupted_trials

_KIND = "stub_periods"
_KEPT_SECONDS = 30 * 24 * 3600
_CLOCK_ERROR_SECONDS = 2


class StubPeriod(Struct, kw_only=True):
    suite_id: str
    tools: list[str]
    is_served: bool
    """The agent is a server, whose process belongs to no trial."""
    began: float
    ended: float | None = None

    def covers(self, moment: float) -> bool:
        return self.began - _CLOCK_ERROR_SECONDS <= moment <= (self.ended or moment) + _CLOCK_ERROR_SECONDS

    def save(self, store: Store) -> None:
        store.documents.put(_KIND, f"{self.suite_id}-{self.began}", msgspec.json.encode(self))


@contextlib.contextmanager
def stub_period(store: Store, suite_id: str, runtime: str, cases: Collection[ReadyCase]) -> Iterator[None]:
    """Around the trials, while the suite's lock is held."""
    kind, tools = runtime.partition(":")[0], sorted({name for case in cases for name in case.stubs})
    if not tools or kind not in ("command", "http", "https"):
        yield
        return
    period = StubPeriod(suite_id=suite_id, tools=tools, is_served=kind != "command", began=time.time())
    old = [key for key, each in _stored(store).items() if (each.ended or each.began) < period.began - _KEPT_SECONDS]
    store.documents.erase(_KIND, *old)
    period.save(store)
    try:
        yield
    finally:
        period.ended = time.time()
        period.save(store)


def periods_stubbing(store: Store, tool: str) -> list[StubPeriod]:
    """That of a suite which was killed ends when this first notices."""
    periods = [each for each in _stored(store).values() if tool in each.tools]
    for period in periods:
        if period.ended is None and not is_running(store, period.suite_id):
            period.ended = time.time()
            period.save(store)
    return periods


def trials_under_way(engine: Engine, period: StubPeriod, since: float) -> list[str]:
    """The runs that had begun by then, and have not ended."""
    if period.ended or period.suite_id not in suite_ids(engine.store):
        return []
    orders = interrupted_trials(engine, SuiteJournal.load(engine.store, period.suite_id))
    states = {order.run_id: engine.state(order.run_id) for _, order in orders}
    return [
        run_id
        for run_id, state in states.items()
        if state.start and not state.end and state.start.timestamp.timestamp() <= since + _CLOCK_ERROR_SECONDS
    ]


def _stored(store: Store) -> dict[str, StubPeriod]:
    return {key: msgspec.json.decode(value, type=StubPeriod) for key, value in store.documents.all(_KIND).items()}
