"""What an audit found on disk, and what it has to say about it."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from goppi.core.errors import Location, Problem
from goppi.core.tiers import Tier
from goppi.hosts.entries import is_goppi_command

Host = Literal["claude-code", "codex"]
Severity = Literal["high", "medium", "low"]


class HostHook(Struct, kw_only=True):
    """One handler in a host's settings or in a definition's frontmatter."""

    event: str
    matcher: str
    command: str
    at: Location
    runs_in_background: bool = False
    inactive: str | None = None
    """Why the host will not run it, with the fix."""
    trust: tuple[str, str] | None = None
    """The key and hash under which Codex records that the user has confirmed it."""
    script: str = ""
    """The text of the scripts that its command names."""

    @property
    def is_goppi(self) -> bool:
        return is_goppi_command(self.command) or "goppi hook " in self.command


class Agent(Struct, kw_only=True):
    name: str
    host: Host
    at: Location
    description: str = ""
    tools: list[str] | None = None
    """None means every tool."""
    denied_tools: list[str] = []
    permission: str | None = None
    """Claude Code's `permissionMode`, or Codex's `sandbox_mode`."""
    hooks: list[HostHook] = []
    ignored_key: str | None = None
    """A key that was meant to restrict its tools, and that the host does not read."""
    is_bare: bool = False
    """A prompt with no frontmatter. It counts as an agent, but the host ignores it, so it can do nothing."""


class SkillFile(Struct, kw_only=True):
    name: str
    at: Location
    body: str
    body_line: int
    hooks: list[HostHook] = []


class Tool(Struct, kw_only=True):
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


class HostSettings(Struct, kw_only=True):
    host: Host
    at: Location
    reach: Path | None
    """The folder whose agents it applies to. None for the user's own settings, which apply everywhere."""
    hooks: list[HostHook] = []
    disables_hooks: bool = False
    never_asks: Location | None = None
    """Where the host is told to skip every permission prompt."""
    allowed: dict[str, Location] = {}
    """The permission rules that skip a prompt."""
    trusted_hooks: dict[str, Any] = {}
    """Codex's record of the hooks that the user has confirmed."""

    def reaches(self, host: Host, file: str) -> bool:
        return host == self.host and (self.reach is None or Path(file).is_relative_to(self.reach))


class Finding(Struct, kw_only=True):
    code: str
    severity: Severity
    title: str
    """The same for every finding with this code."""
    point: int | None
    """The checklist point that it counts against."""
    subject: str
    message: str
    fix: str
    file: str
    line: int


class Inventory(Struct, kw_only=True):
    agents: list[Agent] = []
    skills: list[SkillFile] = []
    tools: list[Tool] = []
    settings: list[HostSettings] = []
    servers: dict[str, Location] = {}
    """MCP servers that the files configure. They are never started."""
    workspaces: list[Path] = []
    unreadable: list[Problem] = []
    findings: list[Finding] = []
    """What was noticed while reading."""
    passed_over: list[Finding] = []
    """Why each other Markdown file is no agent. It matters only for those that lie among agents."""
