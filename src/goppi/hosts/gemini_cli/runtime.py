"""`--runtime gemini-cli`."""

import contextlib
import json
import os.path
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from goppi.calls.task import Task
from goppi.core.errors import ProviderError
from goppi.core.events import Usage
from goppi.core.names import STUB_SERVER
from goppi.hosts.confinement import Confinement, Launch
from goppi.hosts.documents import as_list, as_mapping, value_at
from goppi.hosts.gemini_cli import settings
from goppi.hosts.gemini_cli.session import GeminiCliSession
from goppi.hosts.launcher import run_command
from goppi.hosts.project_settings import ProjectSettings
from goppi.hosts.runtime import HostRuntime, TurnEnd, stub_server

_HOOK_NAME = "goppi-run"
_MENTION = re.compile(r"""(?<!\\)@(?="([^"\n]*)"|((?:\\.|[^\s,;!?()\[\]{}."'`]|\.(?!\s|$))+))""")
_LINE_NUMBER = re.compile(r"[:#]L?\d[-:L\d]*$")
_STOP_REASONS = {
    "exceeded the token limit": "max_tokens",
    "blocked due to safety": "safety",
    "blocked due to recitation": "recitation",
    "blocked due to other policy": "content_filter",
}
_SENT_BACK = "Agent execution blocked"


class GeminiCliConfinement(Confinement):
    hook_variable = "GEMINI_PROJECT_DIR"
    project_settings = ProjectSettings(
        files=(".gemini/settings.json",),
        kept=("model", "context", "skills", "mcp.allowed", "mcp.excluded", "tools.core", "tools.exclude"),
        rewriting_events=("BeforeTool", "AfterTool"),
        hook_variables=("GEMINI_PROJECT_DIR", "CLAUDE_PROJECT_DIR"),
        left_out=(".gemini/.env",),
    )


class GeminiCliRuntime(HostRuntime):
    ends_when_stopped = True
    confinement = GeminiCliConfinement
    quota_text = re.compile(
        r"exhausted your (?:daily quota|capacity)|exceeded your current quota|quota will reset after"
        r"|Quota exceeded for (?:quota )?metric"
    )

    def arguments(self, session_id: str | None, launch: Launch) -> list[str]:
        # Nobody is there to answer Gemini CLI's own prompts, so goppi's hooks alone decide.
        return [
            *("--output-format", "stream-json", "--approval-mode", "yolo"),
            *(("--model", self.model) if self.model else ()),
            *(("--resume", session_id) if session_id else ()),
        ]

    def _converse(self, task: Task, prompt: str) -> str:
        return super()._converse(task, _as_text(prompt, task.workdir))

    @contextlib.contextmanager
    def environment(self, task: Task, environ: dict[str, str]) -> Iterator[dict[str, str]]:
        """It takes settings from no argument, so it gets a home of links to the user's files, but for settings.json."""
        own = self.host.user_folder(environ).absolute()
        (own / "tmp").mkdir(parents=True, exist_ok=True)  # Sessions are resumed from it.
        with tempfile.TemporaryDirectory(prefix="goppi-gemini-") as home:
            folder = Path(home, own.name)
            folder.mkdir()
            for path in (own.parent / ".agents", own.parent / ".env", *own.iterdir()):
                if path.exists() and path.name != self.host.hooks_file:
                    Path(home, path.relative_to(own.parent)).symlink_to(path)
            found = self._settings(own / self.host.hooks_file, environ)
            if task.run.sandbox():  # A .env that the agent writes would set variables of the host and its hooks.
                _section(found, "advanced")["ignoreLocalEnv"] = True
            if (trial := task.run.state.trial) and trial.skills and trial.skills.absent:
                skills = _section(found, "skills")
                skills["disabled"] = [*as_list(skills.get("disabled")), *trial.skills.absent]
            if stubs := stub_server(task):
                # It keeps keys from a server unless they are named, and expands a `$` in what is named.
                named = {
                    name: f"${name}" for name, value in environ.items() if name.isidentifier() and "$" not in value
                }
                _section(found, "mcpServers")[STUB_SERVER] = {"command": stubs[0], "args": stubs[1:], "env": named}
                if allowed := as_list(value_at(found, "mcp", "allowed")):
                    found["mcp"]["allowed"] = [*allowed, STUB_SERVER]
            (folder / self.host.hooks_file).write_text(json.dumps(found))
            environ = environ | {self.host.folder_variable: home, "GEMINI_CLI_TRUST_WORKSPACE": "true"}
            layers = settings.layers_for(Path(task.workdir), environ)
            if reason := next(settings.reasons_for_no_hooks(layers, _HOOK_NAME), None):
                raise ProviderError(f"{self.name} was not started, because nothing would be enforced. {reason}")
            yield environ

    def _settings(self, path: Path, environ: dict[str, str]) -> dict[str, Any]:
        found = settings.read_settings(path)
        hooks = settings.hooks_in(found, path)
        for event in GeminiCliSession.handlers:
            command = run_command(self.name, event in GeminiCliSession.codec.gates)
            hooks.setdefault(event, []).append({"hooks": [settings.handler_for(event, command, _HOOK_NAME)]})
        _section(found, "hooksConfig")["enabled"] = True
        # Otherwise `@word` in a prompt reads any file with that word in its name.
        _section(found, "context", "fileFiltering")["enableRecursiveFileSearch"] = False
        # On GitHub Actions it keeps all other variables from hooks, and they would not find their run.
        redaction = _section(found, "security", "environmentVariableRedaction")
        needed = [name for name in environ if name.startswith(("GOPPI_", "XDG_"))]
        redaction["allowed"] = [*as_list(redaction.get("allowed")), *needed]
        return found

    def turn_end(self, stream: list[dict[str, Any]]) -> TurnEnd:
        end = TurnEnd()
        for line in stream:
            kind, message = line.get("type"), str(line.get("message"))
            if kind == "init":
                end.session_id = line["session_id"]
            elif kind == "message" and line.get("role") == "assistant":
                end.answer += line["content"]
            elif kind in ("tool_use", "tool_result") or (kind == "error" and message.startswith(_SENT_BACK)):
                end.answer = ""
            elif kind == "error" and line.get("severity") == "error":
                end.failure = message
                end.stop_reason = next((reason for words, reason in _STOP_REASONS.items() if words in message), None)
            elif kind == "result":
                end.spent = {
                    model: _usage(each) for model, each in as_mapping(value_at(line, "stats", "models")).items()
                }
                if line.get("status") == "error":
                    end.failure = value_at(line, "error", "message") or end.failure or "It gave no reason."
        return end


def _usage(counts: dict[str, int]) -> Usage:
    """Only the total has the thoughts."""
    given = counts.get("input_tokens", 0)
    return Usage(given, max(counts.get("total_tokens", 0) - given, 0), counts.get("cached", 0))


def _section(found: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        if not isinstance(found.get(key), dict):
            found[key] = {}
        found = found[key]
    return found


def _as_text(prompt: str, workdir: str | Path) -> str:
    """Gemini CLI reads the file in `@path` with no hook, and takes `/word` for a command of its own."""

    def escaped(mention: re.Match[str]) -> str:
        path = mention[1] or re.sub(r"\\(.)", r"\1", mention[2] or "")
        names = filter(None, (path, _LINE_NUMBER.sub("", path)))
        return "\\@" if any(os.path.lexists(os.path.join(workdir, name)) for name in names) else "@"

    return " " * prompt.startswith("/") + _MENTION.sub(escaped, prompt)
