"""A workspace's rules, with every scope merged."""

import os.path
import re
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, field

from goppi.core.errors import Problem
from goppi.core.expectations import EvaluatorSpec
from goppi.core.hooks import Hook
from goppi.core.hosts import KnownHost
from goppi.core.settings import Settings, ToolsFile, ToolSpec
from goppi.core.skills import Skill


class Policy(Struct, kw_only=True):
    folder: Path
    """The workspace: agent-harness/."""
    root: Path
    """The project root."""
    runs: Path | None = None
    """Where the local store lives. Git worktrees share the main worktree's."""
    state: Path | None = None
    """The user's own folder for what goppi keeps outside any project, such as which projects are trusted."""
    trusted: bool = True
    settings: Settings = field(default_factory=Settings)
    hooks: list[Hook] = []
    """Those in force. A `mode` in the settings is already applied to them."""
    disabled: list[Hook] = []
    scopes: dict[str, Path] = {}
    """The folder of each scope by its name, widest first: "default", each pack, "user" and "project"."""
    evaluators: dict[str, EvaluatorSpec] = {}
    skills: dict[str, Skill] = {}
    tools: dict[str, ToolSpec] = {}
    tool_files: list[ToolsFile] = []
    """The files whose `programs` extend shell analysis."""
    hosts: Mapping[str, KnownHost] = {}
    problems: list[Problem] = []
    version: str = ""
    """A hash of the hooks, evaluators, tools and settings."""
    stamps: dict[str, tuple[int, int, int] | None] = {}
    """The state of each file and folder that the policy was read from, to notice an edit."""

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    @property
    def hooks_in_trials(self) -> list[Hook]:
        """Those that a version is a hash of. Trials take no snapshots, and no call of theirs is held for a secret."""
        return [hook for hook in self.hooks if hook.control not in ("snapshots", "secrets")]

    @property
    def snapshot_folder(self) -> Path:
        return (self.state or self.folder) / "snapshots"

    @property
    def trace_copies(self) -> list[str]:
        """Globs, from the project root, of the files that trace hooks write. They are no work of the agent's."""
        written = (os.path.expanduser(hook.write_to) for hook in self.hooks if hook.write_to and hook.writes_copies)
        return [re.sub(r"\{\w+\}", "*", f"/{os.path.relpath(self.folder / name, self.root)}") for name in written]

    def scope_of(self, file: str) -> str:
        holders = [name for name, folder in self.scopes.items() if Path(file).is_relative_to(folder)]
        return max(holders, key=lambda name: len(self.scopes[name].parts), default="project")

    def folders_for(self, file: str) -> list[Path]:
        """Where a relative path written in `file` is looked for, in order."""
        return [Path(file).parent, self.scopes.get(self.scope_of(file), self.folder), self.root]
