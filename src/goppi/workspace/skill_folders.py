"""Finds skills outside a workspace: where the hosts keep them, and in a folder as its author published it."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec import structs

from goppi.core.errors import ConfigError, UsageError
from goppi.core.policy import Policy
from goppi.core.skills import EVALS_FOLDER, Skill
from goppi.system.files import read_text, repository_top
from goppi.workspace.frontmatter import split_frontmatter
from goppi.workspace.skills import read_skill

NEVER_SEARCHED = frozenset({".git", ".venv", "node_modules", "__pycache__"})

_PLAIN_NAME = re.compile(r"\w[\w.-]{0,99}")


def skill_file_in(folder: Path) -> Path | None:
    with contextlib.suppress(OSError):
        return next((path for path in sorted(folder.iterdir()) if path.name.lower() == "skill.md"), None)
    return None


def names_of(file: Path) -> set[str]:
    """Some hosts know a skill by its folder, and others by the `name` in its frontmatter."""
    with contextlib.suppress(ConfigError):
        return {file.parent.name, split_frontmatter(read_text(file)).text("name") or file.parent.name}
    return {file.parent.name}


def skill_files_under(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        folders[:] = sorted(set(folders) - NEVER_SEARCHED)
        yield from (Path(folder, name) for name in files if name.lower() == "skill.md")


def project_skill_files(policy: Policy) -> list[Path]:
    return _skill_files(policy.root / name for host in policy.hosts.values() for name in host.skill_folders)


def user_skill_files(policy: Policy, environ: Mapping[str, str] = os.environ) -> list[Path]:
    return _skill_files(folder for host in policy.hosts.values() for folder in host.user_skill_folders(environ))


def kept_by_hosts(policy: Policy) -> dict[str, Path]:
    """Each SKILL.md by the name of its folder. The project's come before the user's."""
    return {file.parent.name: file for file in reversed([*project_skill_files(policy), *user_skill_files(policy)])}


def skill_names(policy: Policy) -> set[str]:
    return {*policy.skills, *kept_by_hosts(policy)}


def find_skill(policy: Policy, name: str) -> Skill | None:
    if name in policy.skills:
        return policy.skills[name]
    return read_skill(file) if (file := kept_by_hosts(policy).get(name)) else None


def published_skill(folder: Path) -> Skill:
    """A repository is seldom named as its skill is, and may keep it in a folder further down."""
    if not folder.is_dir():
        raise UsageError(f"There is no folder {folder}. Name a skill, or the folder that holds its SKILL.md.")
    if not (file := skill_file_in(folder)):
        below = [each for each in skill_files_under(folder) if EVALS_FOLDER not in each.relative_to(folder).parts]
        if len({each.parent.name for each in below}) != 1:
            some = ", ".join(str(each.parent.relative_to(folder)) for each in below[:8])
            raise UsageError(
                f"{folder} holds several skills. Name the folder of one: {some}."
                if below
                else f"{folder} holds no SKILL.md. Name a skill's own folder."
            )
        file = min(below, key=lambda each: each.relative_to(folder).parts[0].startswith("."))
    skill = read_skill(file)
    return structs.replace(skill, id=skill.name) if skill.name and _PLAIN_NAME.fullmatch(skill.name) else skill


def surroundings(folder: Path) -> Path:
    """How far a skill's links and input files may reach: its repository, or else its own folder."""
    folder, home = folder.resolve(), Path.home().resolve()
    top = repository_top(folder) or folder
    return folder if home.is_relative_to(top) else top


def may_be_copied(path: Path, folder: Path) -> bool:
    """A downloaded skill must not have the user's other files, or their keys, handed to a model."""
    real, own, top = path.resolve(), folder.resolve(), surroundings(folder)
    if not real.is_relative_to(top) or not (real.is_file() or real.is_dir()):
        return False
    parts = real.relative_to(own if real.is_relative_to(own) else top).parts
    return not any(part in (".git", ".env", ".env.local") for part in parts)


def _skill_files(folders: Iterable[Path]) -> list[Path]:
    found = (skill_file_in(own) for folder in dict.fromkeys(folders) for own in sorted(folder.glob("[!.]*")))
    return list(filter(None, found))
