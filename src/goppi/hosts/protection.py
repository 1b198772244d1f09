"""Knows the files from which a host loads goppi's hooks, wherever the user keeps them."""

import os.path
from collections.abc import Mapping
from typing import TYPE_CHECKING

from goppi.core.patterns import is_within
from goppi.hosts.entries import SCOPE_VARIABLE

if TYPE_CHECKING:
    from goppi.hosts.host import Host

_INSTALLED_COMMAND = f"{SCOPE_VARIABLE}=".encode()
_MOST_BYTES = 1 << 20


def changes_settings(host: "Host", path: str, removes: bool, environ: Mapping[str, str], root: str) -> bool:
    """For a write to `path`, or its removal."""
    if _is_usual(host, path, removes):
        return True
    given = os.path.join(root, host.user_folder(environ))
    for folder in {os.path.normpath(given).lower(), os.path.realpath(given).lower()}:
        if is_within(path.lower(), folder) and _is_usual(host, f"/{host.folder}{path[len(folder) :]}", removes):
            return True
        if removes and environ.get(host.folder_variable) and is_within(folder, path.lower()):
            return True
    return _lies_beside_hooks(host, path)


def _is_usual(host: "Host", path: str, removes: bool) -> bool:
    return host.guards(path) and (removes or "." in os.path.basename(path)[1:])


def _lies_beside_hooks(host: "Host", path: str) -> bool:
    """The variable that was set at installation may not be set now: one host's agent can reach another's files."""
    folder, name = os.path.split(path)
    if os.path.basename(folder) == "agents" and name.endswith(".md"):
        return _holds_hooks(path)
    return _is_usual(host, f"/{host.folder}/{name}", removes=False) and _holds_hooks(f"{folder}/{host.hooks_file}")


def _holds_hooks(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return _INSTALLED_COMMAND in file.read(_MOST_BYTES)
    except OSError:
        return False
