"""Codex as a plain model."""

import json
import shutil
import time
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from goppi.core.errors import ProviderError
from goppi.core.events import Usage
from goppi.core.messages import Attachment, Message, ModelReply
from goppi.hosts.model import HostModel
from goppi.hosts.transcripts import json_lines, last_of
from goppi.system.files import read_text

_LISTING_SECONDS = 60
_FEATURES = (
    *("hooks", "shell_tool", "unified_exec", "code_mode", "code_mode_only", "multi_agent", "multi_agent_v2"),
    *("view_image", "image_generation", "browser_use", "computer_use", "goals", "sleep_tool", "memories"),
    *("apps", "plugins", "tool_suggest", "shell_snapshot", "daemon_auto_start"),
)
_SETTINGS = {
    **{f"features.{feature}": False for feature in _FEATURES},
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


class CodexModel(HostModel):
    _catalog: list[dict[str, Any]] | None = None

    def _ask(self, prompt: str, files: Sequence[Attachment], folder: Path, deadline: float | None) -> ModelReply:
        config, catalog = self._user_config(), self._models(folder, deadline)
        model = self._model or config.get("model") or min(catalog, key=lambda entry: entry["priority"])["slug"]
        (folder / "models.json").write_text(json.dumps({"models": catalog}), encoding="utf-8")
        settings = {
            **_SETTINGS,
            **{f"mcp_servers.{server}.enabled": False for server in config.get("mcp_servers", ())},
            "model_catalog_json": str(folder / "models.json"),
            "model_instructions_file": str(folder / "instructions.md"),
        }
        arguments = ["exec", "--json", "--ephemeral", "--skip-git-repo-check", "-s", "read-only", f"--model={model}"]
        for number, image in enumerate(files):  # Codex would split a path at a comma.
            copy = f"image-{number}.{image.media_type.partition('/')[2]}"
            shutil.copyfile(image.source, folder / copy)
            arguments.append(f"--image={copy}")
        arguments += [f"--config={key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]
        finished = self._run([*arguments, "-"], folder, deadline, prompt)
        lines = json_lines(finished.stdout)
        completed = last_of(lines, "turn.completed")
        said = last_of([line["item"] for line in lines if "item" in line], "agent_message")
        if completed is None or said is None:
            cause = (last_of(lines, "turn.failed") or {}).get("error", {}).get("message")
            raise ProviderError(f"Codex gave no answer: {cause or finished.failure()}")
        usage = Usage.from_provider(completed.get("usage", {}))
        return ModelReply(message=Message("assistant", said["text"]), model=model, usage=usage)

    def _user_config(self) -> dict[str, Any]:
        path = self._host.user_folder(self._environ) / "config.toml"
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
