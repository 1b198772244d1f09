"""What Codex's rollout file knows and its hooks leave out: a command's exit code, and usage that is up to date."""

import json
import os
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from goppi.adapters.hosts.tools import ModelCall
from goppi.core.events import Usage

_TAIL_BYTES = 1 << 18


def model_calls(lines: Iterable[bytes], thread_id: str | None = None) -> Iterator[ModelCall]:
    """With a `thread_id`, without those that a subagent's rollout has inherited from its parent's."""
    for row in _rows(line for line in lines if b'"token_usage_record"' in line):
        if isinstance(row.get("usage"), dict) and row.get("response_id") and thread_id in (None, row.get("thread_id")):
            yield ModelCall(row["response_id"], row.get("model"), Usage.from_provider(row["usage"]))


def exit_code_of(rollout: str, call_id: str) -> int | None:
    for row in _latest_rows(rollout, json.dumps(call_id).encode()):
        item = row.get("item")
        if isinstance(item, dict) and item.get("id") == call_id and isinstance(item.get("exit_code"), int):
            return int(item["exit_code"])
    return None


def _latest_rows(rollout: str, holding: bytes) -> Iterator[dict[str, Any]]:
    """The last rows that hold these bytes, newest first."""
    try:
        with open(rollout, "rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - _TAIL_BYTES, 0))
            tail = file.read()
    except OSError:
        return
    end = len(tail)
    while (found := tail.rfind(holding, 0, end)) >= 0:
        end, line_end = tail.rfind(b"\n", 0, found) + 1, tail.find(b"\n", found)
        yield from _rows([tail[end:line_end] if line_end >= 0 else tail[end:]])


class _Row(msgspec.Struct):
    payload: dict[str, Any] = {}


def _rows(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    for line in lines:
        try:
            row = msgspec.json.decode(line, type=_Row)
        except (msgspec.DecodeError, UnicodeError):
            continue
        yield row.payload
