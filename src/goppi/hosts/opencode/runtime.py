"""`--runtime opencode`."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from goppi.calls.task import Task
from goppi.core.errors import UsageError
from goppi.core.names import STUB_SERVER
from goppi.hosts.confinement import Confinement, Launch
from goppi.hosts.documents import as_list, as_mapping, value_at, without_comments
from goppi.hosts.launcher import run_command
from goppi.hosts.opencode.setup import PLUGIN
from goppi.hosts.opencode.tools import stop_reason
from goppi.hosts.project_settings import ProjectSettings
from goppi.hosts.runtime import HostRuntime, TurnEnd, stub_server, users_copies

_SETTINGS = "OPENCODE_CONFIG_CONTENT"


class OpencodeConfinement(Confinement):
    project_settings = ProjectSettings(
        files=("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"),
        kept=(
            *("$schema", "model", "small_model", "provider", "instructions", "agent", "default_agent", "permission"),
            *("tools", "skills", "compaction"),
        ),
        servers="mcp",
        # These run inside its own process.
        left_out=tuple(f".opencode/{name}" for name in ("plugin", "plugins", "tool", "tools", "package.json")),
    )


class OpencodeRuntime(HostRuntime):
    ends_when_stopped = True
    confinement = OpencodeConfinement
    quota_text = re.compile(
        r"Free usage exceeded|usage limit (?:has been )?reached|exceeded your current quota"
        r"|Insufficient (?:balance|credits)|credit balance is too low",
        re.IGNORECASE,
    )

    def arguments(self, session_id: str | None, launch: Launch) -> list[str]:
        return [
            *("run", "--format", "json"),
            # With no title, OpenCode has one written by a model call that it does not report.
            *(("--session", session_id) if session_id else ("--title", "goppi")),
            *(("--model", self.model) if self.model else ()),
        ]

    @contextlib.contextmanager
    def environment(self, task: Task, environ: dict[str, str]) -> Iterator[dict[str, str]]:
        """These settings are laid over the user's files, so their providers and sign-in stay as they are."""
        try:
            settings = as_mapping(json.loads(without_comments(environ.get(_SETTINGS) or "{}")))
        except ValueError as error:
            raise UsageError(f"{_SETTINGS} is not valid JSON ({error}). Correct it, or unset it.") from None
        plugin = [PLUGIN.as_uri(), {"command": run_command(self.name, is_gate=True)}]
        settings["plugin"] = [*as_list(settings.get("plugin")), plugin]
        # Nobody is there to answer OpenCode's own prompts. It refuses those calls, and would end the turn over one.
        settings["experimental"] = as_mapping(settings.get("experimental")) | {"continue_loop_on_deny": True}
        if off := {name: "deny" for names in users_copies(task).values() for name in names}:
            permission = settings["permission"] = _as_rules(settings.get("permission"))
            permission["skill"] = _as_rules(permission.get("skill")) | off
        if stubs := stub_server(task):
            settings["mcp"] = as_mapping(settings.get("mcp")) | {STUB_SERVER: {"type": "local", "command": stubs}}
        if task.run.sandbox():  # The user's own choice would overrule SHELL.
            settings["shell"] = environ["SHELL"]
            settings |= {"formatter": False, "lsp": False}  # It would start those in the project's node_modules.
        # It takes its folder from PWD.
        yield environ | {_SETTINGS: json.dumps(settings), "OPENCODE_PURE": "false", "PWD": str(task.workdir)}

    def turn_end(self, stream: list[dict[str, Any]]) -> TurnEnd:
        end = TurnEnd()
        for line in stream:
            end.session_id = line.get("sessionID") or end.session_id
            if line.get("type") == "step_start":
                end.answer, end.failure = "", None  # It has compacted, if the error was a full context.
            elif line.get("type") == "text":
                end.answer = f"{end.answer}\n{line['part']['text']}" if end.answer else line["part"]["text"]
            elif line.get("type") == "step_finish":
                end.stop_reason = stop_reason(line["part"].get("reason"))
            elif line.get("type") == "error":
                end.failure = str(value_at(line, "error", "data", "message") or line.get("error"))
        return end


def _as_rules(given: Any) -> dict[str, Any]:
    return {"*": given} if isinstance(given, str) else as_mapping(given)
