"""Walks a project, a home directory or a folder of definitions, and hands each file to its reader."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from goppi.audit import tool_sources
from goppi.core.errors import ConfigError, Location, Problem, UsageError
from goppi.drafting.instructions import is_instruction_file
from goppi.hosts.auditor import note_invalid_yaml
from goppi.hosts.inventory import Inventory, SkillFile
from goppi.hosts.registry import HOSTS
from goppi.system.files import read_text
from goppi.workspace.frontmatter import split_frontmatter

_HOST_FOLDERS = {".agents", *(folder.partition("/")[0] for host in HOSTS.values() for folder in host.project_folders)}
_NEVER_DEFINITIONS = frozenset(
    {".git", ".hg", "node_modules", "site-packages", "__pycache__", ".cache", ".mypy_cache", ".tox", ".venv", ".npm"}
)
_PRIVATE = {
    **{os.path.basename(host.folder): host.auditor.private for host in HOSTS.values()},
    "plugins": frozenset({"marketplaces"}),
    "agent-harness": frozenset({"runs", "provider-adapters", "fixtures"}),
}
_Reader = Callable[[Path, Inventory], None]
_TOOL_READERS: dict[str, _Reader] = {".py": tool_sources.read_python_tools, ".json": tool_sources.read_if_tool_list}


class Scanner:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self.inventory = Inventory()
        auditors = (host.auditor(host, environ) for host in HOSTS.values())
        self._auditors = sorted(auditors, key=lambda auditor: auditor.takes_strays)
        self.home = self._auditors[0].home

    def take_inventory(self, path: Path, tool_lists: Sequence[Path]) -> Inventory:
        inventory = self.inventory
        self.scan(path)
        scanned = {tool.at.file for tool in inventory.tools}
        for file in tool_lists:
            if str(file.resolve()) not in scanned:
                tool_sources.read_tool_list(file.resolve(), inventory)
        files = [each.at.file for each in (*inventory.agents, *inventory.settings, *inventory.skills)]
        if any(not _HOST_FOLDERS.isdisjoint(set(Path(file).parts) - {".agents"}) for file in files):
            self._add_user_settings()
        for auditor in self._auditors:
            auditor.check(inventory)
        inventory.agents.sort(key=lambda agent: agent.at.file)
        inventory.skills.sort(key=lambda skill: skill.at.file)
        return inventory

    def scan(self, path: Path) -> None:
        if path.is_file():
            self._read_named_file(path)
        elif path == self.home:
            # The projects under a home directory are audited one at a time, not as part of it.
            for folder in sorted({".agents", *(host.folder for host in HOSTS.values())}):
                if (path / folder).is_dir():
                    self._walk(path / folder)
            for file in (path / name for auditor in self._auditors for name in auditor.home_files):
                if file.is_file():
                    self._read(file)
        else:
            self._walk(path)

    def _add_user_settings(self) -> None:
        """The user's own settings apply in every project, so they count whichever project is audited."""
        found, read = Inventory(), {settings.at.file for settings in self.inventory.settings}
        for auditor in self._auditors:
            for path in sorted(path for name in auditor.user_files for path in auditor.user_folder.glob(name)):
                if str(path) not in read and path.is_file():
                    with self._noting_unreadable():
                        auditor.read(path, found, False)
        self.inventory.settings += found.settings

    @contextlib.contextmanager
    def _noting_unreadable(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            self.inventory.unreadable.extend(error.problems)

    def _read_named_file(self, path: Path) -> None:
        """The user expects something in it, so finding nothing is worth saying."""
        readers = {
            ".json": tool_sources.read_tool_list,
            **dict.fromkeys((".yaml", ".yml"), tool_sources.read_tools_yaml),
        }
        if not self._read(path, readers=_TOOL_READERS | readers):
            kinds = "a definition (.md, .toml), settings, tools.yaml, Python tools or a tool list (.json)"
            raise UsageError(f"{path} is not a file that an audit reads. Name a folder, {kinds}.")

    def _read(self, path: Path, in_skill: bool = False, readers: Mapping[str, _Reader] = _TOOL_READERS) -> bool:
        """Whether the file is of a kind that is read."""
        with self._noting_unreadable():
            if path.name.lower() == "skill.md":
                self._read_skill(path)
            elif is_instruction_file(path) and not in_skill and path.parent.name != "agents":
                self.inventory.instructions.append(path)
            elif not any(auditor.read(path, self.inventory, in_skill) for auditor in self._auditors):
                is_declaration = path.name in ("tools.yaml", "tools.yml")
                if not (reader := tool_sources.read_tools_yaml if is_declaration else readers.get(path.suffix.lower())):
                    return False
                reader(path, self.inventory)
        return True

    def _read_skill(self, path: Path) -> None:
        found = split_frontmatter(read_text(path))
        at, name = Location(str(path), 1, found.key_lines), found.text("name") or path.parent.name
        self.inventory.skills.append(skill := SkillFile(name=name, at=at, body=found.body, body_line=found.body_line))
        note_invalid_yaml(name, at.file, found, self.inventory)
        for auditor in self._auditors:
            auditor.read_skill(skill, found, self.inventory)

    def _walk(self, top: Path) -> None:
        seen: set[str] = set()
        links: list[Path] = []
        waiting = [(top, False)]
        # Links come last, so that a folder which is also reached directly is reported under its own path.
        while waiting or links:
            folder, in_skill = waiting.pop() if waiting else (links.pop(), False)
            if (real := os.path.realpath(folder)) in seen:
                continue
            seen.add(real)
            entries = _entries(folder, self.inventory)
            in_skill = in_skill or any(entry.name.lower() == "skill.md" for entry in entries)
            if folder.name == "agent-harness" or any(entry.name == "harness.yaml" for entry in entries):
                self.inventory.workspaces.append(folder)
            for entry in entries:
                path = folder / entry.name
                if not os.path.isdir(entry):
                    if os.path.isfile(entry) or (entry.is_symlink() and path.suffix == ".md" and not path.exists()):
                        self._read(path, in_skill)
                elif entry.is_symlink():
                    if not {*_HOST_FOLDERS, "agents", "skills"}.isdisjoint(path.parts[-3:]):
                        links.append(path)
                elif entry.name not in _NEVER_DEFINITIONS and entry.name not in _PRIVATE.get(folder.name, ()):
                    waiting.append((path, in_skill and entry.name not in _HOST_FOLDERS))


def _entries(folder: Path, inventory: Inventory) -> list[os.DirEntry[str]]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        inventory.unreadable.append(Problem(str(folder), 0, f"the folder cannot be listed ({error.strerror})."))
        return []
    return [] if any(entry.name == "pyvenv.cfg" for entry in entries) else entries
