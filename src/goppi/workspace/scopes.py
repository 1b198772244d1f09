"""Reads one folder of policy: the defaults, a pack, the user's workspace or the project's."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol, TypeVar

from msgspec import Struct, field

from goppi.core.errors import ConfigError, Location, Problem, nearest
from goppi.core.expectations import EvaluatorSpec
from goppi.core.hooks import Hook
from goppi.core.settings import Settings, ToolsFile
from goppi.core.skills import Skill
from goppi.workspace.data_files import YAML, DataFiles
from goppi.workspace.reader import Item, read_specs
from goppi.workspace.skills import read_skill


class _HasId(Protocol):
    id: str
    at: Location


Named = TypeVar("Named", bound=_HasId)
Stamp = tuple[int, int, int] | None

_PARTS = ("hooks", "evaluators", "fixtures", "workflows", "skills", "memory", "harness.yaml", "tools.yaml")


class PolicyFolder(Struct, kw_only=True, eq=False):
    name: str
    folder: Path
    settings: Settings = field(default_factory=Settings)
    hooks: list[Hook] = []
    evaluators: list[EvaluatorSpec] = []
    skills: list[Skill] = []
    tools: ToolsFile = field(default_factory=ToolsFile)


def stamp_of(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_ino, status.st_size, status.st_ctime_ns)


class Reading:
    """Collects the problems of every file that it reads, and each file's stamp from before it was read."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.stamps: dict[str, Stamp] = {}

    def watch(self, path: Path) -> None:
        self.stamps[str(path)] = stamp_of(str(path))

    def scope(self, name: str, folder: Path) -> PolicyFolder:
        self._look_for_slips(folder)
        return PolicyFolder(
            name=name,
            folder=folder,
            settings=self._single(folder, "harness", Settings),
            tools=self._single(folder, "tools", ToolsFile),
            hooks=self.unique(self.items(folder / "hooks", Hook)),
            evaluators=self.unique(self.items(folder / "evaluators", EvaluatorSpec)),
            skills=self._skills(folder / "skills"),
        )

    def items(self, folder: Path, spec: type[Item]) -> list[Item]:
        """Those of every YAML or JSON file in `folder` and below."""
        paths = self._definitions(folder, DataFiles(folder, spec, self.watch))
        return [item for path in paths for item in read_specs(path, spec, self.problems)]

    def _entries(self, folder: Path) -> list[Path]:
        self.watch(folder)
        try:
            return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            self.problems.append(Problem(str(folder), 0, f"the folder cannot be read ({error.strerror})."))
            return []

    def _definitions(self, folder: Path, data: DataFiles) -> Iterable[Path]:
        for path in self._entries(folder):
            if path.suffix.lower() in YAML or data.is_definition(path):
                self.watch(path)
                yield path
            elif path.is_dir() and folder.name != "fixtures":  # There, a folder is a case's work directory.
                yield from self._definitions(path, data) if path.name != "node_modules" else ()
            elif problem := data.problem_with(path):
                self.problems.append(problem)

    def _single(self, folder: Path, stem: str, spec: type[Item]) -> Item:
        items: list[Item] = []
        for path in (folder / f"{stem}{suffix}" for suffix in YAML):
            if path.exists():
                self.watch(path)
                items += read_specs(path, spec, self.problems)
        for extra in items[1:]:
            self.problems.append(extra.at.problem(f"these settings repeat those at {items[0].at}. Merge the two."))
        return items[0] if items else spec()

    def unique(self, items: list[Named]) -> list[Named]:
        """The first of each id."""
        first: dict[str, Named] = {}
        for item in items:
            if first.setdefault(item.id, item) is not item:
                message = f"duplicate id '{item.id}', first at {first[item.id].at}. Rename one of them."
                self.problems.append(item.at.of("id").problem(message))
        return list(first.values())

    def _skills(self, folder: Path) -> list[Skill]:
        skills = []
        for own in filter(Path.is_dir, self._entries(folder)):
            path = next((path for path in self._entries(own) if path.name.lower() == "skill.md"), None)
            if path is None:
                self.problems.append(Problem(str(own), 0, "this folder is no skill. Add a SKILL.md.", "warning"))
                continue
            self.watch(path)
            try:
                skills.append(read_skill(path))
            except ConfigError as error:
                self.problems += error.problems
            except OSError as error:
                self.problems.append(Problem(error.filename, 0, f"the file cannot be read ({error.strerror})."))
        return skills

    def _look_for_slips(self, folder: Path) -> None:
        for path in self._entries(folder):
            name = path.name.replace(".yml", ".yaml")
            if name in _PARTS or name in ("runs", "tools", "tools.py", "provider-adapters") or path.suffix == ".py":
                continue
            if path.stem in ("harness", "tools") and path.suffix == ".json":
                message = f"goppi does not read this. JSON is YAML, so rename it {path.stem}.yaml."
                self.problems.append(Problem(str(path), 0, message, "warning"))
            elif meant := nearest(name.lower().removesuffix(".yaml" if "harness" not in name else ""), _PARTS, 0.85):
                advice = f"Did you mean '{meant}'?" if "." in meant or path.is_dir() else f"Move it into {meant}/."
                self.problems.append(Problem(str(path), 0, f"goppi does not read this. {advice}", "warning"))
