"""Where hooks are installed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from goppi.core.policy import Policy
from goppi.hosts.host import Host
from goppi.system.files import repository_top

Scope = Literal["project", "user"]


class Target(Struct, kw_only=True, frozen=True):
    host: Host
    scope: Scope
    policy: Policy
    """The project's, or for the user scope the user's own."""
    environ: Mapping[str, str]
    observe: bool = False
    optional: bool = False
    """Where goppi is not installed, the person gets a notice and calls go on."""
    locks: bool = False
    """What `protect` hooks name also goes into the host's own deny rules and sandbox."""
    source: str | None = None
    """What a teammate gives to pip to get goppi. Empty if that is not known, and None if it is yet to be found."""
    agent: str | None = None
    """The agent whose frontmatter gets the hooks, in place of the settings."""

    @property
    def workspace(self) -> Path:
        return self.policy.folder

    @property
    def root(self) -> Path:
        return self.policy.root

    @property
    def home(self) -> Path:
        return Path(self.environ.get("HOME") or Path.home())

    @property
    def user_folder(self) -> Path:
        return self.host.user_folder(self.environ)

    @property
    def git_root(self) -> Path | None:
        return repository_top(self.workspace.parent)

    @property
    def subfolder(self) -> tuple[str, ...]:
        """The way from the top of the repository to the project."""
        return self.workspace.parent.relative_to(top).parts if (top := self.git_root) else ()

    @property
    def generated(self) -> Path:
        return self.workspace / "provider-adapters" / self.host.name

    @property
    def label(self) -> str:
        """What the installed command calls itself. For the settings' hooks, the script adds whether they observe."""
        return self.scope + (("-agent-observe" if self.observe else "-agent") if self.agent else "")

    @property
    def install_command(self) -> str:
        return f"goppi install {self.host.name}" + (" --scope user" if self.scope == "user" else "")

    @property
    def reinstall_command(self) -> str:
        """With the options that keep the shared files as they are."""
        options = " --observe" * self.observe + " --optional" * self.optional + " --lock-protected" * self.locks
        return self.install_command + options
