"""Reads the end of a host's transcript, however long that has grown."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import msgspec

from goppi.core.events import as_strict_json

_TAIL_BYTES = 1 << 18
_rows = msgspec.json.Decoder(dict[str, Any])


def latest_rows(transcript: str, holding: bytes, within: int = _TAIL_BYTES) -> Iterator[dict[str, Any]]:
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
            yield _rows.decode(as_strict_json(tail[end:line_end] if line_end >= 0 else tail[end:]))
