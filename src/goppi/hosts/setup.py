"""What installing and diagnosing need to know about a host."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

from msgspec import Struct

from goppi.core.errors import UsageError
from goppi.hosts.documents import Edit, hooks_in
from goppi.hosts.entries import remove_own_hooks, set_handlers
from goppi.hosts.target import Target

Reach = Literal["enforced", "observed", "unavailable"]


class Finding(Struct, frozen=True):
    check: str
    status: Literal["ok", "warning", "error"]
    message: str


class Setup(ABC):
    title: ClassVar[str]
    program: ClassVar[str]
    events: ClassVar[list[str]]
    """The host's events that get a hook."""
    reach: ClassVar[Mapping[str, Reach]] = {
        **dict.fromkeys(("pre_tool_use", "pre_file_write", "post_tool_use", "pre_response"), "enforced"),
        **dict.fromkeys(("on_user_prompt", "skill_loaded", "pre_model_call", "on_cost_update"), "enforced"),
        **dict.fromkeys(("on_run_start", "on_run_end", "on_compact", "on_interrupt"), "observed"),
        **dict.fromkeys(("on_agent_start", "on_agent_stop"), "observed"),
    }
    """For each of goppi's events that the host has: whether a decision on it takes effect."""
    unseen_tools: ClassVar[Mapping[str, str]] = {}
    """Why no hook fires for a portable tool."""
    harmless_tool: ClassVar[str]
    """For the self-test, which should open no ticket and run no check."""
    needs_skill_frontmatter: ClassVar[bool] = False

    def __init__(self, target: Target) -> None:
        self.target = target

    @property
    @abstractmethod
    def settings_file(self) -> Path:
        """The file that holds this scope's hooks."""

    @property
    @abstractmethod
    def skills_folder(self) -> Path: ...

    @abstractmethod
    def handler(self, event: str) -> dict[str, Any]: ...

    @abstractmethod
    def edits(self, hidden_before: list[str]) -> list[Edit]:
        """`hidden_before` is what `hidden_tools` gave at the last install."""

    @abstractmethod
    def next_steps(self) -> list[str]:
        """What the person still has to do or know after an install."""

    @abstractmethod
    def obstacles(self) -> Iterator[Finding]:
        """What in the user's settings keeps the host from running any hook."""

    @abstractmethod
    def diagnose(self) -> Iterator[Finding]:
        """All the reasons why the host would not run the installed hooks, a lack of trust among them."""

    def hidden_tools(self, hidden_before: list[str]) -> list[str]:
        return []

    def agent_edit(self) -> Edit:
        raise UsageError(f"{self.title} has no hooks in agent files. Use `when: {{agent_type: NAME}}` in a hook.")

    def agent_files(self) -> list[Path]:
        """The agent definitions that hold hooks of ours."""
        return []

    def change_hooks(self, settings: dict[str, Any], adding: bool, path: Path, events: list[str] | None = None) -> None:
        if adding:
            set_handlers(hooks_in(settings, path), {event: self.handler(event) for event in events or self.events})
        else:
            remove_own_hooks(settings)
