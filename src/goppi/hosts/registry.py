"""Every coding agent that goppi supports."""

import importlib

from goppi.hosts.host import Host

_FOLDERS = (
    "claude_code",
    "codex",
)

HOSTS: dict[str, Host] = {
    host.name: host for host in (importlib.import_module(f"goppi.hosts.{folder}").HOST for folder in _FOLDERS)
}
JUDGES = " or ".join(name for name, host in HOSTS.items() if host.can_judge)
"""In words, those that can stand in for a model."""
