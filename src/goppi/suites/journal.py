"""A suite's append-only journal. Its report, and what a resume has left to do, are a fold over it."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec
from msgspec import Struct, structs

from goppi.core.errors import GoppiError, UsageError, nearest
from goppi.core.masking import Masker
from goppi.core.storage import Store
from goppi.runs.results import TrialResult
from goppi.suites.plan import JOURNAL_VERSION, Slot, SuiteOptions, SuitePlan
from goppi.suites.results import SuiteReport

KIND = "suites"


class Attempt(Struct, tag="attempt"):
    case: int
    result: TrialResult
    elapsed: float
    """The suite's wall time so far, so that a crash loses none of it."""


class Resumed(Struct, tag="resumed"):
    options: SuiteOptions


class Halted(Struct, tag="halted"):
    reason: str


class Invalidated(Struct, tag="invalidated"):
    reasons: list[str]


class Baseline(Struct, tag="baseline"):
    report: SuiteReport
    """A copy, without its trials: the file may be overwritten by this very suite's report."""


class Closed(Struct, tag="closed"):
    summary: SuiteReport
    """The report without its cases, so that a list of suites need not fold each one."""


Entry = SuitePlan | Attempt | Resumed | Halted | Invalidated | Baseline | Closed

_decoder = msgspec.json.Decoder(Entry)


class SuiteJournal:
    def __init__(self, store: Store, plan: SuitePlan) -> None:
        self._journal = store.journal(KIND, plan.suite_id)
        self.plan = plan
        self.attempts: dict[Slot, list[TrialResult]] = {}
        """Each trial's attempts, oldest first. The last is its result; all of them were paid for."""
        self.elapsed = 0.0
        self.halted: str | None = None
        self.invalid_because: list[str] = []
        self.baseline: SuiteReport | None = None
        self.is_closed = False
        """The last process that worked on it came to an orderly end."""

    @classmethod
    def create(cls, store: Store, plan: SuitePlan) -> "SuiteJournal":
        journal = cls(store, plan)
        try:
            journal.add(plan)
        except OSError:  # On a full disk, an empty journal would stay as the latest suite.
            store.remove_journal(KIND, plan.suite_id)
            raise
        return journal

    @classmethod
    def load(cls, store: Store, suite_id: str) -> "SuiteJournal":
        entries = map(decode_entry, store.journal(KIND, suite_id).lines())
        plan = next(entries, None)
        if not isinstance(plan, SuitePlan):
            match = nearest(suite_id, suite_ids(store))
            hint = f"Did you mean '{match}'?" if match else "`goppi report` lists the suites."
            raise UsageError(f"There is no suite '{suite_id}'. {hint}")
        if plan.version > JOURNAL_VERSION:
            raise GoppiError(f"Suite {suite_id} has format {plan.version}, which is newer than this goppi. Upgrade it.")
        journal = cls(store, plan)
        for entry in entries:
            journal.apply(entry)
        return journal

    def add(self, *entries: Entry) -> None:
        with self._journal.locked():
            self._journal.append(*(msgspec.json.encode(_without_secrets(entry)) for entry in entries))
        for entry in entries:
            self.apply(entry)

    def result(self, slot: Slot) -> TrialResult | None:
        attempts = self.attempts.get(slot)
        return attempts[-1] if attempts else None

    def paid_for(self) -> Iterator[TrialResult]:
        return (result for attempts in self.attempts.values() for result in attempts)

    def apply(self, entry: Entry) -> None:
        """In memory only."""
        self.is_closed = isinstance(entry, Closed)
        if isinstance(entry, Attempt):
            attempts = self.attempts.setdefault((entry.case, entry.result.trial), [])
            if attempts and attempts[-1].run_id == entry.result.run_id:
                attempts.pop()  # A run that waited for a person has gone on.
            attempts.append(entry.result)
            self.elapsed = max(self.elapsed, entry.elapsed)
        elif isinstance(entry, Resumed):
            self.plan.options, self.halted = entry.options, None
        elif isinstance(entry, Halted):
            self.halted = entry.reason
        elif isinstance(entry, Invalidated):
            self.invalid_because += entry.reasons
        elif isinstance(entry, Baseline):
            self.baseline = entry.report


def _without_secrets(entry: Entry) -> Entry:
    """A command line or an address may hold a key. A resume then has to be given it again."""
    if not isinstance(entry, SuitePlan | Resumed):
        return entry
    given = {name: text for name in ("runtime", "base_url") if (text := getattr(entry.options, name))}
    options = structs.replace(
        entry.options, **{name: Masker().text(text, is_shell=True) for name, text in given.items()}
    )
    return structs.replace(entry, options=options)


def decode_entry(line: bytes) -> Entry:
    try:
        entry: Entry = _decoder.decode(line)
    except msgspec.DecodeError as error:
        raise GoppiError(f"A suite's journal cannot be read ({error}). Remove that line, or upgrade goppi.") from None
    return entry


class _PlannedOptions(Struct):
    options: SuiteOptions


def options_in(first_line: bytes) -> SuiteOptions:
    """Without the work of reading every case."""
    try:
        return msgspec.json.decode(first_line, type=_PlannedOptions).options
    except msgspec.DecodeError:
        return SuiteOptions()


def suite_ids(store: Store) -> list[str]:
    """Newest first."""
    return sorted(store.journal_names(KIND), reverse=True)


def new_suite_id() -> str:
    """Its suffix starts with the milliseconds, so that two suites of one second still sort by time."""
    now = datetime.now(UTC)
    return f"{now:%Y-%m-%dT%H%M%SZ}-{now.microsecond // 1000:03}{os.urandom(2).hex()}"
