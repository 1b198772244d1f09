"""Finds the files that a published eval names, and decides where in the work directory its prompt expects them."""

import re
from pathlib import Path, PurePosixPath
from typing import Any

from goppi.core.errors import Location
from goppi.core.fixtures import InputFile
from goppi.core.skills import EVALS_FOLDER
from goppi.files.listing import walk_files
from goppi.system.files import file_hash
from goppi.workspace.skill_folders import NEVER_SEARCHED, may_be_copied, surroundings

_USUAL_FOLDERS = ("files", "fixtures", "inputs")
_OF_A_SKILL = frozenset({"skill.md", "references", "reference", "scripts", "templates"})


class EvalInputs:
    def __init__(self, folder: Path, prompt: str) -> None:
        self._folder, self._prompt, self._evals = folder, prompt, (folder / EVALS_FOLDER).resolve()
        self.files: dict[str, InputFile] = {}
        self.texts: dict[str, str] = {}
        """Files that the eval spells out."""
        self.missing: list[str] = []
        self._unmentioned: list[str] = []

    def add(self, given: list[Any]) -> None:
        entries = [entry for each in given for entry in (each if isinstance(each, list) else [each])]
        for entry in entries:
            if not isinstance(entry, dict):
                self._copy(str(entry), None, is_alone=len(entries) == 1)
            elif not isinstance(name := entry.get("path") or entry.get("name") or entry.get("filename"), str):
                for name, text in entry.items():
                    self._write(name, text)
            elif "content" in entry:
                self._write(name, entry["content"])
            else:
                self._copy(str(entry.get("source") or name), name if "source" in entry else None, is_alone=False)

    def notice(self) -> str:
        """For the end of the prompt, so that the agent knows of files that the prompt does not name."""
        return f"\n\nInput files: {', '.join(self._unmentioned)}" if self._unmentioned else ""

    def _write(self, name: str, text: Any) -> None:
        if not isinstance(text, str) or not (place := _inside(name)):
            self.missing.append(name)
            return
        self.texts[place] = text
        self._unmentioned += [place] * (not self._mentions(place))

    def _copy(self, written: str, target: str | None, is_alone: bool) -> None:
        if not (source := self._find(written.replace("\\", "/"))):
            self.missing.append(written)
            return
        parts = PurePosixPath(_inside(target or written) or source.name).parts
        endings = ["/".join(parts[start:]) for start in range(len(parts))]
        place = endings[0] if target else next(filter(self._mentions, endings), None)
        if place is None and self._is_part_of_the_skill(source.resolve()):
            return  # It is installed with the skill, and must be gone without it.
        if place is None and is_alone and source.is_dir():
            place = ""  # A project for the agent to work in.
        elif place is None:
            place = next((each for each in reversed(endings) if each not in self.files), endings[0])
            self._unmentioned.append(place)
        inner = walk_files(str(source), skipped=NEVER_SEARCHED) if source.is_dir() else [""]
        for name in sorted(inner):
            path = (source / name).resolve()
            holds_answers = path.parent == self._evals and re.search(r"eval|trigger", path.name) and name
            if path.is_file() and may_be_copied(path, self._folder) and not holds_answers:
                self.files[str(PurePosixPath(place, name))] = InputFile(version=file_hash(path), at=Location(str(path)))

    def _is_part_of_the_skill(self, path: Path) -> bool:
        if path.is_relative_to(self._evals) or not path.is_relative_to(folder := self._folder.resolve()):
            return False
        return path == folder or not _OF_A_SKILL.isdisjoint(part.lower() for part in path.relative_to(folder).parts)

    def _find(self, written: str) -> Path | None:
        """Authors start from the skill's folder, from evals/ or a folder in it, or from the repository."""
        folder, top = self._folder.resolve(), surroundings(self._folder)
        starts = [folder, self._evals, *(self._evals / name for name in _USUAL_FOLDERS)]
        starts += [each for each in folder.parents if each.is_relative_to(top)]
        candidates = [start / written for start in starts]
        if f"/{EVALS_FOLDER}/" in written:  # From above a folder that has been moved or renamed since.
            candidates.append(self._evals / written.rpartition(f"/{EVALS_FOLDER}/")[2])
        try:
            return next((path for path in candidates if may_be_copied(path, self._folder)), None)
        except (OSError, ValueError):
            return None

    def _mentions(self, path: str) -> bool:
        return re.search(rf"(?<![A-Za-z0-9_-]){re.escape(path)}(?![A-Za-z0-9_-])", self._prompt) is not None


def _inside(name: str) -> str:
    return "/".join(part for part in PurePosixPath(name.replace("\\", "/")).parts if part not in ("/", "..", "~"))
