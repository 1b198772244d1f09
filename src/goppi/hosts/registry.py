"""Every coding agent that goppi supports."""

import importlib

from goppi.hosts.host import Host

_FOLDERS = (
    "claude_code",
    "codex",
    "copilot_cli",
    "gemini_cli",
    "opencode",
)

HOSTS: dict[str, Host] = {
    host.name: host for host in (importlib.import_module(f"goppi.hosts.{folder}").HOST for folder in _FOLDERS)
}
JUDGES = " or ".join(name for name, host in HOSTS.items() if host.can_judge)
"""In words, those that can stand in for a model."""


def sender_of(name: str, given: bytes) -> Host:
    """The host that has sent this input to a hook that was installed for the host `name`."""
    borrowers = (host for host in HOSTS.values() if name in host.borrows_hooks and host.borrows_hooks[name](given))
    return next(borrowers, HOSTS[name])
