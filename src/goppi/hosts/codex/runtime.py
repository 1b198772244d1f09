"""`--runtime codex`."""

import json
from typing import Any

from goppi.hosts.codex.config import CLOSED_ROUTES
from goppi.hosts.codex.session import stop_reason_in
from goppi.hosts.codex.setup import CodexSetup, handler_for
from goppi.hosts.codex.trust import trust_key, trusted_hash
from goppi.hosts.hook_json import GATES
from goppi.hosts.launcher import run_command
from goppi.hosts.runtime import HostRuntime, Outcome

_COMMAND_LINE = "/<session-flags>/config.toml"


class CodexRuntime(HostRuntime):
    name = "codex"
    program = "codex"
    package = "@openai/codex"
    ends_when_stopped = False

    def arguments(self, session_id: str | None) -> list[str]:
        handlers = {event: handler_for(event, run_command(self.name, event in GATES)) for event in CodexSetup.events}
        settings: dict[str, Any] = {f"hooks.{event}": [{"hooks": [each]}] for event, each in handlers.items()}
        # Trust for these hooks and this process alone. Codex's flag that skips trust would cover every other hook too.
        settings["hooks.state"] = {
            trust_key(_COMMAND_LINE, event): {"trusted_hash": trusted_hash(event, each)}
            for event, each in handlers.items()
        }
        settings |= {dotted: value for dotted, (value, _) in CLOSED_ROUTES.items()}
        return [
            *("exec", "--json", "--skip-git-repo-check", "--sandbox", "workspace-write"),
            *(word for key, value in settings.items() for word in ("-c", f"{key}={_inline_toml(value)}")),
            *(("--model", self.model) if self.model else ()),
            *(("resume", session_id) if session_id else ()),
            "-",
        ]

    def outcome(self, stream: list[dict[str, Any]]) -> Outcome:
        outcome = Outcome()
        for line in stream:
            if line.get("type") == "thread.started":
                outcome.session_id = line["thread_id"]
            elif line.get("type") == "item.completed" and line["item"].get("type") == "agent_message":
                outcome.answer = line["item"]["text"]
            elif line.get("type") == "turn.failed":
                outcome.failure = line["error"]["message"]
                outcome.stop_reason = stop_reason_in(outcome.failure)
        return outcome


def _inline_toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_inline_toml(key)}={_inline_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_inline_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
