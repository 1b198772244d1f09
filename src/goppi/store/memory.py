"""A store that keeps nothing past its process, for replays and for trying a policy."""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager

from goppi.core.storage import JournalReplaced, StoredRun

_TRACE = "trace"


class _Lines:
    def __init__(self) -> None:
        self.lines: list[tuple[object, bytes]] = []
        """Each with the journal that appended it."""
        self.modified = 0.0


class _MemoryJournal:
    def __init__(self, store: "MemoryStore", key: tuple[str, str]) -> None:
        self._store, self._key = store, key
        self._read: _Lines | None = None
        self._position = 0

    def lines(self) -> Iterator[bytes]:
        return (line for _, line in self._store.journals.get(self._key, _Lines()).lines)

    def unseen(self) -> list[bytes]:
        current = self._store.journals.get(self._key)
        if self._read and self._read is not current:
            self._read, self._position = None, 0
            raise JournalReplaced(f"{self._key[1]} was replaced.")
        fresh = current.lines[self._position :] if current else []
        self._read, self._position = current, self._position + len(fresh)
        return [line for writer, line in fresh if writer is not self]

    def locked(self) -> AbstractContextManager[object]:
        return self._store.locks[self._key]

    def append(self, *lines: bytes, sync: bool = False) -> None:
        journal = self._store.journals.setdefault(self._key, _Lines())
        journal.lines.extend((self, line) for line in lines)
        journal.modified = time.time()
        self._read = self._read or journal


class _MemoryDocuments:
    def __init__(self) -> None:
        self._kinds: dict[str, dict[str, bytes]] = defaultdict(dict)

    def get(self, kind: str, key: str) -> bytes | None:
        return self._kinds[kind].get(key)

    def all(self, kind: str) -> dict[str, bytes]:
        return dict(self._kinds[kind])

    def put(self, kind: str, key: str, value: bytes) -> None:
        self._kinds[kind][key] = value

    def erase(self, kind: str, *keys: str) -> None:
        for key in keys:
            self._kinds[kind].pop(key, None)


class MemoryStore:
    def __init__(self) -> None:
        self.documents = _MemoryDocuments()
        self.journals: dict[tuple[str, str], _Lines] = {}
        self.locks: dict[tuple[str, str], threading.Lock] = defaultdict(threading.Lock)
        self._files: dict[str, dict[str, bytes]] = defaultdict(dict)

    def trace(self, run_id: str) -> _MemoryJournal:
        return self.journal(_TRACE, run_id)

    def runs(self) -> Iterator[StoredRun]:
        for run_id in self.journal_names(_TRACE):
            trace = self.journals[_TRACE, run_id]
            yield StoredRun(run_id, len(trace.lines), trace.modified)

    def has_run(self, run_id: str) -> bool:
        return (_TRACE, run_id) in self.journals

    def remove_run(self, run_id: str) -> None:
        self.remove_journal(_TRACE, run_id)
        self._files.pop(run_id, None)

    def write_file(self, run_id: str, name: str, content: bytes, *, is_cache: bool = False) -> None:
        self._files[run_id][name] = content

    def read_file(self, run_id: str, name: str) -> bytes | None:
        return self._files[run_id].get(name)

    def journal(self, kind: str, name: str) -> _MemoryJournal:
        return _MemoryJournal(self, (kind, name))

    def journal_names(self, kind: str) -> list[str]:
        return sorted(name for its_kind, name in list(self.journals) if its_kind == kind)

    def remove_journal(self, kind: str, name: str) -> None:
        self.journals.pop((kind, name), None)

    @contextlib.contextmanager
    def exclusive(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        lock = self.locks["exclusive", name]
        is_ours = lock.acquire(wait)
        try:
            yield is_ours
        finally:
            if is_ours:
                lock.release()
