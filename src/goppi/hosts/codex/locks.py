"""Protected files in a permissions profile of Codex's own sandbox."""

from typing import Any

from goppi.core.errors import UsageError
from goppi.core.policy import Policy
from goppi.hosts.locks import SettingEntry, locked_paths

_PROFILE = "goppi"


def lock_entries(policy: Policy, layers: list[dict[str, Any]]) -> list[SettingEntry]:
    """`layers` are the project's settings and the user's. A profile of ours must not loosen what they chose."""
    for layer in layers:
        chosen = layer.get("default_permissions") or layer.get("sandbox_mode")
        if chosen not in (None, _PROFILE, ":workspace", "workspace-write") or "sandbox_workspace_write" in layer:
            raise UsageError(
                "Codex's config.toml chooses a sandbox of its own, which --lock-protected would replace. "
                f"Make these read-only there yourself: {', '.join(locked_paths(policy))}."
            )
    if layers[0].get("default_permissions") == ":workspace":
        raise UsageError("Remove default_permissions from .codex/config.toml: --lock-protected sets it.")
    profile = ("permissions", _PROFILE)
    return [
        SettingEntry(("default_permissions",), _PROFILE),
        SettingEntry((*profile, "extends"), ":workspace"),
        *(SettingEntry((*profile, "filesystem", ":workspace_roots", path), "read") for path in locked_paths(policy)),
    ]
