"""Brings a work directory to the state in which its case begins: files, a repository, and `setup`."""

import contextlib
import mmap
import os
import shutil
import threading
from collections.abc import Callable
from pathlib import Path

from msgspec import structs

from goppi.core.errors import GoppiError
from goppi.core.fixtures import PublishedCase
from goppi.core.names import TRIAL_HOME_SUFFIX
from goppi.core.policy import Policy
from goppi.core.sandboxing import SandboxTerms
from goppi.core.spec import fingerprint
from goppi.evaluators.command_run import run_shell
from goppi.files.listing import GitError
from goppi.suites import git_workdirs, skill_history, workdirs
from goppi.suites.cases import ReadyCase
from goppi.suites.hidden_files import hidden_contents
from goppi.suites.skill_copies import SkillCopies
from goppi.system.sandbox import trial_sandbox
from goppi.system.turns import on_a_core

SETUP_SECONDS = 1800


class NotPrepared(GoppiError):
    """No fault of the agent's."""

    def __init__(self, reason: str, code: str) -> None:
        super().__init__(reason)
        self.code = code


class Preparer:
    """Does the slow parts once, and keeps the results until it is closed. Safe to share among threads."""

    def __init__(
        self, policy: Policy, suite_id: str, skills_of: Callable[[ReadyCase], SkillCopies | None] = lambda case: None
    ) -> None:
        self._skills_of = skills_of
        self._policy, self._label = policy, _label_of(suite_id)
        self._locks: dict[str, threading.Lock] = {}
        self._kept: dict[str, str | None] = {}
        """Folders to copy. None for a `setup` that each trial has to run itself."""
        self._skill_blobs: dict[str, skill_history.Blobs] = {}

    def prepare(self, case: ReadyCase, workdir: str, terms: SandboxTerms) -> None:
        if isinstance(case.spec, PublishedCase) and (missing := case.spec.missing_inputs):
            raise NotPrepared(f"Its input is not in the skill's folder: {', '.join(missing)}.", "setup")
        try:
            if not case.spec.setup:
                return self._fill(case, workdir)
            key = fingerprint([self._files_key(case), case.spec.setup, terms, case.attachments])
            with self._locks.setdefault(key, threading.Lock()):
                if key not in self._kept:
                    is_copyable = self._set_up(case, workdir, terms) and not _mentions_itself(workdir)
                    self._kept[key] = _copy_with_home(workdir, self._new_folder()) if is_copyable else None
                    return None
            _copy_with_home(kept, workdir) if (kept := self._kept[key]) else self._set_up(case, workdir, terms)
        except (OSError, GitError) as error:
            raise NotPrepared(f"Its work directory could not be filled: {error}", "machine") from error

    def as_graded(self, case: ReadyCase) -> ReadyCase:
        """With a `template` in which a check can find what a file held at the start."""
        return structs.replace(case, template=Path(self._repository(case))) if case.tree else case

    def close(self) -> None:
        kept, self._kept = self._kept, {}
        for folder in filter(None, kept.values()):
            workdirs.remove(folder)

    def _fill(self, case: ReadyCase, workdir: str) -> None:
        if case.tree:
            workdirs.copy(self._repository(case), workdir)
            _attach(case, workdir)
            return
        workdirs.fill(workdir, case.template, {})
        if case.template:
            self._remove_own_hooks(workdir)
            self._blank_skills_in_history(case, workdir)
        workdirs.fill(workdir, None, case.spec.files)
        self._put_skills(case, workdir)
        for name, file in case.inputs.items():
            Path(workdir, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file.at.file, Path(workdir, name))
            os.chmod(Path(workdir, name), os.stat(file.at.file).st_mode & 0o777 | 0o600)
        _attach(case, workdir)

    def _remove_own_hooks(self, folder: str) -> None:
        from goppi.hosts.copies import remove_installed_hooks  # Slow to import, and most suites copy no project.

        remove_installed_hooks(self._policy, Path(folder))

    def _blank_skills_in_history(self, case: ReadyCase, workdir: str) -> None:
        if (skills := self._skills_of(case)) and skills.absent:
            key = fingerprint([case.template, sorted(skills.absent)])
            if key not in self._skill_blobs:
                self._skill_blobs[key] = skill_history.skill_blobs(workdir, skills.absent)
            skill_history.blank(workdir, self._skill_blobs[key])

    def _put_skills(self, case: ReadyCase, workdir: str) -> None:
        if skills := self._skills_of(case):
            skills.put_into(workdir)

    def _repository(self, case: ReadyCase) -> str:
        assert case.tree
        key = self._files_key(case)
        with self._locks.setdefault(key, threading.Lock()):
            if made := self._kept.get(key):
                return made
            folder = self._new_folder()
            try:
                git_workdirs.check_out(case.tree, folder)
                self._remove_own_hooks(folder)
                workdirs.fill(folder, None, dict.fromkeys(_committed_answers(case, folder)) | case.spec.files)
                self._put_skills(case, folder)
                git_workdirs.commit_all(folder)  # After `files`, or `git diff` would show what they changed.
            except BaseException:
                workdirs.remove(folder)
                raise
            self._kept[key] = folder
            return folder

    @on_a_core()
    def _set_up(self, case: ReadyCase, workdir: str, terms: SandboxTerms) -> bool:
        """Returns whether all that it has done seems to lie in the trial's own folders."""
        self._fill(case, workdir)
        command, before = case.spec.setup or "", (workdirs.listing(workdir), os.listdir(workdir))
        online = structs.replace(terms, network=True)
        sandbox = trial_sandbox(online, self._policy, workdir, os.environ) if terms.enabled else None
        done = run_shell(command, workdir, sandbox.environ if sandbox else os.environ, SETUP_SECONDS, sandbox)
        if done.exit_code != 0:
            hint = sandbox.hint(done.stdout, command) if sandbox else ""
            raise NotPrepared(f"Its setup {done.failure()} {hint}".strip(), "setup")
        return not (terms.write or terms.env) and before != (workdirs.listing(workdir), os.listdir(workdir))

    def _new_folder(self) -> str:
        return workdirs.create(workdirs.scratch_folder(), label=self._label)

    def _files_key(self, case: ReadyCase) -> str:
        spec, skills = case.spec, self._skills_of(case)
        given = [case.tree and case.tree.version, case.template, spec.files, spec.hidden_files]
        return fingerprint([*given, skills and skills.key])


def _attach(case: ReadyCase, workdir: str) -> None:
    for each in case.attachments:
        workdirs.fill(workdir, None, {each.name: ""})  # Refuses a link that leads out of the work directory.
        shutil.copyfile(each.source, Path(workdir, each.name))


def remove_kept_folders(suite_id: str) -> None:
    """Those of processes that were killed before they could close their `Preparer`."""
    for folder in workdirs.labelled(workdirs.scratch_folder(), _label_of(suite_id)):
        workdirs.remove(folder)


def _label_of(suite_id: str) -> str:
    return f"kept-{fingerprint(suite_id)[:12]}-"


def _committed_answers(case: ReadyCase, folder: str) -> list[str]:
    """The hidden files that the ref already has, word for word."""
    found = []
    for name, content in hidden_contents(case).items():
        with contextlib.suppress(OSError):
            found += [name] * bool(content.strip() and Path(folder, name).read_bytes().strip() == content.strip())
    return found


def _copy_with_home(source: str, target: str) -> str:
    workdirs.copy(source, target)
    if os.path.isdir(source + TRIAL_HOME_SUFFIX):
        workdirs.copy(source + TRIAL_HOME_SUFFIX, target + TRIAL_HOME_SUFFIX)
    return target


def _mentions_itself(workdir: str) -> bool:
    """As a virtual environment does, so that a copy would go on using the original. A package manager's log may."""
    name, home = os.path.basename(workdir).encode(), workdir + TRIAL_HOME_SUFFIX
    for folder, folders, files in (*os.walk(workdir), *os.walk(home)):
        for path in (os.path.join(folder, each) for each in (*folders, *files)):
            if os.path.islink(path):
                if name in os.fsencode(os.readlink(path)):
                    return True
            elif not os.path.isdir(path) and not path.endswith(".log") and _may_hold(path, name):
                return True
    return False


def _may_hold(path: str, text: bytes) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return True
    if not os.path.getsize(path):
        return False
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(text) >= 0
