"""Lists the files of a project."""

import math
import os
import subprocess
import time
from collections import deque
from collections.abc import Mapping

from goppi.core.errors import GoppiError

# Outside a repository nothing says what is generated, so the usual caches are left out by name.
NEVER_SOURCE = frozenset(
    {".git", ".hg", ".svn", ".venv", "node_modules", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
    | {".tox", ".nox", ".hypothesis", ".coverage", ".DS_Store"}
)


class GitError(GoppiError):
    """git is missing, or it refused."""


def git(folder: str | os.PathLike[str], *arguments: str, stdin: bytes = b"", env: Mapping[str, str] = {}) -> bytes:
    """The output of a git command about the repository of `folder`."""
    # Inside a git hook these would point at another repository.
    inherited = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    # A repository's own configuration must not make a listing run a program.
    command = ["git", "-c", "core.fsmonitor=false", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(
            command, cwd=folder, input=stdin, capture_output=True, env={**inherited, **env}, timeout=300, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GitError(f"git could not run: {error}") from None
    if done.returncode:
        raise GitError(done.stderr.decode(errors="replace").strip()[-400:] or f"git exited with {done.returncode}")
    return done.stdout


_REPOSITORY_VARIABLES = frozenset({"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR"})


def split_names(output: bytes) -> list[str]:
    """The names in the output of a git command that was given `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def project_files(root: str, deadline: float = math.inf) -> list[str]:
    """The files under `root` that git does not ignore, relative to it. One that was deleted may still be listed.

    Outside a repository, folders not reached by the `time.monotonic()` `deadline` are left out, deepest first.
    """
    try:
        listed = split_names(git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard"))
    except GitError:
        listed = []
    if not listed:  # No repository, or one that ignores this whole folder.
        return walk_files(root, deadline)
    # git lists a submodule, or a repository inside this one, as a single entry.
    nested = {name for name in listed if name[-1] == "/"}.union(_submodules(root))
    if not nested:
        return listed
    inside = [
        f"{name.rstrip('/')}/{file}" for name in sorted(nested) for file in project_files(f"{root}/{name}", deadline)
    ]
    return [name for name in listed if name not in nested] + inside


def _submodules(root: str) -> list[str]:
    if not os.path.exists(f"{root}/.gitmodules"):
        return []
    staged = split_names(git(root, "ls-files", "-z", "--stage"))
    names = [entry.partition("\t")[2] for entry in staged if entry.startswith("160000")]
    return [name for name in names if os.path.exists(f"{root}/{name}/.git")]


def walk_files(root: str, deadline: float = math.inf) -> list[str]:
    """The files under `root` but for well-known caches, relative to `root`. Links are not followed."""
    files: list[str] = []
    pending = deque([""])
    while pending and time.monotonic() < deadline:
        prefix = pending.popleft()
        try:
            with os.scandir(f"{root}/{prefix}") as entries:
                for entry in entries:
                    if entry.name in NEVER_SOURCE:
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(f"{prefix}{entry.name}/")
                    else:
                        files.append(prefix + entry.name)
        except OSError:
            continue
    return files
