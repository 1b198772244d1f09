"""Reads the rows of a host's transcript: all of them for an import, or the last few for a hook."""

import contextlib
import json
import operator
import os
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, ClassVar, Protocol

import msgspec
from msgspec import Struct

from goppi.core.events import Event, as_strict_json

Timed = tuple[datetime, Event]
Row = dict[str, Any]

_decode = msgspec.json.Decoder(Row).decode
_BATCH_BYTES = 1 << 16
_TAIL_BYTES = 1 << 18


class Part(Struct, frozen=True):
    """One file of a session: the main conversation or a subagent's."""

    path: str
    size: int
    session_id: str
    thread: str
    """Empty for the main conversation."""
    forked_from: tuple[str, ...] = ()
    """The sessions whose history it starts with."""


class TranscriptReader(Protocol):
    """Reads one part. `add` raises `UnknownRow`, or whatever a row of an unexpected shape causes."""

    right_since: ClassVar[int]
    """A run whose receipt has an earlier version is imported again."""
    files: ClassVar[tuple[str, ...]] = ("*.jsonl",)
    """Those that a folder stands for."""

    def __init__(self, part: Part, threads: Container[str]) -> None:
        """`threads` are those of the session that have a file of their own."""

    @staticmethod
    def parts(path: str) -> Iterator[Part]:
        """Those in the file and those that belong with it. Nothing if it is not this host's transcript."""
        ...

    @staticmethod
    def rows(part: Part, on_unreadable: Callable[[str], object] = str) -> Iterator[Row]:
        return read_rows(part.path, on_unreadable)

    @classmethod
    def is_one_conversation(cls, part: Part, other: Part) -> bool:
        """Of two files with one session id: whether the longer goes on from the other."""
        return all(map(operator.eq, cls.rows(part), cls.rows(other)))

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


def latest_rows(transcript: str, holding: bytes, within: int = _TAIL_BYTES) -> Iterator[Row]:
    """The rows among the last `within` bytes that hold these bytes, newest first."""
    try:
        with open(transcript, "rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - within, 0))
            tail = file.read()
    except OSError:
        return
    end = len(tail)
    while (found := tail.rfind(holding, 0, end)) >= 0:
        end, line_end = tail.rfind(b"\n", 0, found) + 1, tail.find(b"\n", found)
        with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            yield _decode(as_strict_json(tail[end:line_end] if line_end >= 0 else tail[end:]))


def translate(part: Part, reader: TranscriptReader, undated: datetime, skipped: Counter[str]) -> Iterator[Timed]:
    """A row that tells no time gets that of the row before it."""
    at = undated
    for row in reader.rows(part, lambda cause: skipped.update([cause])):
        try:
            if stamp := row.get("timestamp"):
                at = datetime.fromisoformat(stamp)
                at = at if at.tzinfo else at.replace(tzinfo=UTC)
            yield from reader.add(row, at)
        except UnknownRow:
            skipped[f"type {str(row.get('type'))[:40]}"] += 1
        except (AttributeError, LookupError, TypeError, ValueError):
            skipped["malformed"] += 1
    yield from reader.finish()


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


def json_lines(output: str) -> list[Row]:
    """The messages that a headless host printed, each on a line or several as one list."""
    messages: list[Row] = []
    for line in output.split("\n"):
        with contextlib.suppress(ValueError):
            messages += json.loads(line) if line.startswith("[{") else [json.loads(line)] if line[:1] == "{" else []
    return messages


def last_of(messages: Sequence[Row], kind: str) -> Row | None:
    return next((message for message in reversed(messages) if message.get("type") == kind), None)
