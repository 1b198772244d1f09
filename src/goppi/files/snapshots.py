"""Takes a snapshot before a call and another after it."""

import contextlib
import glob
import hashlib
import itertools
import os
import threading
import time
from collections.abc import Collection, Iterable, Iterator

from goppi.core.patterns import is_glob, is_within
from goppi.files.large_files import LargeFiles
from goppi.files.ownership import attribute
from goppi.files.tree import ProjectTree
from goppi.files.vault import Vault
from goppi.files.versions import Alteration, KeptCall, SnapshotLimits

_MOST_PROJECTS = 6
_MOST_OPEN_CALLS = 24
_MOST_NAMED_FILES = 2000
_ON_DISK = ("file", "folder")

_projects: dict[tuple[object, ...], "ProjectSnapshots"] = {}
_opening = threading.Lock()


class ProjectSnapshots:
    def __init__(self, tree: ProjectTree) -> None:
        self.tree, self.vault, self.root = tree, tree.vault, tree.root
        self.in_use = threading.Lock()
        self.is_closed = False
        self.lock_name = hashlib.sha256(os.fsencode(self.root)).hexdigest()[:2]
        self.foreseen: list[Alteration] = []
        """Changes of the call that is about to begin which no look could find, as on a remote."""

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self.tree.close()

    def catch_up(
        self,
        named: Iterable[str] = (),
        *,
        exactly: Iterable[str] = (),
        ending: KeptCall | None = None,
        thoroughly: bool = False,
        is_late: bool = False,
    ) -> None:
        """Brings the view up to date, and puts each change down to a running call or else to the person."""
        running = self.vault.open_calls(self.root)
        patterns = {*named, *(os.fsdecode(path) for call in running for path in call.named)}
        files = {path for pattern in patterns for path in self._files_of(pattern)} | {*exactly}
        files.update(os.fsdecode(path) for call in running for path in call.files if b"/.git/" not in path)
        if not running and thoroughly:
            self.tree.forget_committed()
        if found := self.tree.look(files, thoroughly=thoroughly):
            attribute(self.tree, found, running, ending, is_late)
        for call in running[:-_MOST_OPEN_CALLS]:
            self.vault.close_call(call)

    def begin(self, call: KeptCall) -> None:
        call.root, call.started = os.fsencode(self.root), time.time()
        for earlier in self.vault.open_calls(self.root):
            if (earlier.run_id, earlier.id) == (call.run_id, call.id):
                self.vault.close_call(earlier)
        self.vault.open_call(call)
        self.vault.add_alterations(call, self.foreseen)
        self.foreseen = []

    def follow_background(self, call: KeptCall) -> None:
        """Opens a stand-in for what the call has left running."""
        name = f"{call.id}+"
        self.begin(KeptCall(id=name, run_id=call.run_id, turn=call.turn, summary=call.summary, is_background=True))

    def running(self, run_id: str, call_id: str | None = None) -> list[KeptCall]:
        return [
            call for call in self.vault.open_calls(self.root) if call.run_id == run_id and call_id in (None, call.id)
        ]

    def end(self, call: KeptCall, *, thoroughly: bool = False) -> list[Alteration]:
        self.catch_up(ending=call, thoroughly=thoroughly)
        alterations = self.vault.alterations(call)
        self.vault.close_call(call)
        if waiting := [each for each in alterations if each.awaits_result]:
            for each in waiting:
                each.certainty, each.awaits_result = "uncertain", False
            self.vault.replace_alterations(call, alterations)
        return alterations

    def _files_of(self, pattern: str) -> Iterator[str]:
        """What a path or glob stands for, where a look at the project may not find it."""
        survey = self.tree.survey
        if "/.git/" in f"{pattern}/" or any(is_within(pattern, folder) for folder in survey.left_out):
            return
        is_pattern = is_glob(pattern) and not os.path.lexists(pattern)
        is_walked = self.tree.is_walked and is_within(pattern, self.root)
        if not is_pattern and pattern != self.root and not (is_walked and os.path.isdir(pattern)):
            yield pattern
        if os.path.isfile(pattern):
            return
        start = pattern.partition("*")[0] if is_pattern else f"{pattern}/"
        yield from (path for path, each in self.tree.items.items() if path.startswith(start) and each.kind in _ON_DISK)
        if is_walked or is_within(self.root, start.rstrip("/") or "/"):
            return
        for match in itertools.islice(glob.iglob(pattern), _MOST_NAMED_FILES) if is_pattern else [pattern]:
            is_folder = os.path.isdir(match) and not os.path.islink(match)
            inside = list(survey.entries_under(match, _MOST_NAMED_FILES)) if is_folder else [match]
            if None not in inside:
                yield from (path for path in inside if path and not path.endswith("/.git"))


@contextlib.contextmanager
def project_snapshots(
    root: str, folder: str | None, limits: SnapshotLimits, left_out: Collection[str], home: str
) -> Iterator[ProjectSnapshots]:
    """Holds the project's lock. All that was done is stored at the end, or else nothing. `folder` is the store's."""
    key = (os.getpid(), root, folder, limits)
    while True:
        with _opening:
            project = _projects.pop(key, None)
            if project is None or project.is_closed:
                project = ProjectSnapshots(ProjectTree(root, Vault(folder, limits), left_out, os.path.realpath(home)))
            if folder:
                _projects[key] = project
            _close_oldest()
        with project.in_use:
            if project.is_closed or project.vault.is_gone():
                project.close()
                continue
            try:
                with project.vault.locked(project.lock_name):
                    project.vault.sweep_if_due()
                    with project.vault.writing():
                        project.tree.load()
                        had_large = bool(project.tree.large)
                        yield project
                        project.tree.save()
                    if had_large or project.tree.large:
                        with contextlib.suppress(OSError):  # What stays is found there too, or swept.
                            LargeFiles(project.tree).release()
            except BaseException:
                project.close()  # What it remembers may be ahead of the store.
                raise
            if not folder:
                project.close()
            return


def _close_oldest() -> None:
    for key in list(_projects)[:-_MOST_PROJECTS]:
        if (project := _projects[key]).in_use.acquire(blocking=False):
            del _projects[key]
            project.close() if key[0] == os.getpid() else None
            project.in_use.release()
