"""What an audit finds on disk."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from goppi.core.errors import Location, Problem
from goppi.core.tiers import Tier
from goppi.hosts.entries import is_goppi_command


class HostHook(Struct, kw_only=True):
    """One handler in a host's settings or in a definition's frontmatter."""

    event: str
    matcher: str
    command: str
    at: Location
    runs_in_background: bool = False
    inactive: str | None = None
    """Why the host will not run it, with the fix."""
    step: str | None = None
    """The method of `Session` that answers this event, which is the same on every host."""
    place: tuple[dict[str, Any], int, int, str | None] = ({}, 0, 0, None)
    """The handler as written, the index of its group, its index there, and the group's matcher."""
    script: str = ""
    """The text of the scripts that its command names."""

    @property
    def is_goppi(self) -> bool:
        return is_goppi_command(self.command) or "goppi hook " in self.command


class HostFile(Struct, kw_only=True):
    host: str = ""
    """The one that would run its hooks."""
    at: Location
    hooks: list[HostHook] = []


class Agent(HostFile, kw_only=True):
    name: str
    description: str = ""
    tools: list[str] | None = None
    """None means every tool."""
    denied_tools: list[str] = []
    is_read_only: bool = False
    """Its host confines it, whatever its tools."""
    unchecked_by: tuple[str, str] | None = None
    """The key and value that make the host skip every prompt for it."""
    ignored_key: str | None = None
    """A key that was meant to restrict its tools, and that the host does not read."""
    is_bare: bool = False
    """A prompt with no frontmatter. It counts as an agent, but the host ignores it, so it can do nothing."""


class SkillFile(HostFile, kw_only=True):
    name: str
    body: str
    body_line: int


class ToolDefinition(Struct, kw_only=True):
    name: str
    source: Literal["tools.yaml", "python", "mcp"]
    at: Location
    description: str | None = None
    parameters: list[str] = []
    tier: Tier | None = None
    """As declared."""
    annotations: dict[str, Any] | None = None

    @property
    def bare_name(self) -> str:
        return self.name.split("__", 2)[-1] if self.name.startswith("mcp__") else self.name


class HostSettings(HostFile, kw_only=True):
    reach: Path | None
    """The folder whose agents it applies to. None for the user's own settings, which apply everywhere."""
    disables_hooks: bool = False
    never_asks: Location | None = None
    """Where the host is told to skip every permission prompt."""
    allowed: dict[str, Location] = {}
    """The permission rules that skip a prompt."""

    def reaches(self, host: str, file: str) -> bool:
        return host == self.host and (self.reach is None or Path(file).is_relative_to(self.reach))


class Remark(NamedTuple):
    """What was noticed while reading. `code` is that of the finding that it becomes."""

    code: str
    subject: str
    at: Location
    message: str
    fix: str


class Inventory(Struct, kw_only=True):
    agents: list[Agent] = []
    skills: list[SkillFile] = []
    instructions: list[Path] = []
    """Files such as AGENTS.md."""
    tools: list[ToolDefinition] = []
    settings: list[HostSettings] = []
    servers: dict[str, Location] = {}
    """MCP servers that the files configure. They are never started."""
    workspaces: list[Path] = []
    unreadable: list[Problem] = []
    remarks: list[Remark] = []
    passed_over: list[Remark] = []
    """Why each other Markdown file is no agent. It matters only for those that lie among agents."""
