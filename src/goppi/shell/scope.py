"""The state of one shell: what `cd`, assignments and function definitions change."""

from tree_sitter import Node

from goppi.shell.syntax import Script
from goppi.shell.values import unknown

UNKNOWN_FOLDER = unknown("$PWD")


class Scope:
    __slots__ = ("arguments", "cwd", "cwd_if_cd_fails", "folders", "functions", "missed_cwd", "remote",
                 "stops_on_error", "variables")  # fmt: skip

    def __init__(self, cwd: str, remote: bool = False) -> None:
        self.cwd = cwd
        self.remote = remote
        """On another machine or in a container, where paths are not ours."""
        self.cwd_if_cd_fails: str | None = None
        self.missed_cwd: str | None = None
        """Where a `cd` that will fail was meant to lead."""
        self.stops_on_error = False
        self.folders: tuple[str, ...] = ()
        """The stack of `pushd`."""
        self.variables: dict[str, list[str]] = {}
        """A plain variable is an array of one."""
        self.arguments: list[str] | None = None
        self.functions: dict[str, tuple[Node, Script]] = {}

    @classmethod
    def elsewhere(cls) -> "Scope":
        return cls(UNKNOWN_FOLDER, remote=True)

    def copy(self) -> "Scope":
        other = Scope(self.cwd, self.remote)
        other.variables = self.variables.copy()
        other.arguments = self.arguments
        other.functions = self.functions
        other.folders = self.folders
        other.missed_cwd = self.missed_cwd
        other.stops_on_error = self.stops_on_error
        return other

    def merge(self, branch: "Scope") -> None:
        """Forgets whatever a branch that may or may not run has changed."""
        if branch.cwd != self.cwd:
            self.cwd = UNKNOWN_FOLDER
        if branch.arguments != self.arguments:
            self.arguments = None
        for name, value in branch.variables.items():
            if self.variables.get(name) != value:
                self.variables[name] = [unknown(f"${name}")]
