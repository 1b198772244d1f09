"""Codex's wire format, which follows Claude Code's."""

from collections.abc import Mapping
from typing import Any

from msgspec import structs

from goppi.hosts.claude_code.codec import ClaudeCodeCodec, Payload
from goppi.hosts.codec import Reply, read_input


class CodexPayload(Payload, kw_only=True):
    workspace_cwd: str | None = None
    parent_tool_use_id: str | None = None
    request_id: str | None = None
    response_id: str | None = None
    token_usage: dict[str, Any] | None = None

    @property
    def has_id(self) -> bool:
        return bool(self.call_id or self.request_id)


class CodexCodec(ClaudeCodeCodec):
    gates = ("PreToolUse",)
    harmless_tool = "update_plan"

    def decode(self, given: bytes, environ: Mapping[str, str]) -> CodexPayload:
        return read_input(given, CodexPayload)

    def encode(self, event: str, reply: Reply) -> dict[str, Any]:
        if reply.halt and event in ("PreToolUse", "PostToolUse"):  # A denial that comes with `continue` is dropped.
            told = reply.halt if event == "PreToolUse" else reply.for_person
            reply = structs.replace(reply, halt="", for_person=told)
        answer = super().encode(event, reply)
        if reply.tool_input is not None:
            # Codex takes `updatedInput` only with `allow`, which there does not lift its sandbox or its own approvals.
            answer["hookSpecificOutput"]["permissionDecision"] = "allow"
        return answer
