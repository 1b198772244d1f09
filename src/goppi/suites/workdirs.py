"""A fresh folder for each trial, and what the agent changed in it."""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from goppi.core.errors import UsageError
from goppi.core.names import TRIAL_FOLDER_PREFIX, TRIAL_HOME_SUFFIX
from goppi.files.digests import signatures
from goppi.files.listing import walk_files
from goppi.system.files import repository_top

MAX_KEPT_BYTES = 1024 * 1024
"""Of changed files, for each answer."""

_NOT_THE_WORK = frozenset({".git", "__pycache__", "node_modules", ".venv"})

Listing = dict[str, tuple[int, int]]
"""Each file's size and time of last change, by its path in the work directory."""


class ChangedFiles(Struct):
    texts: dict[str, str | None] = {}
    """None for a file that was deleted."""
    not_kept: list[str] = []


def scratch_folder() -> str:
    """Where work directories are made. An agent there must not find a repository, or a workspace, by walking up."""
    for candidate in (tempfile.gettempdir(), "/tmp", "/var/tmp"):
        folder = Path(candidate).resolve()
        if folder.is_dir() and not repository_top(folder):
            return str(folder)
    raise UsageError("The temporary directory is inside a git repository. Set TMPDIR to a folder outside any.")


def create(scratch: str, unused: str | None = None, label: str = "") -> str:
    """Renaming an `unused` folder is many times quicker than removing it and making another."""
    workdir = f"{scratch}/{TRIAL_FOLDER_PREFIX}{label}{os.urandom(8).hex()}"
    os.rename(unused, workdir) if unused else os.mkdir(workdir, 0o700)
    return workdir


def labelled(scratch: str, label: str) -> list[str]:
    """Those that were created with this `label`, and their homes."""
    return [str(folder) for folder in Path(scratch).glob(f"{TRIAL_FOLDER_PREFIX}{label}*")]


def is_unused(workdir: str) -> bool:
    """Whether it is as it was made, and this process has no child that could still be working in it."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        with contextlib.suppress(OSError):
            is_empty = os.lstat(workdir).st_mode == stat.S_IFDIR | 0o700 and not os.listdir(workdir)
            return is_empty and not os.access(workdir + TRIAL_HOME_SUFFIX, os.F_OK)
    except AttributeError:  # macOS has no waitid before Python 3.13.
        pass
    return False


def fill(workdir: str, template: Path | None, files: Mapping[str, str | None]) -> None:
    if template:
        # A link is copied as what it leads to: kept as a link, it would let a trial write to the original.
        shutil.copytree(template, workdir, dirs_exist_ok=True, ignore_dangling_symlinks=True, ignore=_foreign_git)
        _make_writable(workdir)
    for name, text in files.items():
        path = Path(workdir, name)
        if not path.parent.resolve().is_relative_to(Path(workdir).resolve()):
            raise OSError(f"a link leads {name} out of the work directory")
        if text is None or path.is_symlink():
            path.unlink(missing_ok=True)
        if text is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())


def copy(source: str, target: str) -> None:
    """For a folder that goppi has prepared, whose links stay links."""
    shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)


def listing(workdir: str) -> Listing:
    found = signatures(workdir, walk_files(workdir, skipped=_NOT_THE_WORK), through_links=False)
    return {name.decode(errors="replace"): (size, changed) for name, (size, _, changed, _) in found.items()}


def changes_since(before: Listing, workdir: str) -> ChangedFiles:
    now = listing(workdir)
    changes = ChangedFiles(dict.fromkeys(before.keys() - now.keys()))
    room = MAX_KEPT_BYTES
    for (size, _), name in sorted((mark, name) for name, mark in now.items() if before.get(name) != mark):
        text = _text_of(os.path.join(workdir, name)) if size <= room else None
        if text is None:
            changes.not_kept.append(name)
        else:
            changes.texts[name], room = text, room - size
    return changes


def remove(workdir: str) -> None:
    """Only ever a trial's own folder, whatever a damaged trace may name."""
    if not os.path.basename(workdir).startswith(TRIAL_FOLDER_PREFIX):
        return
    for folder in (workdir, workdir + TRIAL_HOME_SUFFIX):
        try:
            os.rmdir(folder)
        except FileNotFoundError:
            pass
        except OSError:
            _make_writable(folder)
            shutil.rmtree(folder, ignore_errors=True)


def _text_of(path: str) -> str | None:
    try:
        return Path(path).read_bytes().decode() if stat.S_ISREG(os.lstat(path).st_mode) else None
    except (OSError, UnicodeError):
        return None


def _foreign_git(folder: str, names: list[str]) -> list[str]:
    """A .git file points at a repository elsewhere, which the trial's git commands would change."""
    return [".git"] if ".git" in names and os.path.isfile(os.path.join(folder, ".git")) else []


def _make_writable(workdir: str) -> None:
    if os.path.islink(workdir) or not os.path.isdir(workdir):
        return
    os.chmod(workdir, stat.S_IRWXU)
    for folder, folders, files in os.walk(workdir):
        for path in (os.path.join(folder, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            needed = stat.S_IRWXU if stat.S_ISDIR(mode) else stat.S_IWUSR
            if not stat.S_ISLNK(mode) and mode & needed != needed:
                os.chmod(path, mode | needed)
