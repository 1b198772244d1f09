"""Copilot CLI's wire format: its own, and the one in which it calls Claude Code's hooks."""

import contextlib
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec

from goppi.core.errors import UsageError
from goppi.hosts.codec import Codec, HookInput, Reply, read_input

EVENT_VARIABLE = "GOPPI_HOOK_EVENT"
"""Most inputs do not name their event, so the installed command does."""
GATE = "preToolUse"

_NATIVE_EVENTS = {"UserPromptSubmit": "userPromptSubmitted", "Stop": "agentStop"}
_NATIVE_KEYS = {
    "toolArgs": "tool_input",
    "toolResult": "result",
    "tool_result": "result",
    "response": "answer",
    "last_assistant_message": "answer",
    "stop_hook_active": "is_retry",
    "hookName": "hook_event_name",
    "hookEventName": "hook_event_name",
}
_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])")


class CopilotPayload(HookInput, kw_only=True):
    hook_event_name: str = ""
    timestamp: float | str = 0
    """It is the same for every hook that gets the event, and for all the calls of one reply."""
    parent_agent_id: str | None = None
    agent_name: str | None = None
    stop_reason: str | None = None
    reason: str | None = None
    error: Any = None
    error_context: str | None = None
    is_borrowed: bool = False
    """It came through a hook of Claude Code's."""

    @property
    def milliseconds(self) -> int:
        stamp = self.timestamp
        return round(datetime.fromisoformat(stamp).timestamp() * 1000 if isinstance(stamp, str) else stamp)


class CopilotCodec(Codec[CopilotPayload]):
    gates = (GATE,)
    event_variable = EVENT_VARIABLE

    def decode(self, given: bytes, environ: Mapping[str, str]) -> CopilotPayload:
        raw = read_input(given, dict[str, Any])
        fields = {_NATIVE_KEYS.get(key) or _CAPITAL.sub("_", key).lower(): value for key, value in raw.items()}
        try:
            payload = msgspec.convert(fields, CopilotPayload)
        except msgspec.ValidationError as error:
            raise UsageError(f"The hook's input cannot be read ({error}).") from None
        payload.is_borrowed = "session_id" in raw or "agent_id" in raw
        named = native_event(payload.hook_event_name)
        payload.event = named or (not payload.is_borrowed and environ.get(EVENT_VARIABLE)) or _event_by_shape(payload)
        payload.source = "startup" if payload.source == "new" else payload.source
        if isinstance(payload.tool_input, str) and payload.tool_input.startswith("{"):
            with contextlib.suppress(msgspec.DecodeError):  # Earlier versions send the arguments as JSON text.
                payload.tool_input = msgspec.json.decode(payload.tool_input)
        return payload

    def encode(self, event: str, reply: Reply) -> dict[str, Any]:
        """Never `allow`, which would skip Copilot CLI's own permission checks. No answer ends a turn."""
        answer: dict[str, Any] = {}
        if reply.refusal and event == GATE:
            return {"permissionDecision": "deny", "permissionDecisionReason": reply.refusal}
        if reply.refusal:
            return {"decision": "block", "reason": reply.refusal}
        if reply.for_agent:
            answer["additionalContext"] = reply.for_agent
        if reply.tool_input is not None:
            answer["modifiedArgs"] = reply.tool_input
        return answer or ({"type": "progress", "message": reply.for_person} if reply.for_person else {})

    def harmless_call(self, session_id: str, cwd: str) -> dict[str, Any]:
        return {"sessionId": session_id, "cwd": cwd, "toolName": "list_bash", "toolArgs": {}}

    def likely_event(self, given: bytes, environ: Mapping[str, str]) -> str:
        return environ.get(EVENT_VARIABLE) or native_event(super().likely_event(given, environ))


def native_event(name: str) -> str:
    return _NATIVE_EVENTS.get(name) or name[:1].lower() + name[1:]


def _event_by_shape(payload: CopilotPayload) -> str:
    """Input that fits no other event is taken for a tool call, and so refused if it is none."""
    if payload.tool_name or payload.tool_input is not None:
        return "postToolUse" if payload.result is not None else GATE if payload.error is None else "postToolUseFailure"
    marks = {
        "userPromptSubmitted": payload.prompt,
        "subagentStop": payload.agent_name and payload.stop_reason,
        "agentStop": payload.stop_reason,
        "subagentStart": payload.agent_name,
        "preCompact": payload.trigger,
        "sessionStart": payload.source,
        "sessionEnd": payload.reason,
        "errorOccurred": payload.error,
    }
    return next((event for event, mark in marks.items() if mark is not None), GATE)
