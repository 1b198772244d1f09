"""What a host writes to a hook's standard input. Claude Code and Codex use the same keys."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from goppi.core.errors import UsageError
from goppi.core.events import MAX_EVENT_BYTES, as_strict_json

GATES = frozenset({"PreToolUse", "PreSkillShellCommand"})
"""The events that announce a tool call. When goppi fails on one of them, the call must not run."""

_EVENT_NAME = re.compile(rb'"hook_event_name"\s*:\s*"(\w+)"')


class Payload(Struct, kw_only=True):
    hook_event_name: str
    session_id: str = ""
    transcript_path: str | None = None
    cwd: str | None = None
    workspace_cwd: str | None = None
    agent_id: str | None = None
    agent_type: str | None = None
    permission_mode: str | None = None
    model: str | dict[str, Any] | None = None
    source: Any = None
    trigger: Any = None
    reason: Any = None
    error: Any = None
    prompt: str | None = None
    command_name: str | None = None
    file_path: str | None = None
    tool_name: str | None = None
    tool_input: Any = None
    tool_use_id: str | None = None
    parent_tool_use_id: str | None = None
    tool_response: Any = None
    tool_calls: list[dict[str, Any]] = []
    duration_ms: float | None = None
    last_assistant_message: str | None = None
    stop_hook_active: bool | None = None
    background_tasks: list[dict[str, Any]] | None = None
    session_crons: list[Any] | None = None
    request_id: str | None = None
    response_id: str | None = None
    token_usage: dict[str, Any] | None = None

    @property
    def model_name(self) -> str | None:
        return self.model if isinstance(self.model, str) else None


_payloads = msgspec.json.Decoder(Payload)


def decode_payload(given: bytes) -> Payload:
    if len(given) > MAX_EVENT_BYTES:
        raise UsageError(f"The hook's input is larger than {MAX_EVENT_BYTES >> 20} MiB. Send less in one call.")
    if not given.strip():
        raise UsageError("The hook's input is empty. The host's JSON must reach goppi on standard input.")
    try:
        return _payloads.decode(as_strict_json(given))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"The hook's input cannot be read ({error}).") from None


def likely_event(given: bytes) -> str:
    """The event of input that cannot be read. If it might announce a tool call, it is taken to."""
    names: list[str] = [name.decode() for name in _EVENT_NAME.findall(given)] or ["PreToolUse"]
    return next((name for name in names if name in GATES), names[0])
