"""`--runtime claude-code`."""

import json
import re
from typing import Any

from goppi.calls.task import Task
from goppi.core.names import STUB_SERVER
from goppi.hosts.claude_code.confinement import ClaudeCodeConfinement, skill_votes
from goppi.hosts.claude_code.session import ClaudeCodeSession
from goppi.hosts.claude_code.setup import forbidden_tools, handler_for
from goppi.hosts.claude_code.transcript import whole_answer
from goppi.hosts.confinement import Launch
from goppi.hosts.launcher import run_command
from goppi.hosts.runtime import HostRuntime, TurnEnd
from goppi.hosts.transcripts import last_of

# Nobody is there to answer Claude Code's own prompts, so goppi's hooks alone decide on these.
_ALLOWED = "Agent,Bash,Monitor,Skill,WebFetch,WebSearch"


class ClaudeCodeRuntime(HostRuntime):
    ends_when_stopped = True
    confinement = ClaudeCodeConfinement
    quota_text = re.compile(
        r"Claude (?:AI )?usage limit reached|(?:\d+-hour|Weekly|Session) limit reached\W+resets"
        r"|Credit balance is too low"
        r"|You['’]ve (?:hit|reached) your (?:usage |session |weekly )?limit\b.*(?:resets|[Tt]ry again|[Uu]pgrade)"
    )
    quota_answer = re.compile(
        r"Claude (?:AI )?usage limit reached(?:\|\d+|\. Your limit will reset at [^.\n]+\.?)?|Credit balance is too low"
        r"|(?:You['’]ve hit your (?:\w+ )?limit|(?:\d+-hour|Weekly|Session) limit reached) [·∙] resets [^.\n]+"
    )

    def arguments(self, session_id: str | None, launch: Launch) -> list[str]:
        hooks = {
            event: [{"hooks": [handler_for(event, run_command(self.name, event in ClaudeCodeSession.codec.gates))]}]
            for event in ClaudeCodeSession.handlers
        }
        if launch.shell:  # It would load settings that the agent writes within seconds.
            refusal = {"type": "command", "command": "exit 2"}
            hooks.setdefault("ConfigChange", []).append({"hooks": [refusal]})
        # Without `disableAllHooks` here, a settings file that the agent writes could switch these hooks off.
        settings = {
            "hooks": hooks,
            "disableAllHooks": False,
            "permissions": {"deny": forbidden_tools(self.engine.policy)},
            **launch.settings,
        }
        if launch.skills_off:
            settings["skillOverrides"] = {name: "off" for names in launch.skills_off.values() for name in names}
        stubs = launch.stub_server
        servers = {STUB_SERVER: {"command": stubs[0], "args": stubs[1:], "alwaysLoad": True}} if stubs else None
        return [
            *(("--mcp-config", json.dumps({"mcpServers": servers})) if servers else ()),
            *("-p", "--output-format", "stream-json", "--verbose", "--settings", json.dumps(settings)),
            *(("--model", self.model) if self.model else ()),
            *(("--resume", session_id) if session_id else ()),
            *("--permission-mode", "acceptEdits", "--allowedTools", _ALLOWED + f",mcp__{STUB_SERVER}" * bool(stubs)),
        ]

    def prompting(self, prompt: str, task: Task) -> tuple[list[str], str]:
        """Claude Code reads the file in `@path` with no hook, and takes `/word` for a command of its own."""
        if "@" not in prompt and not prompt.lstrip().startswith("/"):
            return [], prompt
        if "@" not in prompt and (typed := _with_typed_skill(prompt, task)):
            return [], typed
        message = {"type": "user", "message": {"role": "user", "content": prompt}, "client_composed": True}
        return ["--input-format", "stream-json"], json.dumps(message) + "\n"

    def turn_end(self, stream: list[dict[str, Any]]) -> TurnEnd:
        result = last_of(stream, "result") or {}
        answer = result.get("result") or ""
        has_failed = result.get("is_error")
        failure = (answer or str(result.get("errors") or result.get("subtype"))) if has_failed else None
        replies = [line for line in stream if line.get("type") == "assistant" and not line.get("parent_tool_use_id")]
        is_cut = replies and replies[-1].get("error") == "max_output_tokens"
        stop_reason = "max_tokens" if is_cut else result.get("stop_reason")
        answer = answer and whole_answer(answer, reversed(stream))
        return TurnEnd(result.get("session_id"), answer, failure, stop_reason, stop_reason == "tool_deferred")


def _with_typed_skill(prompt: str, task: Task) -> str | None:
    """A trial's prompt that begins with `/NAME` of its skill, which then loads as it would for a person."""
    trial, word = task.run.state.trial, prompt.split()[0]
    ids = trial.skills.ids if trial and trial.skills else {}
    installed = (name for name in ids if ids[name] == ids.get(word[1:]))
    name = next((name for name in installed if (task.workdir / ".claude/skills" / name).is_dir()), None)
    if name is None or (task.run.sandbox() and skill_votes(str(task.workdir))):
        return None
    return prompt.lstrip().replace(word, f"/{name}", 1)
