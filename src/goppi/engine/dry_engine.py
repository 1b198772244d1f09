"""The real engine with no trace behind it, for events that were recorded already."""

from collections.abc import Sequence
from typing import Any

from goppi.core.masking import Masker
from goppi.core.policy import Policy
from goppi.core.records import Record
from goppi.core.state import RunState, Tracker
from goppi.engine.engine import Engine
from goppi.engine.run_log import RunLog
from goppi.store.memory import MemoryStore


class _AlreadyMasked(Masker):
    def record(self, record: Record) -> tuple[Record, bytes]:
        return record, b""


class _Nowhere:
    """As much of a journal as a `DryLog` uses."""

    def append(self, *lines: bytes, sync: bool = False) -> None: ...


class DryLog(RunLog):
    """Folds records and keeps only the latest, so a long run takes no more memory. It serves one thread."""

    def __init__(self, root: str, trackers: Sequence[Tracker[Any]]) -> None:
        super().__init__("replay", _Nowhere(), root, trackers)  # type: ignore[arg-type]
        self._kept, self._masker = None, _AlreadyMasked({})
        self.latest: Record | None = None

    def current(self) -> RunState:
        return self.state

    def __enter__(self) -> RunState:
        return self.state

    def __exit__(self, *failure: object) -> None: ...

    def append(self, records: Sequence[Record], masker: Masker | None = None) -> list[Record]:
        self.latest = records[-1]
        return super().append(records, self._masker)


class DryEngine(Engine):
    """Decides on one run at a time."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy, MemoryStore(), quiet=True)
        self.start_run()

    def start_run(self) -> None:
        self.run = DryLog(str(self.policy.root), self._trackers)

    def log(self, run_id: str) -> RunLog:
        return self.run
