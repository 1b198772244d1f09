"""A step's declared outputs: whether they are new, and their last good state."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from goppi.core.policy import Policy
from goppi.core.spec import fingerprint
from goppi.files.digests import combined_hash, digests_of, files_at, signature
from goppi.workflows.specs import Artifact, Step


def content_hash(root: Path, artifacts: Iterable[Artifact]) -> str:
    return combined_hash(digests_of(str(root), (name for each in artifacts for name in files_at(str(root), each.path))))


def stamps(root: Path, step: Step) -> dict[str, str]:
    """For each output, a value that changes whenever it is written, even with the same content."""
    return {output.path: _stamp(root, output.path) for output in step.outputs}


def _stamp(root: Path, path: str) -> str:
    names = sorted({path, *files_at(str(root), path)})
    return fingerprint([signature(os.stat(root / name)) for name in names if os.path.exists(root / name)])


class LastGood:
    """Copies of a step's outputs. They stay on this machine, beside the runs, since outputs may be large."""

    def __init__(self, policy: Policy, workflow_id: str, step: Step) -> None:
        self._root, self._paths = policy.root, [output.path for output in step.outputs]
        runs = policy.runs or policy.folder / "runs"
        self._folder = runs / ".goppi" / "outputs" / fingerprint([str(self._root), workflow_id, step.id, self._paths])
        self._good, self._unsettled = self._folder / "good", self._folder / "unsettled"

    def before_step(self, are_valid: bool) -> None:
        """What is there now is the last good state, unless it breaks the contract or a step died while writing it."""
        is_gone = not any(os.path.lexists(self._root / path) for path in self._paths)
        if not self._good.exists() or (not self._unsettled.exists() and (are_valid or is_gone)):
            self.keep()
        self._unsettled.touch()

    def keep(self) -> None:
        draft = self._folder / "draft"
        _remove(draft)
        draft.mkdir(parents=True, mode=0o700)
        for path in self._paths:
            _copy(self._root / path, draft / path)
        _remove(self._good)
        draft.rename(self._good)
        self._unsettled.unlink(missing_ok=True)

    def restore(self) -> Path:
        """Returns the folder to which the rejected outputs were moved."""
        rejected = self._folder / "rejected"
        _remove(rejected)
        for path in self._paths:
            _copy(self._root / path, rejected / path)
        for path in self._paths:
            _remove(self._root / path)
            _copy(self._good / path, self._root / path)
        self._unsettled.unlink(missing_ok=True)
        return rejected


def _copy(source: Path, target: Path) -> None:
    if not os.path.lexists(source) or os.path.lexists(target):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
