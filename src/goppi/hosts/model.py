"""Claude Code or Codex as a plain model, for users who are signed in to one and have no API key.

The program runs in an empty folder with no tools, hooks or MCP servers, so the text that it reads cannot make it act.
"""

import json
import shutil
import tempfile
import threading
import time
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from goppi.core.errors import ProviderError
from goppi.core.events import Usage
from goppi.core.messages import Message, Model, ModelReply, ModelRequest
from goppi.core.settings import ModelSpec
from goppi.system.files import read_text
from goppi.system.processes import Finished, run_process

_LISTING_SECONDS = 60
_DEFAULT_CONCURRENCY = 4

_CODEX_FEATURES = (
    *("hooks", "shell_tool", "unified_exec", "code_mode", "code_mode_only", "multi_agent", "multi_agent_v2"),
    *("view_image", "image_generation", "browser_use", "computer_use", "goals", "sleep_tool", "memories"),
    *("apps", "plugins", "tool_suggest", "shell_snapshot", "daemon_auto_start"),
)
_CODEX_SETTINGS = {
    **{f"features.{feature}": False for feature in _CODEX_FEATURES},
    "web_search": "disabled",
    "approval_policy": "never",
    "notify": [],
    "skills.include_instructions": False,
    "include_environment_context": False,
    "include_permissions_instructions": False,
    "tools.experimental_request_user_input.enabled": False,
}
# Codex takes these tools from its catalog of models, and no setting switches them off.
_WITHOUT_TOOLS: dict[str, Any] = {
    "tool_mode": None,
    "apply_patch_tool_type": None,
    "multi_agent_version": None,
    "supports_search_tool": False,
    "experimental_supported_tools": [],
}


def open_host_program(spec: ModelSpec, environ: Mapping[str, str]) -> Model | None:
    """The program that `claude-code`, `codex` or `PROGRAM:MODEL` names. None for any other name."""
    kind = {"claude-code": ClaudeCode, "codex": Codex}.get(spec.name.partition(":")[0])
    return kind(spec, environ) if kind and not spec.base_url else None


class _HostProgram:
    simulated = False
    executable: str

    def __init__(self, spec: ModelSpec, environ: Mapping[str, str]) -> None:
        self.name = spec.name
        self._model = spec.name.partition(":")[2] or None
        # Without ours, so that it cannot join the run that it judges; and it is a new session, not a nested one.
        self._environ = {key: value for key, value in environ.items() if not key.startswith(("GOPPI_", "CLAUDECODE"))}
        self._slots = threading.Semaphore(spec.max_concurrent or _DEFAULT_CONCURRENCY)

    def request(self, request: ModelRequest) -> ModelReply:
        instructions = [message.content for message in request.messages if message.role == "system"]
        if request.output_schema:
            instructions.append(f"Answer with JSON alone, in this schema: {json.dumps(request.output_schema)}")
        prompt = "\n\n".join(message.content for message in request.messages if message.role != "system")
        deadline = None if request.timeout is None else time.monotonic() + request.timeout
        if not self._slots.acquire(timeout=request.timeout):
            raise TimeoutError(f"{self.name} was busy with other requests for all the time allowed.")
        try:
            with tempfile.TemporaryDirectory(prefix="goppi-judge-") as name:
                folder = Path(name)
                (folder / "instructions.md").write_text("\n\n".join(instructions) or "Answer.", encoding="utf-8")
                return self._ask(prompt, folder, deadline)
        finally:
            self._slots.release()

    def _ask(self, prompt: str, folder: Path, deadline: float | None) -> ModelReply:
        raise NotImplementedError

    def _run(self, arguments: Sequence[str], folder: Path, deadline: float | None, stdin: str = "") -> Finished:
        program = shutil.which(self.executable, path=self._environ.get("PATH"))
        if program is None:
            raise ProviderError(f"`{self.executable}` is not on PATH. Install it and sign in, or name another model.")
        given, timeout = stdin.encode(errors="replace"), deadline and deadline - time.monotonic()
        finished = run_process([program, *arguments], cwd=folder, environ=self._environ, timeout=timeout, stdin=given)
        if finished.exit_code is None:
            raise TimeoutError(f"{self.name} did not answer in time.")
        return finished


class ClaudeCode(_HostProgram):
    executable = "claude"

    def __init__(self, spec: ModelSpec, environ: Mapping[str, str]) -> None:
        # Even with no tools, it would read and send any file that the judged text mentions as @path.
        super().__init__(spec, {**environ, "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"})

    def _ask(self, prompt: str, folder: Path, deadline: float | None) -> ModelReply:
        # Not --bare, which also switches off the sign-in.
        arguments = ["-p", "--safe-mode", "--tools", "", "--strict-mcp-config", "--disable-slash-commands"]
        arguments += ["--no-session-persistence", "--output-format", "json", "--system-prompt-file", "instructions.md"]
        arguments += [f"--model={self._model}"] if self._model else []
        finished = self._run(arguments, folder, deadline, prompt)
        result = _last(_json_lines(finished.stdout), "result")
        if result is None or result.get("is_error") or not result.get("modelUsage"):
            raise ProviderError(f"Claude Code gave no answer: {(result or {}).get('result') or finished.failure()}")
        model = max(result["modelUsage"], key=lambda name: result["modelUsage"][name].get("outputTokens", 0))
        answer = Message("assistant", result.get("result", ""))
        usage = Usage.from_provider(result.get("usage", {}))
        return ModelReply(message=answer, model=model, usage=usage, stop_reason=result.get("stop_reason"))


class Codex(_HostProgram):
    executable = "codex"
    _catalog: list[dict[str, Any]] | None = None

    def _ask(self, prompt: str, folder: Path, deadline: float | None) -> ModelReply:
        config, catalog = self._user_config(), self._models(folder, deadline)
        model = self._model or config.get("model") or min(catalog, key=lambda entry: entry["priority"])["slug"]
        (folder / "models.json").write_text(json.dumps({"models": catalog}), encoding="utf-8")
        settings = {
            **_CODEX_SETTINGS,
            **{f"mcp_servers.{server}.enabled": False for server in config.get("mcp_servers", ())},
            "model_catalog_json": str(folder / "models.json"),
            "model_instructions_file": str(folder / "instructions.md"),
        }
        arguments = ["exec", "--json", "--ephemeral", "--skip-git-repo-check", "-s", "read-only", f"--model={model}"]
        arguments += [f"--config={key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]
        finished = self._run([*arguments, "-"], folder, deadline, prompt)
        lines = _json_lines(finished.stdout)
        completed = _last(lines, "turn.completed")
        said = _last([line["item"] for line in lines if "item" in line], "agent_message")
        if completed is None or said is None:
            cause = (_last(lines, "turn.failed") or {}).get("error", {}).get("message")
            raise ProviderError(f"Codex gave no answer: {cause or finished.failure()}")
        usage = Usage.from_provider(completed.get("usage", {}))
        return ModelReply(message=Message("assistant", said["text"]), model=model, usage=usage)

    def _user_config(self) -> dict[str, Any]:
        home = self._environ.get("CODEX_HOME") or Path(self._environ.get("HOME") or Path.home()) / ".codex"
        path = Path(home) / "config.toml"
        try:
            return tomllib.loads(read_text(path)) if path.exists() else {}
        except tomllib.TOMLDecodeError as error:
            raise ProviderError(f"Codex cannot start: {path} is not valid TOML ({error}).") from None

    def _models(self, folder: Path, deadline: float | None) -> list[dict[str, Any]]:
        if self._catalog is None:
            limit = time.monotonic() + _LISTING_SECONDS
            finished = self._run(["debug", "models"], folder, min(deadline or limit, limit))
            try:
                self._catalog = [entry | _WITHOUT_TOOLS for entry in json.loads(finished.stdout)["models"]]
            except (ValueError, KeyError):
                raise ProviderError(f"`codex debug models` {finished.failure()}. Upgrade Codex.") from None
        return self._catalog


def _json_lines(output: str) -> list[dict[str, Any]]:
    """With `verbose` in the user's settings, Claude Code prints all its messages as one list."""
    try:
        values = [json.loads(line) for line in output.split("\n") if line.startswith(("{", "[{"))]
    except ValueError:
        return []
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def _last(messages: Sequence[dict[str, Any]], kind: str) -> dict[str, Any] | None:
    return next((message for message in reversed(messages) if message.get("type") == kind), None)
