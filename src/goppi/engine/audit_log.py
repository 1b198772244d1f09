"""What people answered, kept beyond the runs. An answer is given once it is in the trace, and this log follows."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from goppi.core.errors import GoppiError, StoreError
from goppi.core.masking import Masker, encode
from goppi.core.records import Record, decode_record
from goppi.core.spec import fingerprint
from goppi.core.storage import Journal, Store
from goppi.engine.notifications import warn
from goppi.engine.run_log import RunLog

STORE_FAILURES = (OSError, StoreError)

_OWED = "audit-owed"
"""A journal of this kind names a run whose trace may hold an answer that the log lacks."""


class AuditLog:
    def __init__(self, store: Store) -> None:
        self._store = store

    def record(self, log: RunLog, records: Sequence[Record], masker: Masker) -> None:
        """Under the run's lock. Wherever this is cut off, `entries` has the records exactly if the trace has."""
        run_id, journal = records[0].run_id, self._journal()
        with journal.locked():
            self._copy_owed(journal)
            note = self._store.journal(_OWED, fingerprint(run_id))
            with note.locked():
                note.append(encode(run_id), sync=True)
            stored = log.append(records, masker)
            try:
                journal.append(*map(encode, stored), sync=True)
                self._store.remove_journal(_OWED, fingerprint(run_id))
            except STORE_FAILURES as error:
                warn(f"The answer is recorded in its run, and goes to the audit log when that can be written: {error}")

    def record_alone(self, record: Record) -> None:
        """For what a person has already done outside the run, whose trace may be gone. `record` is masked."""
        try:
            with (journal := self._journal()).locked():
                journal.append(encode(record), sync=True)
        except STORE_FAILURES as error:
            warn(f"What {record.by} did in run {record.run_id} is missing from the audit log: {error}")

    def entries(self) -> list[Record]:
        """Oldest first. It writes nothing, so it works on a full disk."""
        # Read in the order opposite to the writing, so that an answer given meanwhile cannot fall between the two.
        owed = self._answers_in_owing_runs()
        entries = list(_readable(self._journal().lines(), "the audit log"))
        return entries + _not_among(entries, owed)

    def catch_up(self) -> None:
        """Call it before removing a run, whose trace may hold the only copy of an answer."""
        if self._store.journal_names(_OWED):
            journal = self._journal()
            with journal.locked():
                self._copy_owed(journal)

    def _journal(self) -> Journal:
        return self._store.journal("audit", "log")

    def _copy_owed(self, journal: Journal) -> None:
        """Whoever answers holds the log's lock throughout, so under that lock every note is a dead process's."""
        if notes := self._store.journal_names(_OWED):
            if missing := _not_among(_readable(journal.lines(), "the audit log"), self._answers_in_owing_runs()):
                journal.append(*map(encode, missing), sync=True)
            for name in notes:
                self._store.remove_journal(_OWED, name)

    def _answers_in_owing_runs(self) -> list[Record]:
        notes = (self._store.journal(_OWED, name) for name in self._store.journal_names(_OWED))
        run_ids = {msgspec.json.decode(line, type=str) for note in notes for line in note.lines()}
        return [answer for run_id in sorted(run_ids) for answer in self._answers_in(run_id)]

    def _answers_in(self, run_id: str) -> list[Record]:
        records = _readable(self._store.trace(run_id).lines(), f"run {run_id}")
        return [record for record in records if record.by and not record.scripted]

    @contextlib.contextmanager
    def standing_if_recorded(self, records: Sequence[Record]) -> Iterator[None]:
        """Drops a failure of the store if the trace has `records` all the same, as when only its reply was lost."""
        try:
            yield
        except STORE_FAILURES as error:
            if not records:
                raise
            try:
                is_recorded = not _not_among(self._answers_in(records[0].run_id), records)
            except STORE_FAILURES:
                raise StoreError(f"{error} Whether the answer was recorded, `goppi approvals log` will show.") from None
            if not is_recorded:
                raise


def _not_among(known: Iterable[Record], records: Sequence[Record]) -> list[Record]:
    def identity(record: Record) -> tuple[object, ...]:
        return record.run_id, record.timestamp, record.event, record.ticket, record.call_id

    identities = set(map(identity, known))
    return [record for record in records if identity(record) not in identities]


def _readable(lines: Iterable[bytes], where: str) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        try:
            yield decode_record(line)
        except GoppiError as error:
            warn(f"Line {number} of {where} is left out. {error}")
