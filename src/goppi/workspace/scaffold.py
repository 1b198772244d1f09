"""Copies the starter workspace into a project."""

import contextlib
import os
from pathlib import Path

from msgspec import Struct

from goppi.system.files import create_file
from goppi.workspace import places

_STARTER = Path(__file__).with_name("starter")
_FOLDERS = ("memory", "skills", "hooks", "evaluators", "fixtures", "workflows", "runs", "provider-adapters")


class Scaffold(Struct):
    workspace: str
    created: list[str] = []
    kept: list[str] = []


def scaffold(folder: Path) -> Scaffold:
    """Never overwrites. Starter files belong together, so a workspace with policy of its own gets none of them."""
    result, is_new = Scaffold(str(folder)), not any(path.is_file() for path in folder.rglob("*"))
    sources = [path for path in sorted(_STARTER.rglob("*")) if path.is_file() and "__pycache__" not in path.parts]
    wanted = {folder / source.relative_to(_STARTER): source.read_bytes() for source in sources}
    own = [path for part in ("hooks", "evaluators", "fixtures", "skills") for path in (folder / part).rglob("*.*")]
    if any(path not in wanted for path in own):
        wanted = {path: content for path, content in wanted.items() if path.parent.name == "memory"}
        result.kept.append(str(folder))
    for name in _FOLDERS:
        (folder / name).mkdir(0o700 if name == "runs" else 0o777, parents=True, exist_ok=True)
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
