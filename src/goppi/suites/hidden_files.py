"""A case's `hidden_files`, which are in the work directory only while it is graded."""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from goppi.core.evaluation import Sample
from goppi.core.names import TRIAL_HOME_SUFFIX
from goppi.core.policy import Policy
from goppi.suites import workdirs
from goppi.suites.cases import ReadyCase
from goppi.system.process_scopes import CURRENT_SCOPE
from goppi.system.sandbox import located, trial_sandbox
from goppi.system.toolchains import home_of


def hidden_contents(case: ReadyCase) -> dict[str, bytes]:
    if isinstance(case.spec.hidden_files, dict):
        return {name: text.encode() for name, text in case.spec.hidden_files.items()}
    assert case.hidden_folder, "A case whose folder is missing is not run."
    return {name: (case.hidden_folder / name).read_bytes() for name in workdirs.listing(str(case.hidden_folder))}


@contextlib.contextmanager
def laid_over(case: ReadyCase, sample: Sample, policy: Policy, *, is_last_turn: bool) -> Iterator[Sample]:
    """Yields the sample to check. The agent's code runs in a check, so nothing that a check writes may last."""
    if not case.spec.hidden_files:
        yield sample
        return
    workdir = str(sample.root)
    if not os.path.lexists(workdir):
        os.mkdir(workdir, 0o700)
    with contextlib.ExitStack() as undo:
        terms = sample.sandbox
        if terms and terms.enabled:
            trial_sandbox(terms, policy, workdir, sample.environ)  # Makes the scratch home.
        if not is_last_turn:
            for folder in filter(os.path.isdir, (workdir, workdir + TRIAL_HOME_SUFFIX)):
                undo.enter_context(_on_a_copy(folder))
        if terms and terms.enabled and terms.write:
            _unshare_folders(terms.write, workdir, str(policy.root), home_of(sample.environ))
            terms = structs.replace(terms, read=[*terms.read, *terms.write], write=[], sockets=terms.write)
            sample = structs.replace(sample, sandbox=terms)
        undo.enter_context(_with_hidden_files(case, workdir))
        if scope := CURRENT_SCOPE.get():
            undo.enter_context(scope.inner())
        yield sample


@contextlib.contextmanager
def _on_a_copy(folder: str) -> Iterator[None]:
    aside = workdirs.create(os.path.dirname(folder))
    os.rename(folder, original := f"{aside}/original")
    try:
        shutil.copytree(original, folder, symlinks=True, copy_function=_copy_plain_file)
        yield
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.rename(folder, f"{aside}/copy")
        os.rename(original, folder)
        workdirs.remove(aside)


def _copy_plain_file(source: str, target: str) -> None:
    if os.path.isfile(source):  # A server may have left its socket.
        shutil.copy2(source, target)


def _unshare_folders(shared: list[str], workdir: str, root: str, home: str) -> None:
    """In the scratch home, an empty folder replaces the link to each. A tool such as uv must write to its cache."""
    scratch_home = workdir + TRIAL_HOME_SUFFIX
    for path in (located(each, root, home) for each in shared):
        link = Path(scratch_home, os.path.relpath(path, home))
        if link.is_symlink() and os.path.isdir(path) and link.parent.resolve().is_relative_to(scratch_home):
            link.unlink()
            link.mkdir()


@contextlib.contextmanager
def _with_hidden_files(case: ReadyCase, workdir: str) -> Iterator[None]:
    """Afterwards the agent's own files are back, and what the checks made is gone."""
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
