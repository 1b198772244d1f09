"""Notes when a suite stubs tools for an agent that goppi cannot follow, so that workers elsewhere can be careful."""

import contextlib
import functools
import time
from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from goppi.core.errors import GoppiError
from goppi.core.storage import Store
from goppi.engine.engine import Engine
from goppi.runs.suite_locks import is_running, try_lock
from goppi.store.local import LocalStore
from goppi.suites.cases import ReadyCase
from goppi.suites.journal import SuiteJournal, suite_ids
from goppi.suites.reading import interrupted_trials

_KIND = "stub_periods"
_KEPT_SECONDS = 30 * 24 * 3600
_CLOCK_ERROR_SECONDS = 2

_store_at = functools.cache(LocalStore)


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
def stub_period(engine: Engine, suite_id: str, runtime: str, cases: Collection[ReadyCase]) -> Iterator[None]:
    """Around the trials, while the suite's lock is held."""
    tools = sorted({name for case in cases for name in case.stubs})
    if not tools or not cannot_be_followed(runtime):
        yield
        return
    period = StubPeriod(suite_id=suite_id, tools=tools, is_served=not runtime.startswith("command:"), began=time.time())
    with contextlib.ExitStack() as noted:
        noted.enter_context(_noted_in(engine.store, period))
        if folder := _users_folder(engine):
            with contextlib.suppress(OSError, GoppiError):  # The home may be read-only.
                noted.enter_context(try_lock(store := _store_at(folder), suite_id))
                noted.enter_context(_noted_in(store, period))
        yield


def cannot_be_followed(runtime: str) -> bool:
    return runtime.partition(":")[0] in ("command", "http", "https")


def _users_folder(engine: Engine) -> Path | None:
    """For this user's workers on this machine, whatever their store."""
    return engine.policy.state and engine.policy.state / "stubbing"


@contextlib.contextmanager
def _noted_in(store: Store, period: StubPeriod) -> Iterator[None]:
    old = [key for key, each in _stored(store).items() if (each.ended or each.began) < period.began - _KEPT_SECONDS]
    store.documents.erase(_KIND, *old)
    period.save(store)
    try:
        yield
    finally:
        period.ended = time.time()
        period.save(store)


def periods_stubbing(engine: Engine, tool: str) -> list[StubPeriod]:
    periods, folder = _periods_in(engine.store, tool), _users_folder(engine)
    others = _periods_in(_store_at(folder), tool) if folder and folder.is_dir() else []
    return periods + [each for each in others if all(each.suite_id != own.suite_id for own in periods)]


def _periods_in(store: Store, tool: str) -> list[StubPeriod]:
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
