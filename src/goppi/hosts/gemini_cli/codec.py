"""Gemini CLI's wire format. It runs a call after any answer that it does not understand."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from goppi.hosts.codec import Codec, HookInput, Reply, read_input

_TAKES_CONTEXT = ("BeforeAgent", "AfterTool")


class ModelRequestHead(Struct):
    model: str | None = None


class GeminiCliPayload(HookInput, kw_only=True):
    event: str = field(name="hook_event_name")
    timestamp: str | None = None
    """The same for the hooks of every scope, so it tells an echo from a later event that is otherwise alike."""
    result: Any = field(name="tool_response", default=None)
    answer: str | None = field(name="prompt_response", default=None)
    is_retry: bool | None = field(name="stop_hook_active", default=None)
    mcp_context: dict[str, Any] | None = None
    llm_request: ModelRequestHead | None = None
    llm_response: dict[str, Any] | None = None


class GeminiCliCodec(Codec[GeminiCliPayload]):
    gates = ("BeforeTool",)

    def decode(self, given: bytes, environ: Mapping[str, str]) -> GeminiCliPayload:
        return read_input(given, GeminiCliPayload)

    def encode(self, event: str, reply: Reply) -> dict[str, Any]:
        """It never answers `ask`: no input says whether a person is there, and a headless run would hang on it."""
        answer: dict[str, Any] = {"systemMessage": reply.for_person} if reply.for_person else {}
        if reply.refusal:
            answer |= {"decision": "deny", "reason": reply.refusal}
        if reply.halt:
            answer |= {"continue": False, "stopReason": reply.halt}
        inner: dict[str, Any] = {} if reply.tool_input is None else {"tool_input": reply.tool_input}
        if reply.for_agent and event in _TAKES_CONTEXT:
            inner["additionalContext"] = reply.for_agent
        return answer | ({"hookSpecificOutput": {"hookEventName": event, **inner}} if inner else {})

    def harmless_call(self, session_id: str, cwd: str) -> dict[str, Any]:
        call = {"tool_name": "list_background_processes", "tool_input": {}}
        return {"hook_event_name": "BeforeTool", "session_id": session_id, "cwd": cwd, **call}
