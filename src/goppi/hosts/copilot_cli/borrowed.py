"""Copilot CLI also runs the hooks in a project's Claude Code settings, with input that only resembles Claude Code's."""

import msgspec
from msgspec import Struct

from goppi.core.events import as_strict_json


class _Marks(Struct):
    timestamp: str | float | None = None
    transcript_path: str | None = None
    tool_use_id: str | None = None


def is_borrowed_input(given: bytes) -> bool:
    """The environment cannot tell, because a Claude Code that was started from Copilot CLI inherits it."""
    if b'"timestamp"' not in given:
        return False
    try:
        marks = msgspec.json.decode(as_strict_json(given), type=_Marks)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return False  # Copilot CLI honours the refusal that Claude Code gets for such input.
    has_other_transcript = marks.transcript_path and not marks.transcript_path.endswith("/events.jsonl")
    return marks.timestamp is not None and marks.tool_use_id is None and not has_other_transcript
