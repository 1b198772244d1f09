"""Reads a host's files for `goppi audit`, and works out which declared hooks the host leaves out."""

import os.path
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from goppi.core.errors import ConfigError, Location, suggest
from goppi.hosts.documents import Document, as_list, as_mapping
from goppi.hosts.host import Host
from goppi.hosts.inventory import HostHook, Inventory, Remark, SkillFile
from goppi.system.files import read_text
from goppi.workspace.frontmatter import Frontmatter

QUOTE_IT = "Put the value in quotes, or start it with '>-' and indent it on the next line."
_SCRIPT = re.compile(
    r"""(?:^|(?<=[\s"']))(\$\{?\w+_(?:PROJECT_DIR|PLUGIN_ROOT)\}?"?/|\./|(?=\.\w+/)|~/|\$\{?HOME\}?"?/|/)"""
    r"""([^\s"';|&)$]+\.(?:py|sh|bash|[cm]?js|ts|rb))\b"""
)


class Auditor(ABC):
    other_events: ClassVar[str] = ""
    """The events that the host has and goppi does not hook, with spaces between."""
    tool_names: ClassVar[Mapping[str, str]] = {}
    """The portable name of each tool that has one, the usual shell first. Empty if an agent cannot list its tools."""
    read_only_setting: ClassVar[tuple[str, str]] = ("", "")
    """Where an agent cannot list its tools: the key, and the whole line, that keep it from writing."""
    private: ClassVar[frozenset[str]] = frozenset()
    """What it keeps for itself in its folder: transcripts, caches and second copies of the project."""
    user_files: ClassVar[tuple[str, ...]] = ()
    """Globs for the settings in the user's folder, which apply in every project."""
    home_files: ClassVar[tuple[str, ...]] = ()
    """Files that lie in the home folder itself."""
    takes_strays: ClassVar[bool] = False
    """A definition outside every host's folder is likely in this host's format, so this one is asked last."""

    def __init__(self, host: Host, environ: Mapping[str, str]) -> None:
        self.host, self.environ = host, environ
        self.home = Path(environ.get("HOME") or Path.home()).resolve()
        self.user_folder = host.user_folder(environ).resolve()

    @abstractmethod
    def read(self, path: Path, inventory: Inventory, in_skill: bool) -> bool:
        """Adds what the file holds, and says whether it is of a kind that this host has. Raises `ConfigError`."""

    def read_skill(self, skill: SkillFile, found: Frontmatter, inventory: Inventory) -> None:  # noqa: B027
        """Adds what only this host makes of a skill."""

    def check(self, inventory: Inventory) -> None:
        """Once every file is read."""
        own = [each for each in inventory.settings if each.host == self.host.name]
        for settings in own:
            folder = Path(settings.at.file).parent
            if folder in {(self.user_folder / name).parent for name in self.user_files}:
                settings.reach = None
            is_in_place = folder.name in (*self.host.project_folders, "hooks")
            for hook in settings.hooks:
                self.read_scripts(hook, settings.reach if is_in_place else None)
        for switch in filter(lambda each: each.disables_hooks, own):
            for each in (*own, *inventory.agents, *inventory.skills):
                if switch.reaches(each.host, each.at.file):
                    switch_off(each.hooks, f"{switch.at} switches every hook off. Remove that setting.")

    def read_hooks(self, declared: Any, where: Callable[[str], Location]) -> list[HostHook]:
        """`declared` maps an event to groups, each with a matcher and handlers."""
        hooks = []
        for event, groups in as_mapping(declared).items():
            for number, group in enumerate(map(as_mapping, as_list(groups) or ([groups] if groups else []))):
                handlers = [] if group.get("hooks") == [] else as_list(group.get("hooks")) or [group]
                for index, handler in enumerate(map(as_mapping, handlers)):
                    hooks.append(hook := self.hook(event, handler, group.get("matcher"), where(event)))
                    hook.place = (handler, number, index, group.get("matcher"))
                    if handler is group and event in self.events:
                        shape = "{matcher: ..., hooks: [{type: command, command: ...}]}"
                        hook.inactive = f"it is not inside a group. Write it as {shape}."
        return hooks

    @property
    def events(self) -> list[str]:
        return [*self.host.session.handlers, *self.other_events.split()]

    def hook(self, event: str, handler: dict[str, Any], matcher: Any, at: Location) -> HostHook:
        action, session = handler.get("command") or handler.get("url") or handler.get("prompt") or "", self.host.session
        hook = HostHook(
            event=event,
            step="pre_tool_use" if event == session.codec.gates[0] else session.handlers.get(event),
            matcher=str(matcher or ""),
            command=" ".join(map(str, [action, *as_list(handler.get("args"))])),
            at=at,
            runs_in_background=handler.get("async") is True,
        )
        if event not in self.events:
            hook.inactive = f"'{event}' is not an event of {self.host.name}. {suggest(event, self.events)}"
        elif not action and handler.get("type", "command") == "command":
            hook.inactive = "it has no 'command'. Add one, or remove the entry."
        return hook

    def read_scripts(self, hook: HostHook, project: Path | None) -> None:
        """Reads, and never runs, the scripts that a hook names. `project` is None where it differs from run to run."""
        for start, name in _SCRIPT.findall(hook.command):
            base = Path("/") if start == "/" else self.home if start.startswith(("~", "$HOME", "${HOME")) else project
            if base is None:
                continue
            if not os.path.exists(base / name):
                switch_off([hook], f"its script {base / name} does not exist. Restore it, or correct the path.")
            elif os.path.isfile(base / name):
                try:
                    hook.script += read_text(base / name)
                except ConfigError:
                    continue


def switch_off(hooks: list[HostHook], why: str) -> None:
    for hook in hooks:
        hook.inactive = hook.inactive or why


def add_servers(document: Document, key: str, inventory: Inventory) -> None:
    for name in as_mapping(as_mapping(document.data).get(key)):
        inventory.servers[name] = document.where(f"{key}.{name}", f'"{name}"')


def note_invalid_yaml(name: str, file: str, found: Frontmatter, inventory: Inventory) -> None:
    if found.error:
        cause = found.error.removeprefix("invalid YAML: ").partition(". ")[0].removesuffix(".")
        message = f"{name} was read key by key, but a stricter tool will reject it: {cause}."
        inventory.remarks.append(Remark("invalid_yaml", name, Location(file, found.error_line), message, QUOTE_IT))
