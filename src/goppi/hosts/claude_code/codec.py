"""Claude Code's wire format.

An answer is one JSON object with exit code 0. A key that the host does not support lets the call run, so nothing is
added for good measure.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from msgspec import field

from goppi.hosts.codec import Codec, HookInput, Reply, read_input

EVENTS = {
    "PreToolUse": "pre_tool_use",
    "PostToolUse": "post_tool_use",
    "UserPromptSubmit": "user_prompt",
    "Stop": "stop",
    "Interrupt": "interrupt",
    "SubagentStart": "subagent_start",
    "SubagentStop": "subagent_stop",
    "PreCompact": "compact",
    "SessionStart": "session_start",
    "SessionEnd": "session_end",
}
"""Those that Codex has too, with the method of `Session` that answers each."""


class Payload(HookInput, kw_only=True):
    event: str = field(name="hook_event_name")
    call_id: str | None = field(name="tool_use_id", default=None)
    result: Any = field(name="tool_response", default=None)
    answer: str | None = field(name="last_assistant_message", default=None)
    is_retry: bool | None = field(name="stop_hook_active", default=None)
    model: str | dict[str, Any] | None = None
    error: Any = None
    permission_mode: str | None = None
    command_name: str | None = None
    file_path: str | None = None
    tool_calls: list[dict[str, Any]] = []
    background_tasks: list[dict[str, Any]] | None = None
    session_crons: list[Any] | None = None

    @property
    def has_id(self) -> bool:
        return bool(self.call_id or self.tool_calls)

    @property
    def model_name(self) -> str | None:
        return self.model if isinstance(self.model, str) else None


class ClaudeCodeCodec(Codec[Payload]):
    gates: ClassVar[tuple[str, ...]] = ("PreToolUse", "PreSkillShellCommand")
    harmless_tool: ClassVar[str] = "TaskList"

    def decode(self, given: bytes, environ: Mapping[str, str]) -> Payload:
        return read_input(given, Payload)

    def encode(self, event: str, reply: Reply) -> dict[str, Any]:
        answer: dict[str, Any] = {"systemMessage": reply.for_person} if reply.for_person else {}
        inner: dict[str, Any] = {"additionalContext": reply.for_agent} if reply.for_agent else {}
        if reply.refusal and event == "PreToolUse":
            inner |= {"permissionDecision": reply.waits or "deny", "permissionDecisionReason": reply.refusal}
        elif reply.refusal:
            answer |= {"decision": "block", "reason": reply.refusal}
        if reply.halt:
            answer |= {"continue": False, "stopReason": reply.halt}
        if reply.tool_input is not None:
            inner["updatedInput"] = reply.tool_input
        if reply.result is not None:
            inner["updatedToolOutput"] = reply.result
        return answer | ({"hookSpecificOutput": {"hookEventName": event, **inner}} if inner else {})

    def harmless_call(self, session_id: str, cwd: str) -> dict[str, Any]:
        call = {"tool_name": self.harmless_tool, "tool_input": {}, "tool_use_id": session_id}
        return {"hook_event_name": "PreToolUse", "session_id": session_id, "cwd": cwd, **call}
