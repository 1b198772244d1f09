"""Lists the files of a project."""

import functools
import math
import os
import re
import subprocess
import time
from collections import deque
from collections.abc import Callable, Mapping

from goppi.core.errors import GoppiError
from goppi.core.names import TRIAL_FOLDER_PREFIX
from goppi.core.patterns import is_within

# Outside a repository nothing says what is generated, so the usual caches are left out by name.
NEVER_SOURCE = frozenset(
    {".git", ".hg", ".svn", ".venv", "node_modules", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
    | {".tox", ".nox", ".hypothesis", ".coverage", ".DS_Store", ".goppi"}
)


class GitError(GoppiError):
    """git is missing, or it refused."""


def git(folder: str | os.PathLike[str], *arguments: str, stdin: bytes = b"", env: Mapping[str, str] = {}) -> bytes:
    """The output of a git command about the repository of `folder`. In a trial's folder, git is confined to it."""
    # Inside a git hook these would point at another repository.
    inherited = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    confine, environ = None, {**inherited, **env}
    if "GIT_DIR" not in env and (trial := _TRIAL_FOLDER.match(os.path.abspath(folder))):
        from goppi.system.trial_git import confined_git

        confine, environ = confined_git(trial[0], env)
    # A repository's own configuration must not make a listing run a program.
    command = ["git", "-c", "core.fsmonitor=false", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(
            command, cwd=folder, input=stdin, capture_output=True, env=environ, timeout=300, preexec_fn=confine
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise GitError(f"git could not run: {error}") from None
    if done.returncode:
        raise GitError(done.stderr.decode(errors="replace").strip()[-400:] or f"git exited with {done.returncode}")
    return done.stdout


_TRIAL_FOLDER = re.compile(rf".*?/{TRIAL_FOLDER_PREFIX}[^/]*[0-9a-f]{{16}}")
_REPOSITORY_VARIABLES = frozenset({"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR"})


def split_names(output: bytes) -> list[str]:
    """The names in the output of a git command that was given `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def project_files(root: str, deadline: float = math.inf, *, through_links: bool = False) -> list[str]:
    """The files under `root` that git does not ignore, relative to it. One that was deleted may still be listed.

    Outside a repository, folders not reached by the `time.monotonic()` `deadline` are left out, deepest first.
    """
    return _files(root, deadline, _listed_by_git, () if through_links else None)


def walk_files(
    root: str, deadline: float = math.inf, *, through_links: bool = False, skipped: frozenset[str] = NEVER_SOURCE
) -> list[str]:
    """The files under `root` but for well-known caches, relative to `root`."""
    return _files(root, deadline, functools.partial(_walked, skipped=skipped), () if through_links else None)


_Listing = tuple[list[str], list[str]]
"""Every entry, and those among them that may stand for a folder: links and repositories."""


def _files(
    root: str, deadline: float, list_: Callable[[str, float], _Listing], way: tuple[str, ...] | None
) -> list[str]:
    """`way` holds the folders through which links have led here. With None, links are not followed."""
    names, doubtful = list_(root, deadline)
    way = None if way is None else (*way, os.path.realpath(root))
    folders = {name for name in doubtful if _is_entered(f"{root}/{name}", way)}
    if not folders:
        return names
    inside = [f"{name}/{file}" for name in sorted(folders) for file in _files(f"{root}/{name}", deadline, list_, way)]
    return [name for name in names if name not in folders] + inside


def _is_entered(path: str, way: tuple[str, ...] | None) -> bool:
    if not os.path.isdir(path) or os.path.basename(path) in NEVER_SOURCE:
        return False
    if not os.path.islink(path):
        return True
    target = os.path.realpath(path)
    return way is not None and not any(is_within(folder, target) for folder in way)  # It would lead in a circle.


def _listed_by_git(root: str, deadline: float) -> _Listing:
    try:
        entries = split_names(git(root, "ls-files", "-zt", "--stage", "--others", "--exclude-standard"))
    except GitError:
        entries = []
    names, doubtful = [], []
    for entry in entries:
        is_tracked = entry[0] != "?"
        name = entry.partition("\t")[2] if is_tracked else entry[2:].rstrip("/")
        names.append(name)
        if not is_tracked or not entry.startswith("100", 2):
            doubtful.append(name)
    if names in (
        [],
        ["./"],
        ["."],
    ):  # No repository, one that ignores this folder, or a submodule that has lost its own.
        return _walked(root, deadline)
    return names, doubtful


def _walked(root: str, deadline: float, skipped: frozenset[str] = NEVER_SOURCE) -> _Listing:
    files: list[str] = []
    links: list[str] = []
    pending = deque([""])
    while pending and time.monotonic() < deadline:
        prefix = pending.popleft()
        try:
            with os.scandir(f"{root}/{prefix}") as entries:
                for entry in entries:
                    if entry.name in skipped:
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(f"{prefix}{entry.name}/")
                    else:
                        files.append(prefix + entry.name)
                        if entry.is_symlink():
                            links.append(files[-1])
        except OSError:
            continue
    return files, links
