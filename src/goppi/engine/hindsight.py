"""Masks, in what is read from a run, the values that only a later record showed to be secrets.

A trace is never rewritten. Its marks of the secrets are enough to find them in the earlier records.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from goppi.core.echoes import MetSecrets
from goppi.core.errors import GoppiError
from goppi.core.masking import Masker
from goppi.core.records import Record, decode_record
from goppi.core.storage import Store
from goppi.core.trace_hashes import TraceHashes, stored_key

_Shown = TypeVar("_Shown")


class Hindsight:
    def __init__(self, store: Store, marks: Sequence[str]) -> None:
        self._masker = None
        if marks:
            key = stored_key(store)  # A run that was copied here has none, and reading must not make one.
            secrets = MetSecrets(TraceHashes((lambda: key) if key else None))
            secrets.add_marks(marks)
            self._masker = Masker({}, secrets)

    @classmethod
    def of(cls, store: Store, run_id: str) -> "Hindsight":
        marks = []
        with contextlib.suppress(GoppiError):  # Whoever reads the records reports a damaged one.
            for line in store.trace(run_id).lines():
                if b'"secret_marks"' in line:
                    marks += decode_record(line).facts.secret_marks
        return cls(store, marks)

    @classmethod
    def among(cls, store: Store, records: Iterable[Record]) -> "Hindsight":
        return cls(store, [mark for record in records for mark in record.facts.secret_marks])

    def mask(self, value: _Shown) -> _Shown:
        """Takes a text, a record or another struct. Returns the same object if there is nothing to mask."""
        return self._masker.echoes(value) if self._masker else value


def shown_records(store: Store, run_id: str) -> Iterator[Record]:
    """Streams a trace for showing or exporting. Raises `GoppiError` at a line that cannot be read."""
    return map(Hindsight.of(store, run_id).mask, map(decode_record, store.trace(run_id).lines()))


def with_hindsight(store: Store, records: Iterable[Record]) -> list[Record]:
    """`records` are all those of one run."""
    records = list(records)
    last = max((index for index, record in enumerate(records) if record.facts.secret_marks), default=0)
    hindsight = Hindsight.among(store, records if last else ())
    return [*map(hindsight.mask, records[:last]), *records[last:]]
