"""Writes a new workspace's first files."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from goppi.core.skills import Skill
from goppi.system.files import create_file, read_text
from goppi.workspace import places
from goppi.workspace.frontmatter import split_frontmatter

DRAFTED_HOOKS, DRAFTED_CHECKS = "hooks/team.yaml", "evaluators/team.yaml"

_STARTER = Path(__file__).with_name("starter")
_EXAMPLE_SKILL = "changelog-entry"
_POLICY_FOLDERS = ("hooks", "evaluators", "fixtures", "skills")


class Scaffold(Struct):
    workspace: str
    created: list[str] = []
    kept: list[str] = []


def example_files() -> dict[str, bytes]:
    sources = [path for path in sorted(_STARTER.rglob("*")) if path.is_file() and "__pycache__" not in path.parts]
    return {source.relative_to(_STARTER).as_posix(): source.read_bytes() for source in sources}


def is_example(skill: Skill) -> bool:
    """Whether it says so, or has the starter's text. Such a skill is for `goppi run`, and no part of real work."""
    if split_frontmatter(read_text(Path(skill.at.file))).fields.get("example") is True:
        return True
    starter = split_frontmatter(read_text(_STARTER / "skills" / _EXAMPLE_SKILL / "SKILL.md"))
    return skill.id == _EXAMPLE_SKILL and skill.text == starter.body.strip()


def scaffold(folder: Path, files: Mapping[str, bytes]) -> Scaffold:
    """Never overwrites. `files` belong together, so a workspace with policy of its own gets none of them."""
    result, is_new = Scaffold(str(folder)), not any(path.is_file() for path in folder.rglob("*"))
    wanted = {folder / name: content for name, content in files.items()}
    ours = {folder / name for name in (*example_files(), DRAFTED_HOOKS, DRAFTED_CHECKS)}
    has_own = any(path not in ours for part in _POLICY_FOLDERS for path in (folder / part).rglob("*.*"))
    if has_own or any(name in files and os.path.lexists(folder / name) for name in (DRAFTED_HOOKS, DRAFTED_CHECKS)):
        wanted = {path: content for path, content in wanted.items() if path.parent.name == "memory"}
        result.kept.append(str(folder))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "runs").mkdir(0o700, exist_ok=True)
    for path, content in (wanted | {folder / "runs" / ".gitignore": b"*\n"}).items():
        if os.path.lexists(path) or (path.suffix == ".yaml" and path.with_suffix(".yml").exists()):
            result.kept.append(str(path))
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        create_file(str(path), content, 0o666)
        result.created.append(str(path))
    if is_new:  # A workspace that was there may be a stranger's.
        with contextlib.suppress(OSError):
            places.trust(places.locate(folder), os.environ)
    return result
