"""Stores the sessions in hosts' transcripts as runs: masked, once only, and with no hook's vote."""

import heapq
import operator
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import groupby, islice
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, structs

from goppi.core.callers import Caller
from goppi.core.errors import Problem, UsageError, suggest
from goppi.core.events import Event
from goppi.core.masking import Masker
from goppi.core.records import Facts
from goppi.core.spending import Spending
from goppi.core.state import RunState
from goppi.core.storage import Store
from goppi.core.trace_hashes import TraceHashes
from goppi.engine.commit import plain_record
from goppi.engine.engine import Engine
from goppi.hosts.registry import HOSTS
from goppi.hosts.transcripts import Part, Timed, translate
from goppi.learning import forks
from goppi.runs.summaries import records_of

RECEIPT_FILE = "import.json"
RECEIPT_VERSION = 2
"""A run that an earlier version imported is rebuilt from its files, because that one counted differently."""

_BATCH = 256
_TOKEN_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "total_tokens")


class ImportedRun(Struct, kw_only=True):
    run_id: str
    status: Literal["imported", "updated", "unchanged", "kept"]
    """`kept`: the stored run has records that these files lack, such as those of a live hook, and was left alone."""
    files: list[str]
    tool_calls: int
    usage: dict[str, int]
    cost: float | None
    skipped: dict[str, int] = {}
    """Rows, by cause."""


class ImportReport(Struct, kw_only=True):
    runs: list[ImportedRun]
    skipped_rows: int
    unreadable: list[Problem]


class _Receipt(Struct):
    """Written before the trace and again after it, so an import that was cut off is done again."""

    v: int
    parts: list[Part]
    records: int | None = None
    run: ImportedRun | None = None


def import_transcripts(
    engine: Engine, host: str, paths: Sequence[Path], environ: Mapping[str, str] = os.environ
) -> ImportReport:
    """A folder stands for every transcript in it. A session's files become one run, under the session's id."""
    if host not in HOSTS:
        raise UsageError(f"There is no host '{host}'. {suggest(host, HOSTS)}")
    unreadable: list[Problem] = []
    sessions: dict[str, list[Part]] = defaultdict(list)
    with engine.store.exclusive("import"):
        for parts in _parts_of_each_session(host, paths, unreadable):
            run_id = _run_id_for(host, parts[0], sessions, engine.store)
            sessions[run_id] += [structs.replace(part, session_id=run_id) for part in parts]
        parents_first = sorted(sessions, key=lambda run_id: len(sessions[run_id][0].forked_from))
        done = {run_id: _import_session(engine, host, sessions[run_id], environ) for run_id in parents_first}
    runs = [done[run_id] for run_id in sessions]
    skipped = sum(sum(run.skipped.values()) for run in runs)
    return ImportReport(runs=runs, skipped_rows=skipped, unreadable=unreadable)


def _parts_of_each_session(host: str, paths: Sequence[Path], unreadable: list[Problem]) -> Iterator[list[Part]]:
    reader = HOSTS[host].transcript_reader
    kinds = " or ".join(pattern.removeprefix("*") for pattern in reader.files)
    for given in paths:
        files = sorted(file for each in reader.files for file in given.rglob(each)) if given.is_dir() else [given]
        if not files:
            unreadable.append(Problem(str(given), 0, f"the folder holds no {kinds} file."))
        for file in map(os.path.abspath, files):
            try:
                if parts := list(reader.parts(file)):
                    readable = [parts[0], *(part for part in parts[1:] if _can_read(part.path, unreadable))]
                    yield from (list(each) for _, each in groupby(readable, operator.attrgetter("session_id")))
                    continue
                other = next((name for name, each in HOSTS.items() if any(each.transcript_reader.parts(file))), None)
                fix = f"It is from {other}: run `goppi import {other}`." if other else f"Name a session's {kinds} file."
                unreadable.append(Problem(file, 0, f"the file holds no conversation of {host}. {fix}"))
            except OSError as error:
                unreadable.append(_unreadable(file, error))


def _can_read(file: str, unreadable: list[Problem]) -> bool:
    try:
        open(file, "rb").close()
    except OSError as error:
        unreadable.append(_unreadable(file, error))
        return False
    return True


def _unreadable(file: str, error: OSError) -> Problem:
    return Problem(file, 0, f"the file cannot be read ({error.strerror}).")


def _run_id_for(host: str, part: Part, sessions: Mapping[str, list[Part]], store: Store) -> str:
    """The session's id, with a number after it if another conversation has that id already."""
    run_id, number = part.session_id, 1
    while not part.thread:
        receipt = _receipt(store, run_id)
        taken = [*sessions.get(run_id, ()), *(receipt.parts if receipt else ())]
        if all(_is_one_conversation(host, part, other) for other in taken if not other.thread):
            break
        number += 1
        run_id = f"{part.session_id}-{number}"
    return run_id


def _is_one_conversation(host: str, part: Part, other: Part) -> bool:
    reader = HOSTS[host].transcript_reader
    return part.path == other.path or not os.path.isfile(other.path) or reader.is_one_conversation(part, other)


def _receipt(store: Store, run_id: str) -> _Receipt | None:
    saved = store.read_file(run_id, RECEIPT_FILE)
    return msgspec.json.decode(saved, type=_Receipt) if saved else None


def _import_session(engine: Engine, host: str, given: list[Part], environ: Mapping[str, str]) -> ImportedRun:
    store, run_id = engine.store, given[0].session_id
    earlier = _receipt(store, run_id)
    known = earlier.parts if earlier and earlier.run else []
    parts = _longest_of_each_thread([*given, *known])
    is_current = earlier and earlier.v >= HOSTS[host].transcript_reader.right_since
    if earlier and earlier.run and is_current and _sizes(parts) == _sizes(known):
        return structs.replace(earlier.run, status="unchanged")
    if store.has_run(run_id):
        stored = sum(1 for _ in store.trace(run_id).lines())
        if not earlier or earlier.records not in (None, stored) or not all(os.path.isfile(each.path) for each in parts):
            spent = Spending()
            for record in records_of(store, run_id):
                spent.add(record)
            return _described(run_id, "kept", parts, spent)
        store.remove_run(run_id)
        engine.forget(run_id)

    store.write_file(run_id, RECEIPT_FILE, msgspec.json.encode(_Receipt(RECEIPT_VERSION, parts)))
    skipped: Counter[str] = Counter()
    recorder = _Recorder(engine, Caller(environ=environ, tools=HOSTS[host].session.tools, replaying=True), skipped)
    count = recorder.store(run_id, _new_events(store, host, parts, skipped))
    run = _described(run_id, "updated" if known else "imported", parts, recorder.state.spent)
    run.skipped = dict(skipped)
    store.write_file(run_id, RECEIPT_FILE, msgspec.json.encode(_Receipt(RECEIPT_VERSION, parts, count, run)))
    return run


def _new_events(store: Store, host: str, parts: list[Part], skipped: Counter[str]) -> Iterator[Timed]:
    """The session's events in order of time, but for those that another file or run has too."""
    run_id, ancestors = parts[0].session_id, () if parts[0].thread else parts[0].forked_from
    undated = datetime.fromtimestamp(os.path.getmtime(parts[0].path), UTC)
    threads = {part.thread for part in parts}
    streams = [translate(part, HOSTS[host].transcript_reader(part, threads), undated, skipped) for part in parts]
    events = _as_a_run(heapq.merge(*streams, key=lambda timed: timed[0]), host)
    for ancestor in ancestors:
        forks.note_fork(store, run_id, ancestor)
    if counted := forks.counted_by_relatives(store, run_id, ancestors):
        events = forks.without_history(events, counted)
    return forks.without_copies(events, any(part.forked_from for part in parts[1:])) if parts[1:] else events


def _longest_of_each_thread(parts: list[Part]) -> list[Part]:
    """A transcript only grows, so of two copies the longer holds the other."""
    longest: dict[str, Part] = {}
    for part in sorted(parts, key=lambda part: -part.size):
        longest.setdefault(part.thread, part)
    return [longest[thread] for thread in sorted(longest)]


def _sizes(parts: list[Part]) -> dict[str, int]:
    return {part.thread: part.size for part in parts}


def _described(
    run_id: str, status: Literal["imported", "updated", "kept"], parts: list[Part], spent: Spending
) -> ImportedRun:
    usage = {name: getattr(spent.usage, name) for name in _TOKEN_COUNTS}
    files = [part.path for part in parts]
    return ImportedRun(
        run_id=run_id, status=status, files=files, tool_calls=spent.tool_calls, usage=usage, cost=spent.cost
    )


def _as_a_run(events: Iterable[Timed], host: str) -> Iterator[Timed]:
    """Puts a start and an end around the events, and keeps their times from going backwards."""
    latest, event = None, None
    for at, event in events:
        if latest is None:
            yield at, Event(event="on_run_start", run_id=event.run_id, cwd=event.cwd, detail={"imported_from": host})
        latest = max(latest or at, at)
        yield latest, event
    if latest and event:
        yield latest, Event(event="on_run_end", run_id=event.run_id, status="imported")


class _Recorder:
    """Writes what happened with the facts that the engine finds. What a policy says of it is for `replay` to tell."""

    def __init__(self, engine: Engine, caller: Caller, skipped: Counter[str]) -> None:
        self._engine, self._caller, self._masker = engine, caller, Masker(caller.environ)
        self._skipped = skipped
        self.state = RunState(str(engine.policy.root), hashes=TraceHashes(engine.hash_key))

    def store(self, run_id: str, events: Iterator[Timed]) -> int:
        journal, count = self._engine.store.trace(run_id), 0
        stored = self._lines(events)
        while lines := list(islice(stored, _BATCH)):
            with journal.locked():
                journal.append(*lines)
            count += len(lines)
        return count

    def _lines(self, events: Iterator[Timed]) -> Iterator[bytes]:
        for at, event in events:
            try:
                yield self._line(at, event)
            except (RecursionError, ValueError, OverflowError):  # Absurd nesting, paths or numbers.
                self._skipped["malformed"] += 1

    def _line(self, at: datetime, event: Event) -> bytes:
        root = None
        if self.state.start is None:
            root = self.state.root = event.cwd or self.state.root
        found = self._engine.finder.find(event, self._caller, self.state)
        facts = Facts(call_key=found.facts.call_key) if lacks_command(event) else found.facts
        record = plain_record(
            found.event, at, tier=facts.tier, arguments_hash=found.arguments_hash, facts=facts, root=root
        )
        record, line = self._masker.record(record)
        self.state.apply(record)
        return line


def lacks_command(event: Event) -> bool:
    """A transcript stripped of its text says that a shell ran, and nothing of what."""
    return event.tool_name == "shell" and event.host_tool is not None and not (event.arguments or {}).get("command")
