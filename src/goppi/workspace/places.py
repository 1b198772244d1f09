"""Finds the workspace, the folder of its runs, and whether the user trusts it."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from goppi.core.errors import UsageError
from goppi.core.spec import fingerprint

WORKSPACE_NAME = "agent-harness"


class Place(Struct, frozen=True):
    folder: Path
    root: Path
    runs: Path
    is_project: bool = True
    """False where no workspace was found, so that only the defaults and the user's own workspace apply."""


def _user_folder(environ: Mapping[str, str], variable: str, default: str) -> Path:
    # From the caller's environment, not ours: one resident engine serves every shell of the user.
    return Path(environ.get(variable) or Path(environ.get("HOME") or Path.home(), default), "goppi")


def user_workspace(environ: Mapping[str, str]) -> Path:
    folder = _user_folder(environ, "XDG_CONFIG_HOME", ".config").resolve()
    return folder / WORKSPACE_NAME if (folder / WORKSPACE_NAME).is_dir() else folder


def state_folder(environ: Mapping[str, str]) -> Path:
    return _user_folder(environ, "XDG_STATE_HOME", ".local/state").resolve()


def locate(
    named: str | Path | None = None, start: str | Path | None = None, environ: Mapping[str, str] = os.environ
) -> Place:
    """The workspace `named`, or in `GOPPI_WORKSPACE`, or the nearest at or above `start` (the working directory)."""
    start = Path(start or os.getcwd()).resolve()
    if named := named or environ.get("GOPPI_WORKSPACE"):
        folder = start / Path(named).expanduser()
        if not folder.is_dir():
            raise UsageError(f"There is no workspace at {folder}. Check the path, or run `goppi init`.")
        folder = folder / WORKSPACE_NAME if (folder / WORKSPACE_NAME).is_dir() else folder
        return _place(Path(os.path.abspath(folder)), start, environ)
    for root in (start, *start.parents):
        if (root / WORKSPACE_NAME).is_dir():
            return _place(root / WORKSPACE_NAME, start, environ)
        if (root / ".git").is_file() and (main := _main_worktree(root)) and (main / WORKSPACE_NAME).is_dir():
            return Place((main / WORKSPACE_NAME).resolve(), root, (main / WORKSPACE_NAME / "runs").resolve())
    return _without_project(start, environ)


def _without_project(root: Path, environ: Mapping[str, str]) -> Place:
    return Place(user_workspace(environ), root, state_folder(environ) / "runs", is_project=False)


def _place(folder: Path, start: Path, environ: Mapping[str, str]) -> Place:
    if folder.resolve() == user_workspace(environ):
        return _without_project(start, environ)
    root, shared = folder.parent.resolve(), folder
    top = next((parent for parent in (root, *root.parents) if (parent / ".git").exists()), None)
    if top and (main := _main_worktree(top)):
        shared = main / root.relative_to(top) / folder.name
    return Place(folder.resolve(), root, shared.resolve() / "runs")


def _main_worktree(top: Path) -> Path | None:
    try:
        own = top / (top / ".git").read_text().removeprefix("gitdir:").strip()
        common = (own / (own / "commondir").read_text().strip()).resolve()
        # Only the repository's own word counts: a download could name a trusted repository in its .git file.
        is_registered = (own / (own / "gitdir").read_text().strip()).resolve() == top / ".git"
    except (OSError, UnicodeError):
        return None
    return common.parent if is_registered and own.resolve().parent.parent == common and common.name == ".git" else None


def trust_file(place: Place, environ: Mapping[str, str]) -> Path:
    return state_folder(environ) / "trusted" / fingerprint(str(place.runs.parent))


def is_trusted(place: Place, environ: Mapping[str, str]) -> bool:
    return not place.is_project or os.path.exists(trust_file(place, environ))


def trust(place: Place, environ: Mapping[str, str]) -> None:
    """Raises `OSError` if the user's state folder cannot be written."""
    if not is_trusted(place, environ):
        mark = trust_file(place, environ)
        mark.parent.mkdir(0o700, parents=True, exist_ok=True)
        mark.write_bytes(bytes(place.runs.parent) + b"\n")


def distrust(place: Place, environ: Mapping[str, str]) -> None:
    with contextlib.suppress(FileNotFoundError):
        trust_file(place, environ).unlink()
