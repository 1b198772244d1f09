"""The store of snapshots: one SQLite file in the user's state folder, with each content once."""

import contextlib
import glob
import os
import shutil
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import msgspec

from goppi.core.errors import GoppiError
from goppi.files.digests import LARGE_BYTES
from goppi.files.shelf import Shelf
from goppi.files.versions import Alteration, Certainty, KeptCall, SnapshotLimits, Version

_FORMAT = 1
_LEFT_FREE = 200 << 20
_SECONDS_BETWEEN_SWEEPS = 3600
_SECONDS_BETWEEN_RENEWALS = 60
_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS contents (blob TEXT PRIMARY KEY, bytes BLOB);
CREATE TABLE IF NOT EXISTS owners (blob TEXT PRIMARY KEY, owner TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS trees (root BLOB PRIMARY KEY, edition BLOB, expires REAL, uncovered BLOB);
CREATE TABLE IF NOT EXISTS items (
    root BLOB, path BLOB, blob TEXT, version BLOB, PRIMARY KEY (root, path)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS calls (
    number INTEGER PRIMARY KEY AUTOINCREMENT, root BLOB, run TEXT, is_open INTEGER, expires REAL, call BLOB);
CREATE INDEX IF NOT EXISTS open_calls ON calls (root) WHERE is_open;
CREATE TABLE IF NOT EXISTS alterations (
    call INTEGER, path BLOB, blob TEXT, is_persons INTEGER, later_blob TEXT, versions BLOB);
CREATE INDEX IF NOT EXISTS by_call ON alterations (call);
CREATE TABLE IF NOT EXISTS packs (root BLOB, top BLOB, blob TEXT, tips TEXT, renew REAL, expires REAL);
CREATE TABLE IF NOT EXISTS commits (id TEXT, run TEXT, turn INTEGER, expires REAL, PRIMARY KEY (id, run)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS sweeps (at REAL);
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
_IN_USE = "SELECT blob FROM items UNION SELECT blob FROM packs UNION SELECT blob FROM alterations"

_encode = msgspec.msgpack.Encoder().encode
_decode_version = msgspec.msgpack.Decoder(Version).decode
_decode_call = msgspec.msgpack.Decoder(KeptCall).decode
_Stored = tuple[Version, Version, Certainty, bool]


class _Remembered:
    """What this connection has read or written, and no other has changed since. Most calls then need no query."""

    def __init__(self, data_version: int = -1) -> None:
        self.data_version = data_version
        self.trees: dict[str, tuple[bytes, list[str]]] = {}
        self.open_calls: dict[bytes, list[KeptCall]] = {}
        self.unaltered: set[int] = set()
        """The numbers of calls that have changed nothing."""
        self.renewed: dict[bytes, float] = {}


class Vault:
    """For one thread at a time. With no `folder` nothing is stored, and `keep` only says whether it would be."""

    def __init__(self, folder: str | None, limits: SnapshotLimits) -> None:
        self.folder, self.limits = folder, limits
        self.shelf = Shelf(folder) if folder else None
        self.file = f"{folder}/store.sqlite" if folder else ":memory:"
        if folder:
            os.makedirs(folder, 0o700, exist_ok=True)
            os.close(os.open(self.file, os.O_RDONLY | os.O_CREAT, 0o600)) if not os.path.exists(self.file) else None
        self._db = sqlite3.connect(self.file, timeout=20, check_same_thread=False, isolation_level="IMMEDIATE")
        self._inode = os.stat(self.file).st_ino if folder else 0
        self._room: int | None = None
        self._has_made_room = self._is_unsynced = False
        self._swept = 0.0
        self._remembered, self._is_writing = _Remembered(), False
        found = self._value("PRAGMA user_version")
        if found > _FORMAT:
            raise GoppiError(f"{self.file} has format {found}; this goppi reads up to {_FORMAT}. Upgrade goppi.")
        # The log reaches that size between checkpoints, and writing over it is quicker than growing it again.
        self._db.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4200000;")
        if not found:
            with self.locked(""):
                self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def is_gone(self) -> bool:
        try:
            return bool(self.folder) and os.stat(self.file).st_ino != self._inode
        except OSError:
            return True

    @contextlib.contextmanager
    def locked(self, name: str) -> Iterator[None]:
        import fcntl

        lock = os.open(f"{self.folder}/{name}.lock" if self.folder else os.devnull, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            if self.folder:
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            if self.folder:
                fcntl.flock(lock, fcntl.LOCK_UN)  # A child forked meanwhile would keep the lock past our close.
            os.close(lock)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """All or nothing, under the project's lock. New copies are on the disk when it ends."""
        self._room, self._has_made_room = None, False
        if (version := self._value("PRAGMA data_version")) != self._remembered.data_version:
            self._remembered = _Remembered(version)
        self._is_writing = True
        try:
            with self._db:
                yield
        except BaseException:
            self._remembered = _Remembered()
            raise
        finally:
            self._is_writing = False
        if self._is_unsynced:
            with open(f"{self.file}-wal", "rb") as log:
                os.fsync(log.fileno())
            self._is_unsynced = False

    @property
    def _known(self) -> _Remembered:
        if not self._is_writing:  # Another process may be at work.
            self._remembered = _Remembered()
        return self._remembered

    def _value(self, query: str, *values: object) -> int:
        return int((self._db.execute(query, values).fetchone() or [0])[0] or 0)

    def _expiry(self, periods: int = 1) -> float:
        return time.time() + periods * self.limits.seconds

    def used_bytes(self) -> int:
        return (self._value("PRAGMA page_count") - self._value("PRAGMA freelist_count")) * self._value(
            "PRAGMA page_size"
        )

    def has_room(self, size: int, *, is_needed: bool) -> bool:
        """A large file that no call has named may not take the last half, which is for those that one has."""
        if size > self.limits.file_bytes:
            return False
        if self._room is None:
            free = shutil.disk_usage(self.folder).free - _LEFT_FREE if self.folder else self.limits.total_bytes
            self._room = min(self.limits.total_bytes - self.used_bytes(), free)
        if size <= self._room - (0 if is_needed or size < LARGE_BYTES else self.limits.total_bytes // 2):
            return True
        if self._has_made_room or not is_needed:
            return False
        self._db.execute(f"DELETE FROM contents WHERE blob NOT IN ({_IN_USE} WHERE is_persons)")
        self._room, self._has_made_room = None, True
        return self.has_room(size, is_needed=is_needed)

    def room_on_shelf(self) -> int:
        """Large files stay out of the last half too. It is negative where the person's alone have taken more."""
        if not (self.folder and self.shelf):
            return 0
        left = self.limits.total_bytes // 2 - self.used_bytes() - self.shelf.used_bytes()
        return min(left, shutil.disk_usage(self.folder).free - _LEFT_FREE)

    def has_copy(self, root: str, version: Version) -> bool:
        return version.is_kept or bool(self.shelf and self.shelf.holds(root, version))

    def _replaced(self, keys: Collection[str]) -> list[tuple[bytes, str, int]]:
        query = "SELECT path, blob, is_persons FROM alterations WHERE instr(blob, '-') ORDER BY rowid"
        return [row for row in self._db.execute(query) if row[1] in keys] if keys else []

    def replaced_among(self, keys: Collection[str]) -> set[str]:
        """The entries of the shelf that an undo would ask for."""
        return {key for _, key, _ in self._replaced(keys)}

    def dispensable_among(self, keys: Collection[str]) -> list[str]:
        """Oldest first, all but the first and the last version of each of the person's files."""
        rows = self._replaced(keys)
        persons = [(path, key) for path, key, is_persons in rows if is_persons]
        staying = {*dict(persons).values(), *dict(reversed(persons)).values()}
        return [key for key in dict.fromkeys(key for _, key, _ in rows) if key not in staying]

    def has(self, blob: str) -> bool:
        return bool(self._value("SELECT 1 FROM contents WHERE blob = ?", blob))

    def keep(self, blob: str, content: bytes, *, is_needed: bool = True) -> bool:
        if not self.folder:
            return self.has_room(len(content), is_needed=is_needed)
        if not self._db.in_transaction:  # So that no sweep takes a copy away before its item is stored.
            self._db.execute("BEGIN IMMEDIATE")
        if self.has(blob):
            return True
        if not self.has_room(len(content), is_needed=is_needed):
            return False
        self._db.execute("INSERT INTO contents VALUES (?, ?)", (blob, content))
        self._room, self._is_unsynced = (self._room or 0) - len(content), True
        return True

    def content(self, blob: str) -> bytes | None:
        row = self._db.execute("SELECT bytes FROM contents WHERE blob = ?", (blob,)).fetchone()
        return bytes(row[0]) if row else None

    def note_owners(self, versions: Iterable[Version]) -> None:
        """Whose each content was when it left the project, in case it comes back. The person's claim stays."""
        rows = [(each.blob, each.owner) for each in versions if each.is_unsaved and each.blob and each.size]
        query = "INSERT INTO owners VALUES (?, ?) ON CONFLICT DO UPDATE SET owner = excluded.owner WHERE owner NOT NULL"
        self._db.executemany(query, rows)

    def former_owners(self, blob: str) -> list[str | None]:
        return [row[0] for row in self._db.execute("SELECT owner FROM owners WHERE blob = ?", (blob,))]

    def _tree(self, root: str) -> tuple[bytes, list[str]]:
        if root not in (trees := self._known.trees):
            query = "SELECT edition, uncovered FROM trees WHERE root = ?"
            edition, uncovered = self._db.execute(query, (os.fsencode(root),)).fetchone() or (b"", b"")
            trees[root] = bytes(edition), os.fsdecode(uncovered).split("\0") if uncovered else []
        return trees[root]

    def edition(self, root: str) -> bytes:
        """Changes whenever the tree's items do."""
        return self._tree(root)[0]

    def items(self, root: str) -> dict[str, Version]:
        rows = self._db.execute("SELECT path, version FROM items WHERE root = ?", (os.fsencode(root),))
        return {os.fsdecode(path): _decode_version(version) for path, version in rows}

    def uncovered(self, root: str) -> list[str]:
        return self._tree(root)[1].copy()

    def save_items(self, root: str, items: Mapping[str, Version | None], uncovered: Iterable[str]) -> bytes:
        """Returns the new edition."""
        key, edition = os.fsencode(root), os.urandom(8)
        present = [(key, os.fsencode(path), each.key, _encode(each)) for path, each in items.items() if each]
        self._db.executemany("INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?)", present)
        gone = [(key, os.fsencode(path)) for path, each in items.items() if not each]
        self._db.executemany("DELETE FROM items WHERE root = ? AND path = ?", gone)
        tree = (key, edition, self._expiry(), os.fsencode("\0".join(uncovered)))
        self._db.execute("INSERT OR REPLACE INTO trees VALUES (?, ?, ?, ?)", tree)
        self._known.trees.pop(root, None)
        return edition

    def open_call(self, call: KeptCall) -> None:
        row = (call.root, call.run_id, self._expiry(), _encode(call))
        call.number = self._db.execute("INSERT INTO calls VALUES (NULL, ?, ?, 1, ?, ?)", row).lastrowid or 0
        known, now = self._known, time.time()
        known.unaltered.add(call.number)
        if call.root in known.open_calls:
            known.open_calls[call.root].append(msgspec.structs.replace(call))
        if not 0 <= now - known.renewed.get(call.root, 0) < min(_SECONDS_BETWEEN_RENEWALS, self.limits.seconds / 100):
            self._db.execute("UPDATE trees SET expires = ? WHERE root = ?", (self._expiry(), call.root))
            known.renewed[call.root] = now

    def close_call(self, call: KeptCall) -> None:
        """One that changed nothing is forgotten."""
        query = "SELECT 1 FROM alterations WHERE call = ?"
        if call.number not in self._known.unaltered and self._value(query, call.number):
            self._db.execute("UPDATE calls SET is_open = 0 WHERE number = ?", (call.number,))
            self._note_closed(call)
        else:
            self.forget_call(call)

    def forget_call(self, call: KeptCall) -> None:
        self._db.execute("DELETE FROM calls WHERE number = ?", (call.number,))
        self._note_closed(call)

    def _note_closed(self, call: KeptCall) -> None:
        known = self._known
        known.unaltered.discard(call.number)
        if running := known.open_calls.get(call.root):
            known.open_calls[call.root] = [each for each in running if each.number != call.number]

    def _calls(self, condition: str, *values: object) -> list[KeptCall]:
        rows = self._db.execute(f"SELECT number, call FROM calls WHERE {condition} ORDER BY number", values)
        return [msgspec.structs.replace(_decode_call(call), number=number) for number, call in rows]

    def open_calls(self, root: str) -> list[KeptCall]:
        if (key := os.fsencode(root)) not in (known := self._known.open_calls):
            known[key] = self._calls("root = ? AND is_open", key)
        return known[key].copy()

    def calls_beside(self, call: KeptCall) -> list[KeptCall]:
        """Those in other projects that are open, or began after it."""
        return self._calls("root != ? AND (is_open OR number > ?)", call.root, call.number)

    def calls(self, run_id: str | None = None) -> list[KeptCall]:
        return self._calls("run = ?", run_id) if run_id else self._calls("1")

    def add_alterations(self, call: KeptCall, alterations: Iterable[Alteration]) -> None:
        rows = [
            (call.number, os.fsencode(each.path), each.before.key, each.before.owner is None, each.after.blob, packed)
            for each in alterations
            for packed in [_encode([each.before, each.after, each.certainty, each.awaits_result])]
        ]
        if rows:
            self._known.unaltered.discard(call.number)
            self._db.executemany("INSERT INTO alterations VALUES (?, ?, ?, ?, ?, ?)", rows)

    def replace_alterations(self, call: KeptCall, alterations: Iterable[Alteration]) -> None:
        self._db.execute("DELETE FROM alterations WHERE call = ?", (call.number,))
        self.add_alterations(call, alterations)

    def alterations(self, call: KeptCall) -> list[Alteration]:
        if call.number in self._known.unaltered:
            return []
        query = "SELECT path, versions FROM alterations WHERE call = ? ORDER BY rowid"
        return [
            Alteration(os.fsdecode(path), *msgspec.msgpack.decode(versions, type=_Stored))
            for path, versions in self._db.execute(query, (call.number,))
        ]

    def add_pack(self, root: str, top: str, blob: str, tips: Sequence[str]) -> None:
        """Later packs build on it for one period, so it has to last for two."""
        row = (os.fsencode(root), os.fsencode(top), blob, " ".join(tips), self._expiry(), self._expiry(2))
        self._db.execute("INSERT INTO packs VALUES (?, ?, ?, ?, ?, ?)", row)
        chain = "WHERE top = ?1 AND renew > ?2"
        query = f"UPDATE packs SET renew = (SELECT min(renew) FROM packs {chain}) {chain}"
        self._db.execute(query, (row[1], time.time()))

    def packed_tips(self, top: str) -> set[str]:
        rows = self._db.execute("SELECT tips FROM packs WHERE top = ? AND renew > ?", (os.fsencode(top), time.time()))
        return {tip for (tips,) in rows for tip in tips.split()}

    def packed_tops(self, root: str) -> list[str]:
        rows = self._db.execute("SELECT DISTINCT top FROM packs WHERE root = ?", (os.fsencode(root),))
        return [os.fsdecode(top) for (top,) in rows]

    def packs(self, top: str) -> Iterator[bytes]:
        rows = self._db.execute("SELECT blob FROM packs WHERE top = ? ORDER BY rowid", (os.fsencode(top),)).fetchall()
        return filter(None, (self.content(blob) for (blob,) in rows))

    def add_commits(self, call: KeptCall, commits: Iterable[str]) -> None:
        rows = [(commit, call.run_id, call.turn, self._expiry()) for commit in commits]
        self._db.executemany("INSERT OR IGNORE INTO commits VALUES (?, ?, ?, ?)", rows)

    def commits_of(self, run_id: str) -> dict[str, int]:
        """Those that hold nothing but the run's work, each with its turn."""
        return dict(self._db.execute("SELECT id, turn FROM commits WHERE run = ?", (run_id,)))

    def sweep_if_due(self) -> None:
        now = time.time()
        if now - self._swept > _SECONDS_BETWEEN_SWEEPS:
            self._swept = self._value("SELECT max(at) FROM sweeps")
            if now - self._swept > _SECONDS_BETWEEN_SWEEPS:
                self.sweep(now)

    def sweep(self, now: float) -> None:
        """Removes what has expired by `now`, and the copies that nothing refers to any more."""
        self._remembered = _Remembered()
        with self._db:
            for table in ("calls", "trees", "packs", "commits"):
                self._db.execute(f"DELETE FROM {table} WHERE expires < ?", (now,))
            self._db.execute("DELETE FROM items WHERE root NOT IN (SELECT root FROM trees)")
            self._db.execute("DELETE FROM alterations WHERE call NOT IN (SELECT number FROM calls)")
            in_use = f"{_IN_USE} UNION SELECT later_blob FROM alterations"
            for table in ("contents", "owners"):
                self._db.execute(f"DELETE FROM {table} WHERE blob NOT IN ({in_use})")
            self._db.execute("DELETE FROM sweeps")
            self._db.execute("INSERT INTO sweeps VALUES (?)", (time.time(),))
        self._db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")
        self._swept = time.time()
        if self.shelf:
            self.shelf.sweep({key for (key,) in self._db.execute(_IN_USE)}, now)
        for leftover in glob.glob(f"{glob.escape(self.folder)}/repository-*") if self.folder else ():
            if os.stat(leftover).st_mtime < now - _SECONDS_BETWEEN_SWEEPS:  # Of an undo that was killed.
                shutil.rmtree(leftover, ignore_errors=True)
