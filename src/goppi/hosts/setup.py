"""What installing and diagnosing need to know about a host."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from msgspec import Struct

from goppi.core.errors import UsageError
from goppi.hosts.documents import Edit, hooks_in, parse_json
from goppi.hosts.entries import own_handlers, remove_own_hooks, set_handlers
from goppi.hosts.target import Target
from goppi.system.files import read_text
from goppi.workspace.frontmatter import split_frontmatter

if TYPE_CHECKING:
    from goppi.hosts.locks import SettingEntry

Reach = Literal["enforced", "observed", "unavailable"]


class DoctorNote(Struct, frozen=True):
    check: str
    status: Literal["ok", "warning", "error"]
    message: str


class InstalledHook(Struct, frozen=True):
    event: str
    command: str
    is_whole: bool
    """Nobody has narrowed it to some calls, or sent it to the background."""


class Setup(ABC):
    reach: ClassVar[Mapping[str, Reach]] = {
        **dict.fromkeys(("pre_tool_use", "pre_file_write", "post_tool_use", "pre_response"), "enforced"),
        **dict.fromkeys(("on_user_prompt", "skill_loaded", "pre_model_call", "on_cost_update"), "enforced"),
        **dict.fromkeys(("on_run_start", "on_run_end", "on_compact", "on_interrupt"), "observed"),
        **dict.fromkeys(("on_agent_start", "on_agent_stop"), "observed"),
    }
    """For each of goppi's events that the host has: whether a decision on it takes effect."""
    unseen_tools: ClassVar[Mapping[str, str]] = {}
    """Why no hook fires for a portable tool."""
    needs_skill_frontmatter: ClassVar[bool] = False

    def __init__(self, target: Target) -> None:
        self.target, self.title, self.gates = target, target.host.title, target.host.session.codec.gates
        self.events = list(target.host.session.handlers)

    @property
    def folder(self) -> Path:
        """That of this scope's settings."""
        target = self.target
        return target.user_folder if target.scope == "user" else target.root / target.host.project_folders[0]

    @property
    @abstractmethod
    def settings_file(self) -> Path:
        """The file that holds this scope's hooks."""

    @property
    @abstractmethod
    def skills_folder(self) -> Path: ...

    @abstractmethod
    def installed(self) -> list[InstalledHook]:
        """goppi's hooks as they stand in the host's files. Raises `ConfigError` for a file that the host would drop."""

    @abstractmethod
    def edits(self, hidden_before: list[str]) -> list[Edit]:
        """`hidden_before` is what `hidden_tools` gave at the last install."""

    @abstractmethod
    def next_steps(self) -> list[str]:
        """What the person still has to do or know after an install."""

    @abstractmethod
    def obstacles(self) -> Iterator[DoctorNote]:
        """What in the user's settings keeps the host from running any hook."""

    @abstractmethod
    def diagnose(self) -> Iterator[DoctorNote]:
        """All the reasons why the host would not run the installed hooks, a lack of trust among them."""

    def hidden_tools(self, hidden_before: list[str]) -> list[str]:
        return []

    @property
    def lock_file(self) -> Path | None:
        """The settings that can keep the agent's commands from writing a file. None if the host has no such thing."""
        return None

    def lock_entries(self) -> list["SettingEntry"]:
        return []

    def agent_edit(self) -> Edit:
        raise UsageError(f"{self.title} has no hooks in agent files. Use `when: {{agent_type: NAME}}` in a hook.")

    def agent_files(self) -> list[Path]:
        """The agent definitions that hold hooks of ours."""
        return []


class SettingsSetup(Setup):
    """For a host whose hooks are in JSON settings, by event, then group, then handler."""

    @abstractmethod
    def handler(self, event: str) -> dict[str, Any]: ...

    def read_settings(self) -> dict[str, Any]:
        path = self.settings_file
        return parse_json(read_text(path), path) if path.exists() else {}

    def installed(self) -> list[InstalledHook]:
        """Those of the settings, or else an agent's."""
        candidates = [self.read_settings().get("hooks")]
        candidates += [split_frontmatter(read_text(file)).fields["hooks"] for file in self.agent_files()]
        hooks = next((each for each in candidates if isinstance(each, dict) and any(own_handlers(each))), {})
        return [
            InstalledHook(
                event,
                handler["command"],
                hooks[event][group].get("matcher") in (None, "", "*")
                and not handler.get("async")
                and "if" not in handler,
            )
            for event, group, _, handler in own_handlers(hooks)
        ]

    def change_hooks(self, settings: dict[str, Any], adding: bool, path: Path, events: list[str] | None = None) -> None:
        if adding:
            set_handlers(hooks_in(settings, path), {event: self.handler(event) for event in events or self.events})
        else:
            remove_own_hooks(settings)
