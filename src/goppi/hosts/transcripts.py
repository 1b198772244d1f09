"""Streams the rows of a transcript, and counts those that cannot be used."""

from collections import Counter
from collections.abc import Callable, Container, Iterator
from datetime import UTC, datetime
from typing import Any, ClassVar, Protocol

import msgspec
from msgspec import Struct

from goppi.core.events import Event, as_strict_json
from goppi.core.settings import ToolSpec

Timed = tuple[datetime, Event]
Row = dict[str, Any]

_decode = msgspec.json.Decoder(Row).decode
_BATCH_BYTES = 1 << 16


class Part(Struct, frozen=True):
    """One file of a session: the main conversation or a subagent's."""

    path: str
    size: int
    session_id: str
    thread: str
    """Empty for the main conversation."""
    forked_from: tuple[str, ...] = ()
    """The sessions whose history it starts with."""


class Translator(Protocol):
    """Reads one part. `add` raises `UnknownRow`, or whatever a row of an unexpected shape causes."""

    tools: ClassVar[dict[str, ToolSpec]]

    def __init__(self, part: Part, threads: Container[str]) -> None:
        """`threads` are those of the session that have a file of their own."""

    @staticmethod
    def parts(path: str) -> Iterator[Part]:
        """The file and those that belong with it. Nothing if it is not this host's transcript."""
        ...

    def add(self, row: Row, at: datetime) -> Iterator[Timed]: ...

    def finish(self) -> Iterator[Timed]: ...


class UnknownRow(Exception):
    """A row of a type that holds no event, or that this version of goppi does not know."""


def read_rows(path: str, on_unreadable: Callable[[str], object] = str, offset: int = 0) -> Iterator[Row]:
    """The file is open only while a batch is read, because a session may have hundreds of parts."""
    while True:
        with open(path, "rb") as file:
            file.seek(offset)
            lines, offset = file.readlines(_BATCH_BYTES), file.tell()
        if not lines:
            return
        for line in lines:
            try:
                yield _decode(as_strict_json(line))
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                if line.strip():
                    on_unreadable("unreadable" if line.endswith(b"\n") else "cut off")


def translate(part: Part, translator: Translator, undated: datetime, skipped: Counter[str]) -> Iterator[Timed]:
    """A row that tells no time gets that of the row before it."""
    at = undated
    for row in read_rows(part.path, lambda cause: skipped.update([cause])):
        try:
            if stamp := row.get("timestamp"):
                at = datetime.fromisoformat(stamp)
                at = at if at.tzinfo else at.replace(tzinfo=UTC)
            yield from translator.add(row, at)
        except UnknownRow:
            skipped[f"type {str(row.get('type'))[:40]}"] += 1
        except (AttributeError, LookupError, TypeError, ValueError):
            skipped["malformed"] += 1
    yield from translator.finish()


class Recent(dict[str, Any]):
    """The latest few thousand ids, so that memory does not grow with the transcript."""

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        if len(self) > 8192:
            for old in list(self)[:4096]:
                del self[old]


def text_of(content: Any) -> str:
    """A message's or a result's text, whether it is a string or a list of blocks."""
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if isinstance(block, dict) and block.get("text"))
    return "" if content is None else content if isinstance(content, str) else msgspec.json.encode(content).decode()


def optional_text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None
