"""Knows the files from which a host loads goppi's hooks, wherever the user keeps them."""

import os.path
import re
from collections.abc import Mapping

from goppi.core.patterns import is_within

_USUAL = re.compile(
    r"/(?:\.claude(?:/settings[^/]*\.json|/\*[^/]*|/?\.json|/\.claude\.json)?"
    r"|\.codex(?:/config\.toml|/hooks\.json|/\*[^/]*)?|claude-code/managed-settings[^/]*|etc/codex/[^/]+)$",
    re.IGNORECASE,
)
_USER_FOLDERS = {"CLAUDE_CONFIG_DIR": ".claude", "CODEX_HOME": ".codex"}
_HOOK_FILES = {".claude": "settings.json", ".codex": "hooks.json"}
_INSTALLED_COMMAND = b"GOPPI_HOOK="
_MOST_BYTES = 1 << 20


def changes_host_settings(path: str, removes: bool, environ: Mapping[str, str], root: str) -> bool:
    """For a write to `path`, or its removal."""
    if _is_usual(path, removes):
        return True
    for variable, usual in _USER_FOLDERS.items():
        given = os.path.join(root, environ.get(variable) or os.path.join(environ.get("HOME", "/"), usual))
        for folder in {os.path.normpath(given).lower(), os.path.realpath(given).lower()}:
            if is_within(path.lower(), folder) and _is_usual(f"/{usual}{path[len(folder) :]}", removes):
                return True
            if removes and environ.get(variable) and is_within(folder, path.lower()):
                return True
    return _lies_beside_hooks(path)


def _is_usual(path: str, removes: bool) -> bool:
    return bool(_USUAL.search(path)) and (removes or "." in os.path.basename(path)[1:])


def _lies_beside_hooks(path: str) -> bool:
    """The variable that was set at installation may not be set now: one host's agent can reach the other's files."""
    folder, name = os.path.split(path)
    if os.path.basename(folder) == "agents" and name.endswith(".md"):
        return _holds_hooks(path)
    return any(
        _is_usual(f"/{usual}/{name}", removes=False) and _holds_hooks(f"{folder}/{hooks}")
        for usual, hooks in _HOOK_FILES.items()
    )


def _holds_hooks(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return _INSTALLED_COMMAND in file.read(_MOST_BYTES)
    except OSError:
        return False
