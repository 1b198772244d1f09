"""Notes how everything stands that a call depends on, so that a later look can tell what has changed."""

import glob
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from goppi.core.events import Event
from goppi.core.patterns import is_glob, is_within, relative_to
from goppi.core.policy import Policy
from goppi.core.records import Facts
from goppi.core.spec import fingerprint
from goppi.core.tickets import Stamps
from goppi.core.tiers import Effect
from goppi.engine.call_inputs import CallInputs, step_command, targets
from goppi.evaluators.git_commands import GitCommand, ask_git, git_commands, pushed_sources
from goppi.files.digests import Coverage, combined_hash, file_digest
from goppi.files.listing import NEVER_SOURCE, GitError, project_files

_MOST_FILES = 50_000
_MOST_READ_FILES = 2000
_MOST_READ_BYTES = 64 << 20
_TAKES_IGNORED = re.compile(r"-[a-z]*x[a-z]*", re.IGNORECASE)


class Stamper:
    def __init__(self, policy: Policy, root: str) -> None:
        self._root, self._entries_left = root, _MOST_FILES
        self._own = [str(folder) for folder in (policy.runs, policy.state) if folder]
        self._coverage = Coverage(root, policy, None, policy.trace_copies)

    def of_paths(self, paths: Sequence[str]) -> Stamps:
        return {self._name(path): self._of_path(path) for path in dict.fromkeys(paths)}

    def of_call(self, event: Event, facts: Facts, inputs: CallInputs) -> Stamps:
        stamps = self.of_paths(inputs.sources())
        for effect in targets(facts):
            assert effect.path
            # Build output that goes along with a dangerous command is not what the person was asked about.
            is_aside = facts.tier == "irreversible" != effect.tier and (
                os.path.isdir(effect.path) or is_glob(effect.path)
            )
            if not is_aside:
                stamps[self._name(effect.path)] = self._of_path(effect.path, _spares_ignored(effect, facts))
        for _, command in git_commands(event, facts, self._root):
            stamps |= {f"{name} of {self._name(command.cwd)}": commit for name, commit in _revisions(command)}
        if command_text := step_command(event):
            stamps["the step's command"] = fingerprint(command_text)
        if event.event == "pre_step":
            stamps["the step's input"] = fingerprint(event.step_attempt and event.step_attempt.inputs_hash)
        return stamps

    def _name(self, path: str) -> str:
        name = "the project" if path == self._root else relative_to(path, self._root)
        return os.fsencode(name).decode(errors="backslashreplace")

    def _of_path(self, path: str, spares_ignored: bool = False) -> str:
        is_pattern = is_glob(path) and not os.path.lexists(path)
        if is_pattern and "**" in path:  # `glob` would search a whole disk for it, however long that takes.
            top, wanted = os.path.dirname(path.partition("*")[0]), path.replace("**/", "*")
            wanted = os.path.realpath(top) + wanted.removeprefix(top) if top != "/" else wanted
            found = self._files(top, spares_ignored)
            files = (file for file in found if fnmatchcase(file, wanted) or fnmatchcase(file, f"{wanted}/*"))
        else:
            starts = sorted(itertools.islice(glob.iglob(path), _MOST_FILES)) if is_pattern else [path]
            files = (file for start in starts for file in self._files(start, spares_ignored))
        return combined_hash(dict(_digests(itertools.islice(files, _MOST_FILES))))

    def _files(self, start: str, spares_ignored: bool) -> Iterator[str]:
        if not os.path.isdir(start):
            yield start
            return
        start = os.path.realpath(start)
        paths = (f"{start}/{name}" for name in sorted(project_files(start))) if spares_ignored else self._walk(start)
        # Holding the call has itself added to goppi's records.
        counts = self._coverage.includes if is_within(self._root, start) else bool
        for path in paths:
            if not any(is_within(path, own) for own in self._own) and counts(relative_to(path, self._root)):
                yield path

    def _walk(self, start: str) -> Iterator[str]:
        """The limit is a count and not a time, so that two looks stop at the same place."""
        for folder, folders, files in os.walk(start):
            if self._entries_left <= 0:
                return
            self._entries_left -= len(folders) + len(files)
            kept = (name for name in folders if os.path.join(folder, name) not in self._own)
            folders[:] = sorted(set(kept) - NEVER_SOURCE)
            yield from (os.path.join(folder, name) for name in sorted(set(files) - NEVER_SOURCE))


def _digests(paths: Iterable[str]) -> Iterator[tuple[str, str]]:
    """By content while that is quick, so that saving a file unchanged is no change. After that, by size and time."""
    room = _MOST_READ_BYTES
    for number, path in enumerate(paths):
        try:
            status = os.stat(path)
            if not os.path.isfile(path):
                continue
            if number < _MOST_READ_FILES and status.st_size <= room and os.access(path, os.R_OK):
                room -= status.st_size
                yield os.path.realpath(path), (file_digest(path) or "").rpartition(" ")[2]
            else:
                yield path, f"{status.st_size} {status.st_mtime_ns}"
        except OSError:
            continue


def _spares_ignored(effect: Effect, facts: Facts) -> bool:
    words = facts.commands[effect.command] if effect.command is not None else [""]
    return words[0] == "git" and not any(map(_TAKES_IGNORED.fullmatch, words))


def _revisions(command: GitCommand) -> Iterator[tuple[str, str]]:
    """The commits that a command would send or drop, since `main` or `stash@{0}` may have come to mean others."""
    names: list[str] = []
    if command.name == "push":
        try:
            names = pushed_sources(command, command.cwd)
        except GitError:  # No repository yet.
            return
        if "HEAD" in names:
            yield "the branch", ask_git(command.cwd, "symbolic-ref", "HEAD")
    elif command.name == "stash" and command.operands[:1] in (["drop"], ["clear"]):
        names = ["stash"]
    elif command.name in ("branch", "tag") and command.has("-d", "-D", "--delete", "-f", "--force", "-M"):
        names = command.operands
    elif command.name == "reset":
        names = ["HEAD"]
    for name in names[:100]:
        yield name, ask_git(command.cwd, "rev-parse", "--verify", "--end-of-options", name)
