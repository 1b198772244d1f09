"""One trial's recording as a file that people commit and read in a diff."""

import functools
import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from goppi.core.errors import GoppiError
from goppi.recordings.comparing import shared_length
from goppi.system.files import read_text, replace_file

RECORDING_VERSION = 1

_AS_BEFORE = "$as_before"
_LONG_TEXT = 80


class Exchange(Struct):
    by: str
    """Who asked: the runner, a judge, or the agent at one of a provider's paths."""
    request: dict[str, Any]
    reply: dict[str, Any]


class _Format(Struct):
    version: int


class _RecordingFile(_Format):
    exchanges: list[Exchange]


def write_recording(file: str, exchanges: list[Exchange]) -> None:
    """Each request repeats the conversation so far, so the file holds only what it adds to the one before."""
    last: dict[str, dict[str, Any]] = {}
    short = []
    for each in exchanges:
        before, last[each.by] = last.get(each.by, {}), each.request
        request = {key: _shortened(value, before.get(key)) for key, value in each.request.items()}
        short.append(Exchange(each.by, request, each.reply))
    os.makedirs(os.path.dirname(file), exist_ok=True)
    replace_file(file, msgspec.json.format(msgspec.json.encode(_RecordingFile(RECORDING_VERSION, short))) + b"\n")


def read_recording(file: str) -> list[Exchange]:
    """Raises `GoppiError` with the cause."""
    if not os.path.isfile(file):
        raise GoppiError(f"This trial has no recording: {file} does not exist.")
    return _parsed(file, read_text(Path(file)))


@functools.lru_cache(maxsize=32)
def _parsed(file: str, text: str) -> list[Exchange]:
    last: dict[str, dict[str, Any]] = {}
    try:
        if (version := msgspec.json.decode(text, type=_Format).version) > RECORDING_VERSION:
            raise GoppiError(f"{file} has format {version}; this goppi reads up to {RECORDING_VERSION}. Upgrade goppi.")
        exchanges = msgspec.json.decode(text, type=_RecordingFile).exchanges
        for each in exchanges:
            before = last.get(each.by, {})
            each.request = last[each.by] = {key: _whole(value, before, key) for key, value in each.request.items()}
    except (msgspec.DecodeError, LookupError, TypeError) as error:
        raise GoppiError(f"{file} is not a recording, or is damaged ({error}).") from None
    return exchanges


def _shortened(value: Any, before: Any) -> Any:
    if value == before and len(str(value)) > _LONG_TEXT:
        return {_AS_BEFORE: "all"}
    if isinstance(value, list) and isinstance(before, list):
        if shared := shared_length(value, before):
            return [{_AS_BEFORE: shared}, *value[shared:]]
    return value


def _whole(value: Any, before: dict[str, Any], key: str) -> Any:
    if value == {_AS_BEFORE: "all"}:
        return before[key]
    if isinstance(value, list) and value and isinstance(value[0], dict) and _AS_BEFORE in value[0]:
        return before[key][: value[0][_AS_BEFORE]] + value[1:]
    return value
