"""What a calibration finds, and where it is kept. This is the format of `goppi calibrate --json`."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct, structs

from goppi.core.errors import GoppiError
from goppi.core.storage import Journal, Store
from goppi.core.verdicts import Verdict, VerdictName
from goppi.statistics.agreement import Confusion
from goppi.statistics.intervals import Interval

FORMAT_VERSION = 1

Label = Literal["pass", "fail"]
Entry = TypeVar("Entry")


class Outlier(Struct, kw_only=True):
    """An example on which the evaluator disagrees with its label, or gave no verdict. Its text is masked."""

    line: int | None
    id: str | None
    input: str | None
    response: str
    label: Label
    verdict: VerdictName
    reason: str


class Calibration(Struct, kw_only=True):
    version: int = FORMAT_VERSION
    evaluator: str
    evaluator_version: str
    judge_models: list[str]
    """The ids that the provider returned."""
    criteria: list[str] = []
    """What the judge scored, which includes the criteria of a skill."""
    calibrated: datetime
    labels: int
    unlabelled: int = 0
    not_evaluated: int = 0
    confusion: Confusion
    false_pass_rate: float | None
    """Of those labelled fail."""
    false_pass_interval: Interval
    false_fail_rate: float | None
    false_fail_interval: Interval
    agreement: float | None
    agreement_interval: Interval
    kappa: float | None
    kappa_interval: Interval | None
    correctable: bool
    correction_refused: str | None = None
    cost: float | None = None
    disagreements: list[Outlier] = []
    errors: list[Outlier] = []


def named_in(verdicts: Iterable[Verdict], key: str) -> set[str]:
    """The models, or the criteria, in the verdicts' evidence."""
    return {name for verdict in verdicts for name in (verdict.evidence or {}).get(key, ())}


def save_calibration(store: Store, calibration: Calibration) -> None:
    # A journal and not a document: every suite looks here, and documents are slow to open.
    append_entries(store.journal("calibration", "results"), structs.replace(calibration, disagreements=[], errors=[]))


def calibrations(store: Store) -> list[Calibration]:
    """Oldest first, without their examples."""
    return read_entries(store.journal("calibration", "results"), Calibration)


def append_entries(journal: Journal, *entries: Struct) -> None:
    with journal.locked():
        journal.append(*map(msgspec.json.encode, entries), sync=True)


class _Versioned(Struct):
    version: int


def read_entries(journal: Journal, kind: type[Entry]) -> list[Entry]:
    entries = []
    for number, line in enumerate(journal.lines(), 1):
        try:
            if msgspec.json.decode(line, type=_Versioned).version > FORMAT_VERSION:
                raise GoppiError("A stored calibration or label is newer than this goppi. Upgrade goppi.")
            entries.append(msgspec.json.decode(line, type=kind))
        except msgspec.DecodeError as error:
            raise GoppiError(f"Line {number} of the stored {kind.__name__} entries is damaged ({error}).") from None
    return entries
