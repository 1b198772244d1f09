"""Puts a workspace's skills where a host looks for them."""

import os.path
from collections.abc import Iterator
from pathlib import Path

from goppi.core.skills import Skill
from goppi.hosts.changes import Change, Content, SymbolicLink, content_of
from goppi.hosts.setup import Setup
from goppi.workspace.scaffold import is_example
from goppi.workspace.skills import frontmatter_for

_MARK = "<!-- Written by `goppi install` from "


def skill_changes(setup: Setup, installing: bool, notes: list[str]) -> Iterator[Change]:
    folder, target = setup.skills_folder, setup.target
    present = dict(_ours_in(folder, target.workspace))
    wanted: dict[Path, Content] = {}
    for skill in target.policy.skills.values() if installing else ():
        source, place = Path(skill.at.file).parent, folder / skill.id
        if not source.is_relative_to(target.workspace if target.scope == "user" else target.root):
            continue  # The path of a pack or of the user's own workspace is right on this machine alone.
        if is_example(skill):
            continue
        if os.path.lexists(place) and not present.keys() & {place, place / "SKILL.md"}:
            if place.resolve() != source.resolve():
                notes.append(f"{place} exists already, so {setup.title} uses it in place of the skill '{skill.id}'.")
        elif (skill.description and skill.has_frontmatter) or not setup.needs_skill_frontmatter:
            wanted[place] = SymbolicLink(os.path.relpath(source, folder.resolve()))
        else:
            shown = os.path.relpath(source, target.root) if target.scope == "project" else str(source)
            wanted[place / "SKILL.md"] = _with_frontmatter(skill, shown)
    yield from (Change(path, before, None) for path, before in present.items() if path not in wanted)
    yield from (Change(path, present.get(path), after) for path, after in wanted.items())


def _ours_in(folder: Path, workspace: Path) -> Iterator[tuple[Path, Content]]:
    for place in sorted(folder.iterdir()) if folder.is_dir() else ():
        content = content_of(place) or content_of(place / "SKILL.md")
        if isinstance(content, SymbolicLink) and place.is_symlink():
            if Path(os.path.normpath(folder.resolve() / content.to)).is_relative_to(workspace):
                yield place, content
        elif isinstance(content, bytes) and place.is_dir() and _MARK.encode() in content:
            yield place / "SKILL.md", content


def _with_frontmatter(skill: Skill, source: str) -> bytes:
    origin = f"{_MARK}{source}. Edit the skill there; any files that it names are there too. -->"
    return f"{frontmatter_for(skill)}{origin}\n\n{skill.text.strip()}\n".encode()
