"""Takes the copies of a skill out of a work directory, and puts in the version under test."""

import glob
import os
import re
import shutil
from pathlib import Path

from msgspec import Struct, structs

from goppi.core.skills import EVALS_FOLDER, Skill
from goppi.system.files import read_text
from goppi.workspace.places import WORKSPACE_NAME
from goppi.workspace.skill_folders import may_be_copied, names_of, skill_files_under
from goppi.workspace.skills import frontmatter_for

_NO_PART_OF_IT = frozenset({".git", ".venv", "__pycache__", WORKSPACE_NAME})
_NAME_LINE = re.compile(r"^name[ \t]*:.*$", re.MULTILINE)


class SkillCopies(Struct):
    gone: list[str]
    """The names of the skills whose own copies must not be there."""
    places: dict[str, Skill]
    """What to install, by its folder in the work directory."""

    @property
    def key(self) -> object:
        return [self.gone, {place: skill.version for place, skill in self.places.items()}]

    @property
    def absent(self) -> set[str]:
        """The names of those that get no other copy in their place."""
        return set(self.gone).difference(*(skill.names for skill in self.places.values()))

    def put_into(self, workdir: str) -> None:
        top = Path(workdir)
        for file in [file for file in skill_files_under(top) if not names_of(file).isdisjoint(self.gone)]:
            for path in (file, top / EVALS_FOLDER) if file.parent == top else (file.parent,):
                _remove(path)
        for link in (link for name in self.gone for link in top.glob(f".*/skills/{glob.escape(name)}")):
            if link.is_symlink() and link.parent.resolve().is_relative_to(top):
                link.unlink()
        for place, skill in self.places.items():
            for parent in reversed(Path(place).parents[:-1]):  # A link may lead out, or to nothing.
                if not ((top / parent).is_dir() and (top / parent).resolve().is_relative_to(top)):
                    _remove(top / parent)
            _remove(top / place)
            _install(skill, top / place)


def _remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)


def _install(skill: Skill, target: Path) -> None:
    source = skill.folder.resolve()
    evals = (source / EVALS_FOLDER).resolve()

    def is_left_out(path: Path) -> bool:
        real = path.resolve()
        if path.name in _NO_PART_OF_IT or real.is_relative_to(evals) or (path / "evals.json").exists():
            return True
        is_circle = path.is_symlink() and path.parent.resolve().is_relative_to(real)
        return is_circle or not may_be_copied(path, source)

    shutil.copytree(source, target, ignore=lambda at, names: [name for name in names if is_left_out(Path(at, name))])
    for folder, _, _ in os.walk(target):
        os.chmod(folder, 0o755)
    (target / Path(skill.at.file).name).unlink(missing_ok=True)
    (target / "SKILL.md").write_text(_text_for_hosts(skill, target.name), encoding="utf-8")


def _text_for_hosts(skill: Skill, name: str) -> str:
    """As its author wrote it, unless a host would not find it so."""
    text = read_text(Path(skill.at.file))
    if not (skill.has_frontmatter and skill.description):
        return f"{frontmatter_for(structs.replace(skill, id=name))}\n{skill.text}\n"
    if skill.name is None:
        return text.replace("---", f"---\nname: {name}", 1)
    return text if name == skill.id else _NAME_LINE.sub(lambda _: f"name: {name}", text, 1)
