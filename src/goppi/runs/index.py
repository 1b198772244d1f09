"""A summary of every stored run, kept in SQLite. It is only a cache: delete the file and it is built again.

Every question first brings it up to date, by reading the traces whose size or time has changed.
"""

import contextlib
import sqlite3
import time
import unicodedata
from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, astuple

from goppi.core.errors import UsageError
from goppi.core.storage import Store
from goppi.runs.cores import map_runs
from goppi.runs.periods import ALWAYS, Period
from goppi.runs.status import CUT_OFF
from goppi.runs.suite_locks import is_known_idle
from goppi.runs.summaries import Activity, RunSummary, summarize
from goppi.store.local import LocalStore

INDEX_VERSION = 7
"""Raise it with any change to a summary or a tally."""

_SECONDS_TO_END = 10
"""A run that was resumed after a stop has its old eval.json for a moment after its new end."""

_OPEN_TRIAL = "status = 'open' AND suite_id IS NOT NULL"
_SCHEMA = f"""
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS runs (
    run_id TEXT PRIMARY KEY, size INTEGER, modified REAL, started REAL, updated REAL,
    status TEXT, skill_id TEXT, suite_id TEXT, words TEXT, expires REAL, summary BLOB, activity BLOB
);
CREATE INDEX IF NOT EXISTS newest ON runs (updated, run_id);
CREATE INDEX IF NOT EXISTS freshness ON runs (run_id, size, modified);
CREATE INDEX IF NOT EXISTS expiring ON runs (expires) WHERE expires IS NOT NULL;
CREATE INDEX IF NOT EXISTS open_trials ON runs (suite_id) WHERE {_OPEN_TRIAL};
CREATE TEMP TABLE stored (run_id TEXT PRIMARY KEY, size INTEGER, modified REAL) WITHOUT ROWID;
"""
_STALE = """
CREATE TEMP TABLE stale AS SELECT * FROM stored WHERE NOT EXISTS (
    SELECT 1 FROM runs INDEXED BY freshness
    WHERE (run_id, size, modified) = (stored.run_id, stored.size, stored.modified)
)
"""
_CHOSEN = """
updated >= :since AND started < :until AND (:status IS NULL OR status = :status)
AND (:skill_id IS NULL OR skill_id = :skill_id) AND (:suite_id IS NULL OR suite_id = :suite_id)
AND (:with_trials OR suite_id IS NULL) AND (:search = '' OR has_words(words, :search))
"""

_encode = msgspec.msgpack.Encoder().encode
_summary = msgspec.json.Decoder(RunSummary).decode
_activity = msgspec.msgpack.Decoder(Activity).decode


class RunFilter(Struct, frozen=True, kw_only=True):
    period: Period = ALWAYS
    status: str | None = None
    skill_id: str | None = None
    suite_id: str | None = None
    with_trials: bool = True
    search: str = ""
    """Words that are all in its id, the start of its prompt, its case, skill, host, branch or stopping hook."""

    def values(self) -> dict[str, object]:
        return {**asdict(self), "since": self.period.since, "until": self.period.until, "search": _folded(self.search)}


EVERY_RUN = RunFilter()


class RunPage(Struct):
    total: int
    """How many runs the filter chose, on all pages."""
    runs: list[RunSummary]


def list_runs(
    store: Store, workspace: Path, chosen: RunFilter = EVERY_RUN, limit: int = 50, offset: int = 0
) -> RunPage:
    """One page of runs, the most recently active first. `workspace` is `policy.folder`."""
    with open_index(store, workspace) as index:
        return RunPage(sum(index.statuses(chosen).values()), list(index.summaries(chosen, limit, offset)))


def choose_runs(store: Store, workspace: Path, names: Sequence[str], chosen: RunFilter = EVERY_RUN) -> list[str]:
    """The runs that `names` stand for, each a run's id or a suite's. With no name, all that the filter chooses."""
    if chosen == EVERY_RUN and all(map(store.has_run, names)):
        return list(dict.fromkeys(names)) or [run.run_id for run in sorted(store.runs(), key=attrgetter("modified"))]
    with open_index(store, workspace) as index:
        filtered = index.run_ids(chosen)
        named: set[str] = set()
        for name in names:
            if not (found := [name] if store.has_run(name) else index.run_ids(RunFilter(suite_id=name))):
                raise UsageError(f"There is no run or suite '{name}'.")
            named.update(found)
    return [run_id for run_id in filtered if run_id in named or not names]


class RunIndex:
    def __init__(self, database: sqlite3.Connection, store: Store) -> None:
        self._database, self._store = database, store

    def statuses(self, chosen: RunFilter) -> dict[str, int]:
        query = f"SELECT status, count(*) FROM runs WHERE +{_CHOSEN} GROUP BY status"
        return dict(self._database.execute(query, chosen.values()))

    def summaries(self, chosen: RunFilter, limit: int = -1, offset: int = 0) -> Iterator[RunSummary]:
        query = f"SELECT summary FROM runs WHERE {_CHOSEN} ORDER BY updated DESC, run_id DESC LIMIT :most OFFSET :skip"
        rows = self._database.execute(query, chosen.values() | {"most": limit, "skip": offset})
        return (_summary(summary) for (summary,) in rows)

    def run_ids(self, chosen: RunFilter) -> list[str]:
        """Oldest first."""
        query = f"SELECT run_id FROM runs WHERE {_CHOSEN} ORDER BY updated, run_id"
        return [run_id for (run_id,) in self._database.execute(query, chosen.values())]

    def idle_since(self, moment: float, but_newest: int) -> list[str]:
        newest_first = "SELECT run_id, min(updated, modified) AS last FROM runs ORDER BY last DESC LIMIT -1 OFFSET ?"
        query = f"SELECT run_id FROM ({newest_first}) WHERE last < ?"
        return [run_id for (run_id,) in self._database.execute(query, (but_newest, moment))]

    def activities(self, chosen: RunFilter) -> Iterator[Activity]:
        """What happened within the period. A run that crosses one of its ends is read again from its trace."""
        query = f"SELECT run_id, started >= :since AND updated < :until, activity FROM runs WHERE +{_CHOSEN}"
        for run_id, is_inside, activity in self._database.execute(query, chosen.values()):
            yield _activity(activity) if is_inside else summarize(self._store, run_id, chosen.period)[1]


@contextlib.contextmanager
def open_index(store: Store, workspace: Path) -> Iterator[RunIndex]:
    """The index, up to date. It is locked meanwhile, so take what you need and leave."""
    local = store if isinstance(store, LocalStore) else LocalStore(workspace / "runs")
    path = local.folder / ".goppi" / f"run-index-{INDEX_VERSION}.db"
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(local.exclusive("run-index"))
            path.touch(0o600)
            database = _refreshed(sqlite3.connect(path), store)
        except (OSError, sqlite3.DatabaseError):  # A read-only folder, a full disk or a damaged cache.
            with contextlib.suppress(OSError):
                path.unlink()
            database = _refreshed(sqlite3.connect(":memory:"), store)
        with contextlib.closing(database):
            yield RunIndex(database, store)


def _refreshed(database: sqlite3.Connection, store: Store) -> sqlite3.Connection:
    try:
        database.create_function("has_words", 2, lambda text, words: all(map(text.__contains__, words.split())))
        database.executescript(_SCHEMA)
        with database:
            database.executemany("INSERT OR IGNORE INTO stored VALUES (?, ?, ?)", map(astuple, store.runs()))
            database.execute("DELETE FROM runs WHERE run_id NOT IN (SELECT run_id FROM stored)")
            database.execute("DELETE FROM runs WHERE expires <= ?", [time.time()])
            database.execute(_STALE)
            rows = map_runs(store, lambda run: _row(store, *run), database.execute("SELECT * FROM stale"))
            database.executemany("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            _mark_cut_off(database, store)
    except BaseException:
        database.close()
        raise
    return database


def _mark_cut_off(database: sqlite3.Connection, store: Store) -> None:
    """The open trials of suites that no process runs. Their rows are made anew each time, so a resume is seen."""
    trials = database.execute(f"SELECT suite_id, summary FROM runs WHERE {_OPEN_TRIAL}").fetchall()
    idle = {suite_id for suite_id in dict(trials) if is_known_idle(store, suite_id)}
    for summary in (_summary(each) for suite_id, each in trials if suite_id in idle):
        summary.status = CUT_OFF.status
        changed = (summary.status, msgspec.json.encode(summary), summary.run_id)
        database.execute("UPDATE runs SET status = ?, summary = ? WHERE run_id = ?", changed)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold().encode(errors="replace").decode()


def _row(store: Store, run_id: str, size: int, modified: float) -> tuple[object, ...]:
    summary, activity = summarize(store, run_id)
    started, updated = summary.started.timestamp(), summary.updated.timestamp()
    if updated <= 0:  # The trace tells no time.
        started = updated = modified
    # Its eval.json may yet be written or replaced while the trace stays as it is, so it must not look up to date.
    is_fresh = summary.status == "failed" and not summary.suite_id and time.time() - modified < _SECONDS_TO_END
    may_change = is_fresh or summary.status in ("open", "pending")
    if may_change and (summary.suite_id or store.read_file(run_id, "eval.json")):
        size = -1
    named = (run_id, summary.prompt, summary.case_id, summary.skill_id, summary.host, summary.branch)
    words = _folded(" ".join(filter(None, (*named, summary.stopping_hook, summary.stopped_by))))
    expires = summary.waits_until.timestamp() if summary.waits_until and summary.status == "pending" else None
    filters = (summary.status, summary.skill_id, summary.suite_id, words, expires)
    return (run_id, size, modified, started, updated, *filters, msgspec.json.encode(summary), _encode(activity))
