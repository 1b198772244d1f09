"""One run's trace, with the state folded from it so far."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from goppi.core.echoes import MetSecrets
from goppi.core.errors import GoppiError, describe_error
from goppi.core.masking import Masker
from goppi.core.matching import note_matches
from goppi.core.records import Record, decode_record
from goppi.core.state import RunState, Tracker
from goppi.core.storage import Journal, JournalReplaced
from goppi.core.trace_hashes import TraceHashes
from goppi.engine.originals import OriginalRecords

_MOST_KEPT_BYTES = 4096


class RunLog:
    """Only a cache: another process may append at any time, and `current` or entering `with` catches up."""

    def __init__(
        self,
        run_id: str,
        journal: Journal,
        root: str,
        trackers: Sequence[Tracker[Any]],
        key: Callable[[], bytes] | None = None,
        originals: OriginalRecords | None = None,
    ) -> None:
        self._originals = originals
        self._run_id, self._journal, self._root, self._trackers = run_id, journal, root, trackers
        self._thread_lock = threading.Lock()
        self._held: Any = None
        self._key = key
        self.state = RunState(root, trackers, TraceHashes(key))
        self._kept: list[Record] | None = []
        """Every record, while they are few and small, so that a short trial need not read its trace back."""
        self._kept_bytes = 0
        self.secrets = MetSecrets(self.state.hashes)
        self.fault: str | None = None
        """A failure of goppi's own that this process has met in the run, which the trace may lack."""

    def current(self) -> RunState:
        with self._thread_lock:
            try:
                self._catch_up()
            except (OSError, GoppiError) as error:
                self._note_fault(error)
                raise
            return self.state

    @contextlib.contextmanager
    def noting_faults(self) -> Iterator[None]:
        """For a use of the store on the run's behalf, whose failure the agent may catch or be blamed for."""
        try:
            yield
        except (OSError, GoppiError) as error:
            self._note_fault(error)
            raise

    def _note_fault(self, error: Exception) -> None:
        self.fault = f"The store failed during this run. {describe_error(error)}"

    def records(self) -> Iterator[Record]:
        if self._kept and not self._held:
            self.current()
        kept = self._kept
        return iter(kept.copy()) if kept else map(self._decode, self._journal.lines())

    def __enter__(self) -> RunState:
        """Takes the run's lock."""
        self._thread_lock.acquire()
        try:
            held = self._journal.locked()
            held.__enter__()
            self._held = held
            self._catch_up()
        except BaseException as error:
            self.__exit__(type(error), error, error.__traceback__)
            raise
        return self.state

    def __exit__(self, *failure: object) -> None:
        held, self._held = self._held, None
        try:
            if held is not None:
                held.__exit__(*failure)
        finally:
            self._thread_lock.release()

    def append(self, records: Sequence[Record], masker: Masker) -> list[Record]:
        """Under the lock. Folds what was stored and not what was given, so every process reaches the same state."""
        for record in records:
            note_matches(record, self._trackers, self.state)
        stored = [masker.record(record) for record in records]
        lines = [line for _, line in stored]
        if self._originals:
            self._originals.keep(self._run_id, self.state, records, lines)
        self._journal.append(*lines, sync=any(record.ticket for record in records))
        for record, line in stored:
            self._apply(record, line)
        return [record for record, _ in stored]

    def _catch_up(self) -> None:
        try:
            for line in self._journal.unseen():
                self._apply(self._decode(line), line)
        except JournalReplaced:
            self.state, self._kept = RunState(self._root, self._trackers, TraceHashes(self._key)), None
            self.secrets.hashes = self.state.hashes
            self._catch_up()

    def _decode(self, line: bytes) -> Record:
        try:
            return decode_record(line)
        except GoppiError as error:
            raise GoppiError(f"In run {self._run_id}: {error}") from None

    def _apply(self, record: Record, line: bytes) -> None:
        self.state.apply(record)
        if record.facts.secret_marks:
            self.secrets.add_marks(record.facts.secret_marks)
        self._kept_bytes += len(line)
        if self._kept is not None and self._kept_bytes <= _MOST_KEPT_BYTES and not record.arguments:
            self._kept.append(record)
        else:
            self._kept = None  # A tool may change its arguments after they were recorded.
