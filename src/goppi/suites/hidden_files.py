"""A case's `hidden_files`, which are in the work directory only while it is graded."""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from goppi.suites import workdirs
from goppi.suites.cases import ReadyCase


def hidden_contents(case: ReadyCase) -> dict[str, bytes]:
    if isinstance(case.spec.hidden_files, dict):
        return {name: text.encode() for name, text in case.spec.hidden_files.items()}
    assert case.hidden_folder, "A case whose folder is missing is not run."
    return {name: (case.hidden_folder / name).read_bytes() for name in workdirs.listing(str(case.hidden_folder))}


@contextlib.contextmanager
def laid_over(case: ReadyCase, workdir: str) -> Iterator[None]:
    """Afterwards the agent's own files are back, and what the checks made is gone: it may quote the hidden files."""
    if not case.spec.hidden_files:
        yield
        return
    if not os.path.lexists(workdir):
        os.mkdir(workdir, 0o700)
    before, aside = workdirs.listing(workdir), workdirs.create(os.path.dirname(workdir))
    replaced: list[Path] = []

    def clear(path: Path) -> Path:
        path.parent.chmod(path.parent.stat().st_mode | stat.S_IRWXU)
        if os.path.lexists(path):
            path.rename(f"{aside}/{len(replaced)}")
        replaced.append(path)
        return path

    try:
        for name, content in hidden_contents(case).items():
            for folder in (Path(workdir, each) for each in reversed(Path(name).parents[:-1])):
                if folder.is_symlink() or not folder.is_dir():  # A link would have goppi write wherever it leads.
                    clear(folder).mkdir()
            clear(path := Path(workdir, name)).write_bytes(content)
            if case.hidden_folder:
                shutil.copymode(case.hidden_folder / name, path)
        yield
    finally:
        for name in workdirs.listing(workdir).keys() - before.keys():
            with contextlib.suppress(OSError):
                Path(workdir, name).unlink()
        for number, path in reversed(list(enumerate(replaced))):
            with contextlib.suppress(OSError):
                _put_back(path, f"{aside}/{number}", workdir)
        workdirs.remove(aside)


def _put_back(path: Path, original: str, workdir: str) -> None:
    if not path.parent.resolve().is_relative_to(workdir):  # The code under test has left a link on the way.
        return
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
    if os.path.lexists(original):
        os.rename(original, path)
