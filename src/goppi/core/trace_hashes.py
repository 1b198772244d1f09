"""Keys the hashes in a trace, so that its reader cannot test guesses at what was masked."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterable

from goppi.core.errors import GoppiError
from goppi.core.records import Record
from goppi.core.storage import Store

_KEYED = "k"
"""The first letter of a keyed hash. A plain one is hexadecimal."""


def key_of(store: Store) -> bytes:
    """The store's own key, made at first use. It lies with the tickets, so whoever can claim one has it."""
    journal = store.journal("keys", "hashes")
    if key := _first_key(journal.lines()):
        return key
    with journal.locked():
        if not (lines := list(journal.unseen())):
            lines = [b'"%s"' % os.urandom(24).hex().encode()]
            journal.append(*lines, sync=True)
    return _first_key(lines)


def stored_key(store: Store) -> bytes:
    """Empty if there is none that this user can read."""
    with contextlib.suppress(OSError, GoppiError):
        return _first_key(store.journal("keys", "hashes").lines())
    return b""


def _first_key(lines: Iterable[bytes]) -> bytes:
    return b"".join(hashlib.blake2s(line.strip()).digest() for line in list(lines)[:1])


class TraceHashes:
    """The hashes of one run. With no `key`, as in a replay that stores nothing, they stay plain."""

    def __init__(self, key: Callable[[], bytes] | None = None) -> None:
        self._read_key, self._key = key, b""
        self._plain: set[str | None] = set()

    def __eq__(self, other: object) -> bool:
        """By what was folded from the trace, of which the key is no part."""
        return isinstance(other, TraceHashes) and self._plain == other._plain

    def keyed(self, digest: str) -> str:
        """A hash that the trace holds plainly stays so: it tells nothing new, and tickets and loops depend on it."""
        if not self._read_key or not digest or digest[0] == _KEYED or digest in self._plain:
            return digest
        return _KEYED + self.checksum(digest)[: len(digest) - 1]

    def checksum(self, text: str) -> str:
        if self._read_key and not self._key:
            self._key = self._read_key()
        return hashlib.blake2s(text.encode(errors="replace"), key=self._key).hexdigest()

    def note(self, record: Record) -> None:
        """Takes in the plain hashes of a record that version 0.1 wrote."""
        facts = record.facts
        if facts.call_key and facts.call_key[0] != _KEYED:
            self._plain.update((facts.call_key, facts.result_hash, record.arguments_hash))
            notes = (note for note in facts.notes.values() if isinstance(note, list))
            self._plain.update(part for note in notes for part in note if isinstance(part, str))
