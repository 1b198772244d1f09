"""`--runtime claude-code`."""

import json
from typing import Any

from goppi.hosts.claude_code.setup import ClaudeCodeSetup, forbidden_tools, handler_for
from goppi.hosts.claude_code.transcript import whole_answer
from goppi.hosts.hook_json import GATES
from goppi.hosts.launcher import run_command
from goppi.hosts.runtime import HostRuntime, Outcome

# Nobody is there to answer Claude Code's own prompts, so goppi's hooks alone decide on these.
_ALLOWED = "Agent,Bash,Monitor,Skill,WebFetch,WebSearch"


class ClaudeCodeRuntime(HostRuntime):
    name = "claude-code"
    program = "claude"
    package = "@anthropic-ai/claude-code"
    ends_when_stopped = True

    def arguments(self, session_id: str | None) -> list[str]:
        hooks = {
            event: [{"hooks": [handler_for(event, run_command(self.name, event in GATES))]}]
            for event in ClaudeCodeSetup.events
        }
        # Without `disableAllHooks` here, a settings file that the agent writes could switch these hooks off.
        settings = {
            "hooks": hooks,
            "disableAllHooks": False,
            "permissions": {"deny": forbidden_tools(self.engine.policy)},
        }
        return [
            *("-p", "--output-format", "stream-json", "--verbose", "--settings", json.dumps(settings)),
            *(("--model", self.model) if self.model else ()),
            *(("--resume", session_id) if session_id else ()),
            *("--permission-mode", "acceptEdits", "--allowedTools", _ALLOWED),
        ]

    def prompting(self, prompt: str) -> tuple[list[str], str]:
        """Claude Code reads the file in `@path` with no hook, and takes `/word` for a command of its own."""
        if "@" not in prompt and not prompt.lstrip().startswith("/"):
            return [], prompt
        message = {"type": "user", "message": {"role": "user", "content": prompt}, "client_composed": True}
        return ["--input-format", "stream-json"], json.dumps(message) + "\n"

    def outcome(self, stream: list[dict[str, Any]]) -> Outcome:
        result: dict[str, Any] = next((line for line in reversed(stream) if line.get("type") == "result"), {})
        answer = result.get("result") or ""
        has_failed = result.get("is_error")
        failure = (answer or str(result.get("errors") or result.get("subtype"))) if has_failed else None
        replies = [line for line in stream if line.get("type") == "assistant" and not line.get("parent_tool_use_id")]
        is_cut = replies and replies[-1].get("error") == "max_output_tokens"
        stop_reason = "max_tokens" if is_cut else result.get("stop_reason")
        answer = answer and whole_answer(answer, reversed(stream))
        return Outcome(result.get("session_id"), answer, failure, stop_reason, stop_reason == "tool_deferred")
