"""Everything that goppi keeps goes through `Store`."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Protocol

from msgspec import Struct

from goppi.core.errors import GoppiError


class Journal(Protocol):
    """An append-only list of lines. A line is there whole or not at all. One object serves one thread at a time."""

    def lines(self) -> Iterator[bytes]:
        """Every line so far."""
        ...

    def unseen(self) -> Iterable[bytes]:
        """The lines that this object has neither returned from here nor appended. Raises `JournalReplaced`."""
        ...

    def locked(self) -> AbstractContextManager[object]:
        """Keeps every other writer out, in this process and all others."""
        ...

    def append(self, *lines: bytes, sync: bool = False) -> None:
        """Adds lines while `locked`. They outlive the process; with `sync`, a power cut too."""
        ...


class JournalReplaced(GoppiError):
    """The journal was removed since it was last read. The next `unseen` starts from its first line."""


class StoredRun(Struct, frozen=True):
    run_id: str
    size: int
    """Grows with every record, so a summary of the run holds while this is unchanged."""
    modified: float
    """When the last record was added, in seconds since the epoch."""


class Documents(Protocol):
    """Values by kind and key, such as tickets, checkpoints and receipts. Only the owner can read them."""

    def get(self, kind: str, key: str) -> bytes | None: ...

    def all(self, kind: str) -> dict[str, bytes]: ...

    def put(self, kind: str, key: str, value: bytes) -> None:
        """Adds or replaces the value, durably."""
        ...

    def erase(self, kind: str, *keys: str) -> None: ...


class Store(Protocol):
    @property
    def documents(self) -> Documents:
        """Opened at first use, which an ordinary decision and a plain suite never make."""
        ...

    def trace(self, run_id: str) -> Journal: ...

    def runs(self) -> Iterator[StoredRun]: ...

    def has_run(self, run_id: str) -> bool: ...

    def remove_run(self, run_id: str) -> None: ...

    def write_file(self, run_id: str, name: str, content: bytes, *, is_cache: bool = False) -> None:
        """Keeps a file, such as result.md, with the run. A cache may be missing meanwhile, and after a crash."""
        ...

    def read_file(self, run_id: str, name: str) -> bytes | None: ...

    def journal(self, kind: str, name: str) -> Journal:
        """A journal that is not a trace, such as a suite's."""
        ...

    def journal_names(self, kind: str) -> list[str]: ...

    def remove_journal(self, kind: str, name: str) -> None: ...

    def exclusive(self, name: str, *, wait: bool = True) -> AbstractContextManager[bool]:
        """A lock across processes that dies with its holder. Without `wait`, yields False when it is taken."""
        ...
