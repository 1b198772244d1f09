"""`--runtime codex`."""

import os
import re
from typing import Any

from goppi.core.names import STUB_SERVER
from goppi.hosts.codex.config import CLOSED_ROUTES, overrides
from goppi.hosts.codex.confinement import CodexConfinement
from goppi.hosts.codex.session import CodexSession, stop_reason_in
from goppi.hosts.codex.setup import handler_for
from goppi.hosts.codex.trust import trust_key, trusted_hash
from goppi.hosts.confinement import Launch
from goppi.hosts.launcher import run_command
from goppi.hosts.runtime import HostRuntime, TurnEnd

_COMMAND_LINE = "/<session-flags>/config.toml"


class CodexRuntime(HostRuntime):
    ends_when_stopped = False
    confinement = CodexConfinement
    quota_text = re.compile(r"You['’]ve (?:hit|reached) your usage limit\b.*(?:resets|[Tt]ry again|[Uu]pgrade)")

    def arguments(self, session_id: str | None, launch: Launch) -> list[str]:
        handlers = {
            event: handler_for(event, run_command(self.name, event in CodexSession.codec.gates))
            for event in CodexSession.handlers
        }
        settings: dict[str, Any] = {f"hooks.{event}": [{"hooks": [each]}] for event, each in handlers.items()}
        # Trust for these hooks and this process alone. Codex's flag that skips trust would cover every other hook too.
        settings["hooks.state"] = {
            trust_key(_COMMAND_LINE, event): {"trusted_hash": trusted_hash(event, each)}
            for event, each in handlers.items()
        }
        settings |= {dotted: value for dotted, (value, _) in CLOSED_ROUTES.items()}
        if stubs := launch.stub_server:  # goppi's hooks decide on these calls, and nobody could answer Codex.
            server = {
                "command": stubs[0],
                "args": stubs[1:],
                "required": True,
                "default_tools_approval_mode": "approve",
            }
            settings[f"mcp_servers.{STUB_SERVER}"] = server | {"env_vars": sorted(os.environ)}
        if launch.skills_off:
            settings["skills.config"] = [{"path": file, "enabled": False} for file in launch.skills_off]
        return [
            *("exec", "--json", "--skip-git-repo-check"),
            *(() if launch.settings else ("--sandbox", "workspace-write")),
            *overrides(settings | launch.settings),
            *(("--model", self.model) if self.model else ()),
            *(("resume", session_id) if session_id else ()),
            "-",
        ]

    def turn_end(self, stream: list[dict[str, Any]]) -> TurnEnd:
        end = TurnEnd()
        for line in stream:
            if line.get("type") == "thread.started":
                end.session_id = line["thread_id"]
            elif line.get("type") == "item.completed" and line["item"].get("type") == "agent_message":
                end.answer = line["item"]["text"]
            elif line.get("type") == "turn.failed":
                end.failure = line["error"]["message"]
                end.stop_reason = stop_reason_in(end.failure)
        return end
