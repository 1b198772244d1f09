"""Gemini CLI's layers of settings, and what in them keeps it from running hooks."""

import contextlib
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from goppi.core.errors import ConfigError
from goppi.hosts.documents import as_list, parse_json, unusable, value_at, without_comments
from goppi.hosts.entries import HOOK_SECONDS
from goppi.hosts.gemini_cli import HOST
from goppi.hosts.gemini_cli.codec import GeminiCliCodec
from goppi.system.files import read_text

HOOK_NAME = "goppi"
NOT_EVENTS = ("enabled", "disabled", "notifications")
"""Switches that earlier versions kept among the events."""
Layers = list[tuple[Path, dict[str, Any]]]

_SYSTEM = Path("/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli")
_VARIABLE = re.compile(r"'[^']*'|\$(\w+)")
# Every streamed chunk has this event, and Python should start only for one that ends a reply early.
_ONLY_UNFINISHED = """chunk=$(grep -aE '"finishReason":"([^S]|S[^T])') || exit 0; exec <<<"$chunk"; """
_A_DAY = 86400


def handler_for(event: str, command: str, name: str = HOOK_NAME) -> dict[str, Any]:
    command = _ONLY_UNFINISHED + command if event == "AfterModel" else command
    # Gemini CLI pastes the value of `$NAME` into its settings with no quotes. It leaves `${NAME-}` to the shell.
    command = _VARIABLE.sub(lambda found: f"${{{found[1]}-}}" if found[1] else found[0], command)
    # It runs a call whose hook has timed out, so goppi's own deadline has to be the one that ends the wait.
    seconds = _A_DAY if event in GeminiCliCodec.gates else HOOK_SECONDS
    return {"name": name, "type": "command", "command": command, "timeout": seconds * 1000}


def read_settings(path: Path) -> dict[str, Any]:
    """Raises `ConfigError`."""
    return parse_json(without_comments(read_text(path), keep_commas=True), path) if path.exists() else {}


def hooks_in(settings: dict[str, Any], path: Path) -> dict[str, Any]:
    hooks = settings.setdefault("hooks", {})
    if not isinstance(hooks, dict) or not all(isinstance(hooks[key], list) for key in hooks.keys() - NOT_EVENTS):
        raise unusable(path, 0, "'hooks' must map each event to a list.")
    return hooks


def layers_for(project: Path, environ: Mapping[str, str]) -> Layers:
    """Those that can be read. An earlier one wins."""
    system = Path(environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or _SYSTEM / "settings.json")
    defaults = Path(environ.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or system.with_name("system-defaults.json"))
    layers = []
    for path in (
        system,
        project / HOST.folder / HOST.hooks_file,
        HOST.user_folder(environ) / HOST.hooks_file,
        defaults,
    ):
        with contextlib.suppress(ConfigError):
            layers.append((path, read_settings(path)))
    return layers


def _switched_off_in(layers: Layers, *keys: str) -> Path | None:
    values = ((path, value_at(settings, *keys)) for path, settings in layers)
    path, value = next(((path, value) for path, value in values if value is not None), (None, True))
    return path if str(value).lower() == "false" else None


def reasons_for_no_hooks(layers: Layers, name: str = HOOK_NAME) -> Iterator[str]:
    if path := _switched_off_in(layers, "hooksConfig", "enabled"):
        yield f"{path} switches every hook off. Remove hooksConfig.enabled from it."
    for path, settings in layers:
        if name in as_list(value_at(settings, "hooksConfig", "disabled")):
            yield f"{path} switches goppi's hooks off. Remove '{name}' from hooksConfig.disabled."


def is_trusted(project: Path, environ: Mapping[str, str]) -> bool:
    """In a folder that it does not trust, Gemini CLI runs no hook, not even the user's."""
    said = environ.get("GEMINI_CLI_TRUST_WORKSPACE")
    if said == "false" or environ.get("GEMINI_RESTRICTED_MODE") == "true":
        return False
    others = [layer for layer in layers_for(project, environ) if layer[0].parent != project / HOST.folder]
    if said == "true" or _switched_off_in(others, "security", "folderTrust", "enabled"):
        return True
    path = environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or HOST.user_folder(environ) / "trustedFolders.json"
    with contextlib.suppress(ConfigError):
        for folder, level in sorted(read_settings(Path(path)).items(), key=lambda rule: -len(rule[0])):
            if project.is_relative_to((Path(folder).parent if level == "TRUST_PARENT" else Path(folder)).resolve()):
                return level in ("TRUST_FOLDER", "TRUST_PARENT")
    return False
