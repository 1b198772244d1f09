"""Finds the workspace, the folder of its runs, and whether the user trusts it."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

from msgspec import Struct

from goppi.core.errors import UsageError
from goppi.core.spec import fingerprint
from goppi.system.files import repository_top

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
        if not folder.is_dir() and folder != user_workspace(environ):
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
    top = repository_top(root)
    if top and (main := _main_worktree(top)):
        shared = main / root.relative_to(top) / folder.name
    return Place(folder.resolve(), root, shared.resolve() / "runs")


def git_folder(top: Path) -> Path | None:
    """The one that all worktrees share. None if `top` has no .git, or one that cannot be read."""
    link = top / ".git"
    if link.is_dir():
        return link
    with contextlib.suppress(OSError, UnicodeError):
        own = (top / link.read_text().removeprefix("gitdir:").strip()).resolve()
        is_submodule = (own / "objects").is_dir() and own.is_relative_to(repository_top(top.parent) or top)
        return own if is_submodule else _repository_of(top)
    return None


def _main_worktree(top: Path) -> Path | None:
    repository = _repository_of(top)
    return repository.parent if repository and repository.name == ".git" else None


def _repository_of(top: Path) -> Path | None:
    """The git folder of which `top` is a linked worktree."""
    try:
        own = top / (top / ".git").read_text().removeprefix("gitdir:").strip()
        common = (own / (own / "commondir").read_text().strip()).resolve()
        # Only the repository's own word counts: a download could name a trusted repository in its .git file.
        is_registered = (own / (own / "gitdir").read_text().strip()).resolve() == top / ".git"
    except (OSError, UnicodeError):
        return None
    return common if is_registered and own.resolve().parent.parent == common else None


def _in_other_worktrees(folder: Path) -> Iterator[Path]:
    """The same folder in each worktree of a repository that has no main one, such as a bare repository."""
    top = repository_top(folder)
    repository = top and _repository_of(top)
    for link in sorted(repository.glob("worktrees/*/gitdir")) if repository else ():
        with contextlib.suppress(OSError, UnicodeError):
            other = (link.parent / link.read_text().strip()).resolve().parent
            if top and _repository_of(other) == repository:
                yield other / folder.relative_to(top)


def trust_file(place: Place, environ: Mapping[str, str]) -> Path:
    """The mark that makes it trusted, or else the one that would."""
    folder = place.runs.parent
    candidates = (_mark_of(each, environ) for each in chain([folder], _in_other_worktrees(folder)))
    return next(filter(os.path.exists, candidates), None) or _mark_of(folder, environ)


def _mark_of(folder: Path, environ: Mapping[str, str]) -> Path:
    return state_folder(environ) / "trusted" / fingerprint(str(folder))


def is_trusted(place: Place, environ: Mapping[str, str]) -> bool:
    return not place.is_project or os.path.exists(trust_file(place, environ))


def trust(place: Place, environ: Mapping[str, str]) -> None:
    """Raises `OSError` if the user's state folder cannot be written."""
    mark = _mark_of(place.runs.parent, environ)
    if place.is_project and not os.path.exists(mark):
        mark.parent.mkdir(0o700, parents=True, exist_ok=True)
        mark.write_bytes(bytes(place.runs.parent) + b"\n")


def trust_to_run(place: Place, environ: Mapping[str, str]) -> str | None:
    """What to tell the person, unless the project was trusted before."""
    if is_trusted(place, environ):
        return None
    try:
        trust(place, environ)
    except OSError:
        return f"{place.folder} is trusted for this command alone, so its code may run."
    return f"{place.folder} is trusted from now on, so its code may run. `goppi trust --revoke` takes that back."


def distrust(place: Place, environ: Mapping[str, str]) -> None:
    while os.path.exists(mark := trust_file(place, environ)):
        mark.unlink(missing_ok=True)
