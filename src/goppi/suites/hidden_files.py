"""A case's `hidden_files`, which are in the work directory only while it is graded."""

import contextlib
import os
import shutil
import stat
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from msgspec import Struct, structs

from goppi.core.evaluation import Sample
from goppi.core.names import TRIAL_HOME_SUFFIX
from goppi.core.policy import Policy
from goppi.core.verdicts import Verdict
from goppi.core.wording import some
from goppi.evaluators.weakening.names import language_of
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


class Grading(Struct):
    sample: Sample
    checks: list[Verdict] = []
    """For the caller to fill. When the files are taken away, this also says what casts doubt on a pass."""


@contextlib.contextmanager
def laid_over(
    case: ReadyCase, sample: Sample, policy: Policy, changed: Collection[str], *, is_last_turn: bool
) -> Iterator[Grading]:
    """`changed` are the agent's files. Its code runs in a check, so nothing that a check writes may last."""
    if not case.spec.hidden_files:
        yield Grading(sample)
        return
    from goppi.suites.rigging import Rigging  # It loads parsers.

    workdir, hidden = str(sample.root), hidden_contents(case)
    sample = structs.replace(sample, replaced_files=hidden.keys())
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
        rigging = Rigging(case, hidden, workdir, changed)
        put_back = rigging.to_put_back(policy)
        undo.enter_context(_with_files(case, workdir, hidden, put_back))
        tests = {name: _mark_of(f"{workdir}/{name}") for name in hidden if language_of(name)}
        if scope := CURRENT_SCOPE.get():
            undo.enter_context(scope.inner())
        yield (grading := Grading(sample))
        for check in (each for each in grading.checks if each.failed and put_back):
            check.reason += f"\nThe agent's changes to these were undone for grading: {some(list(put_back), 10)}."
        grading.checks += rigging.skips_from_code(grading.checks)
        if rewritten := [name for name, mark in tests.items() if _mark_of(f"{workdir}/{name}") != mark]:
            reason = f"Something changed {some(rewritten, 10)} during grading, such as a process that the agent left."
            grading.checks.append(Verdict("hidden_files", "major_fail", reason))


def _mark_of(path: str) -> tuple[int, int, int] | None:
    with contextlib.suppress(OSError):
        status = os.lstat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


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
def _with_files(
    case: ReadyCase, workdir: str, hidden: Mapping[str, bytes], put_back: Mapping[str, bytes | None]
) -> Iterator[None]:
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
        for name, content in {**put_back, **hidden}.items():
            for folder in (Path(workdir, each) for each in reversed(Path(name).parents[:-1])):
                if folder.is_symlink() or not folder.is_dir():  # A link would have goppi write wherever it leads.
                    clear(folder).mkdir()
            path, source = clear(Path(workdir, name)), case.hidden_folder if name in hidden else case.template
            if content is not None:
                path.write_bytes(content)
                if source and (source / name).is_file():
                    shutil.copymode(source / name, path)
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
