"""The proof that a check ran, and where it is kept."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from goppi.core.errors import StoreError
from goppi.core.spec import fingerprint
from goppi.core.storage import Store
from goppi.core.verdicts import Verdict, VerdictName
from goppi.evaluators.command_counts import Counts
from goppi.store.local import LocalStore

RECEIPT_VERSION = 1

_RECENT, _EARLIER = "receipts", "earlier-receipts"
_MOST_RECENT = 500
_SPARE = ".goppi"


class Subject(Struct, frozen=True):
    """What was checked. A receipt counts only for an equal subject."""

    files_hash: str
    definition_hash: str
    fingerprint_hash: str


class Receipt(Struct, kw_only=True):
    v: int = RECEIPT_VERSION
    evaluator: str
    command: str
    exit_code: int | None
    """None after a time-out."""
    started_at: datetime
    seconds: float
    tests: Counts | None
    failures: dict[str, str] = {}
    """The first of the tests that failed, each with its message."""
    files: int
    files_hash: str
    definition_hash: str
    fingerprint_hash: str
    index_hash: str | None = None
    """Of git's index. Empty for a check that did not look at the repository, and None where that is not known."""
    verdict: VerdictName
    reason: str

    @property
    def subject(self) -> Subject:
        return Subject(self.files_hash, self.definition_hash, self.fingerprint_hash)

    def as_verdict(self, *, reused: bool = False) -> Verdict:
        evidence: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        del evidence["reason"]
        if not self.failures:
            del evidence["failures"]
        code = None if self.verdict == "pass" else "unverified"
        return Verdict(self.evaluator, self.verdict, self.reason, code, evidence={**evidence, "reused": reused})


class Receipts:
    """One evaluator's receipts.

    A host's sandbox may let `goppi verify` write only in the folder where the session began. A receipt is then kept
    there, and gates look in every folder from the project's root down to the agent's.
    """

    def __init__(self, store: Store, evaluator_id: str, root: Path, cwd: Path) -> None:
        self._id, self._own = evaluator_id, _Shelf(store, evaluator_id)
        self._spare = [each / _SPARE for each in (*reversed(cwd.parents), cwd) if each.is_relative_to(root)]

    def add(self, receipt: Receipt) -> bool:
        """False if there is no place that can be written."""
        for shelf in (self._own, *self._shelves_in(self._spare)):
            with contextlib.suppress(OSError, StoreError):
                shelf.add(receipt)
                return True
        return False

    def latest(self, subject: Subject | None = None) -> Receipt | None:
        """The last word on this subject, or on any."""
        found = []
        for shelf in (self._own, *self._shelves_in(list(filter(os.path.isdir, self._spare)))):
            with contextlib.suppress(OSError, StoreError):
                found.append(shelf.latest(subject))
        return max(filter(None, found), key=lambda receipt: receipt.started_at, default=None)

    def _shelves_in(self, folders: Sequence[Path]) -> list["_Shelf"]:
        return [_Shelf(LocalStore(folder), self._id) for folder in folders]


class _Shelf:
    """The receipts in one store. They are a journal, so consulting them opens no database."""

    def __init__(self, store: Store, evaluator_id: str) -> None:
        self._store, self._id = store, evaluator_id

    def add(self, receipt: Receipt) -> None:
        """A full journal takes the place of the earlier one. It is copied first, so a crash loses none of it."""
        with self._store.exclusive(f"receipts-{fingerprint(self._id)}"):
            if len(recent := self._lines(_RECENT)) >= _MOST_RECENT:
                self._store.remove_journal(_EARLIER, self._id)
                self._append(_EARLIER, *recent)
                self._store.remove_journal(_RECENT, self._id)
            self._append(_RECENT, msgspec.json.encode(receipt))

    def latest(self, subject: Subject | None = None) -> Receipt | None:
        needle = subject.files_hash.encode() if subject else b""
        return next((each for each in self._newest_first(needle) if subject in (None, each.subject)), None)

    def _newest_first(self, needle: bytes) -> Iterator[Receipt]:
        for line in (line for kind in (_RECENT, _EARLIER) for line in reversed(self._lines(kind)) if needle in line):
            try:
                receipt = msgspec.json.decode(line, type=Receipt)
            except msgspec.DecodeError:
                continue  # It proves nothing, so the check runs again.
            if receipt.v == RECEIPT_VERSION:
                yield receipt

    def _lines(self, kind: str) -> list[bytes]:
        return list(self._store.journal(kind, self._id).lines())

    def _append(self, kind: str, *lines: bytes) -> None:
        journal = self._store.journal(kind, self._id)
        with journal.locked():
            journal.append(*lines, sync=True)
