"""Finds out which tests failed before the turn, by running them on a copy of the project as it was then."""

import contextlib
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from goppi.core.patterns import is_within
from goppi.files.history import SessionFiles
from goppi.files.listing import NEVER_SOURCE, GitError, git, split_names

_MOST_BYTES = 200 << 20
_MOST_IGNORED_BYTES = 8 << 20
_ENVIRONMENTS = (".venv", "venv")
# These would reach the project itself, or set up a new environment for the copy.
_TIED_TO_THE_FOLDER = re.compile(
    r"\b(?:docker|podman|tox|nox|poetry|pipenv|hatch|pdm|install|sync|develop|npm (?:ci|i))\b"
)


def can_run_elsewhere(command: str, root: str) -> bool:
    return not _TIED_TO_THE_FOLDER.search(command) and not re.search(rf"{re.escape(root)}(?!/\.?venv/)", command)


def copy_as_it_was(files: SessionFiles, changed: Mapping[str, str], copy: str) -> bool:
    """False if the project is too large. Installed packages are linked, and build folders are left out."""
    root, total = files.root, 0
    for name in {*files.names(), *changed}:
        source, target = Path(root, name), Path(copy, name)
        if changed.get(name) == "" or not (name in changed or source.is_file()):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        total += target.write_bytes(files.content(changed[name]) if name in changed else source.read_bytes())
        if total > _MOST_BYTES:
            return False
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(source, target)
    for name in _ignored(root):
        source, target = Path(root, name), Path(copy, name)
        if not target.parent.is_dir() or target.exists():
            continue
        if source.name == "node_modules":
            _link_packages(source, target, root, copy)
        elif source.name in _ENVIRONMENTS:
            target.symlink_to(source)
        elif source.is_file() and source.name not in NEVER_SOURCE and source.stat().st_size < _MOST_IGNORED_BYTES:
            shutil.copy(source, target)
    return True


def variables_for(copy: str, root: str, environ: Mapping[str, str]) -> dict[str, str]:
    """A package that is installed from the project must be imported from the copy, and not be installed again."""
    given = [each.replace(root, copy) for each in environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    sources = [str(each) for pattern in ("src", "*/src", "*/*/src") for each in Path(copy).glob(pattern)]
    return {
        "PYTHONPATH": os.pathsep.join([*given, *sources, copy]),
        "UV_NO_SYNC": "1",
        "CARGO_TARGET_DIR": f"{copy}/target",
    }


def _ignored(root: str) -> list[str]:
    try:
        return split_names(git(root, "ls-files", "-zoi", "--exclude-standard", "--directory"))
    except GitError:
        return [name for name in ("node_modules", *_ENVIRONMENTS) if os.path.isdir(f"{root}/{name}")]


def _link_packages(source: Path, target: Path, root: str, copy: str) -> None:
    """One by one, so that caches are written in the copy, and a workspace's own packages are the copy's."""
    target.mkdir()
    for package in source.iterdir():
        real = os.path.realpath(package)
        if package.name.startswith("@"):
            _link_packages(package, target / package.name, root, copy)
        elif package.name == ".bin" or not package.name.startswith("."):
            is_own = is_within(real, root) and "/node_modules/" not in real[len(root) :]
            (target / package.name).symlink_to(copy + real[len(root) :] if is_own else package)
