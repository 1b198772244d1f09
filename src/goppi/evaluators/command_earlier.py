"""Copies of the project on which tests can run: as it was before the turn, or as a commit has it."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import structs

from goppi.core.evaluation import Sample
from goppi.core.expectations import EvaluatorSpec
from goppi.core.patterns import is_within
from goppi.core.policy import Policy
from goppi.core.storage import Store
from goppi.evaluators.weakening.commands import project_on_disk, steps_of
from goppi.files.history import SessionFiles
from goppi.files.listing import NEVER_SOURCE, GitError, git, split_names

_MOST_BYTES = 200 << 20
_MOST_IGNORED_BYTES = 8 << 20
_ENVIRONMENTS = (".venv", "venv")
# These would reach the project itself, or set up a new environment for the copy.
_TIED_TO_THE_FOLDER = re.compile(
    r"\b(?:docker|podman|tox|nox|poetry|pipenv|hatch|pdm|install|sync|develop|npm (?:ci|i))\b"
)


def can_run_elsewhere(check: EvaluatorSpec, root: str) -> bool:
    return not any(
        _TIED_TO_THE_FOLDER.search(step) or re.search(rf"{re.escape(root)}(?!/\.?venv/)", step)
        for step in steps_of(check.run or "", check.cwd or ".", project_on_disk(root))
    )


@contextlib.contextmanager
def sample_at(
    commit: str, sample: Sample, checks: Sequence[EvaluatorSpec], store: Store, policy: Policy
) -> Iterator[Sample | None]:
    """None if the checks cannot run on a copy."""
    root = str(sample.root)
    files = SessionFiles(store, sample.event.run_id, root, policy)
    with tempfile.TemporaryDirectory(prefix="goppi-branch-") as scratch:
        copy = f"{os.path.realpath(scratch)}/{os.path.basename(root)}"
        may_run = all(can_run_elsewhere(each, root) for each in checks)
        if not (may_run and copy_as_it_was(files, files.changed_in(commit), copy)):
            yield None
            return
        git(copy, "init", "-q")  # So that what the tests write is ignored as in the project.
        environ = {**sample.environ, **variables_for(copy, root, sample.environ)}
        yield structs.replace(sample, root=Path(copy), environ=environ)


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
