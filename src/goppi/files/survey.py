"""Walks a project, within limits, to find what in it is unsaved work."""

import contextlib
import os
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Literal

from goppi.core.patterns import is_within
from goppi.files import kinds
from goppi.files.listing import GitError, git
from goppi.files.repository import Repository
from goppi.system.files import repository_top

MOST_UNSAVED = 20_000
MOST_IN_FOLDER = 5_000
"""Of one folder that git knows nothing of, with all that is under it."""

_MOST_REPOSITORIES = 30
_MOST_NAMES = 200_000
_FEW = 200
_MOST_OF_A_TYPE = 1000
_MOST_SPARE = 500
_SPARE_BYTES = 1 << 20

Ground = Literal["work", "output", "ignored output", "cache"]
"""What kind of folder a file lies in."""

_SEARCHED_CACHES = (".cache", ".output", ".serverless")
NOT_WORK = (".git", ".hg", ".svn", ".jj", ".goppi")


def counts_as_work(path: str, ground: Ground) -> bool:
    """For a file that git does not track."""
    if ground == "work":
        name = path.rpartition("/")[2]
        return not (kinds.is_generated(name) or kinds.is_leftover(name)) or kinds.is_lock_file(name)
    return ground != "cache" and (kinds.is_precious(path) or (ground == "output" and kinds.is_document(path)))


class Survey:
    """Lives as long as its project's view, so that what git has is read only when that changes."""

    def __init__(self, root: str, left_out: Collection[str], home: str) -> None:
        self.root, self.left_out, self._home = root, left_out, home
        self.top = root
        """Where the walk begins. In a monorepo that is above the project, since its scripts reach the other folders."""
        self.repositories: dict[str, Repository] = {}
        """By the folder that each covers."""
        self.found: set[str] = set()
        self.folders: set[str] = set()
        """Those that hold work and no committed file, and committed ones that are gone."""
        self.uncovered: list[str] = []
        """Folders with more files than are looked at. `folder/*` is for the files in it alone."""
        self._searched: set[str] = set()
        """Folders in those that hold few files, such as the sources beside a data set."""
        self._spare: set[str] = set()
        self._grounds: dict[str, Ground] = {}
        self._earlier: dict[str, Repository] = {}
        self._watch: Callable[[str], object] = bool

    def repository_of(self, path: str) -> Repository | None:
        while path and path not in self.repositories:
            path = path.rpartition("/")[0]
        return self.repositories.get(path)

    def committed(self, path: str) -> str | None:
        repository = self.repository_of(path)
        return repository.committed.get(path) if repository else None

    def is_committed_folder(self, path: str) -> bool:
        repository = self.repository_of(path)
        return bool(repository and path in repository.folders and path != repository.folder)

    def ground_of(self, folder: str) -> Ground:
        """Names above the project mean nothing."""
        if is_within(self.root, folder) or not is_within(folder, self.top):
            return "work"
        if folder not in self._grounds:
            self._grounds[folder] = self._ground(folder)
        return self._grounds[folder]

    def _ground(self, folder: str) -> Ground:
        parent, _, name = folder.rpartition("/")
        above = self.ground_of(parent)
        if name in NOT_WORK or folder in self.left_out or (kinds.is_generated(name) and name not in _SEARCHED_CACHES):
            return "cache"
        base = self.root if is_within(folder, self.root) else self.top
        if base != self.root and folder.endswith("/agent-harness/runs"):
            return "cache"
        if above == "cache" or os.path.exists(f"{folder}/pyvenv.cfg"):
            return "cache"
        if above == "ignored output" or name in _SEARCHED_CACHES:
            return "ignored output"
        is_built = kinds.is_build_folder(name) and "." not in name[1:]
        if not is_built and name not in kinds.OUTPUT_IF_IGNORED:
            return above
        repository = self.repository_of(parent)
        if repository and repository.ignored([f"{folder}/"]):
            return "ignored output"
        is_source = (repository and folder in repository.folders) or not set(parent[len(base) :].split("/")).isdisjoint(
            kinds.SOURCE_FOLDERS
        )
        return "output" if is_built and not is_source else above

    def is_work(self, path: str) -> bool:
        return bool(self.committed(path)) or counts_as_work(path, self.ground_of(path.rpartition("/")[0]))

    def is_followed(self, path: str) -> bool:
        """Whether a new file is work that a walk would look for."""
        is_left_out = any(is_within(path, each) for each in self.uncovered)
        return self.is_work(path) and (not is_left_out or path.rpartition("/")[0] in self._searched)

    def take_spare(self, path: str) -> bool:
        """Among ignored output, a few small files that a person may have written are copied, but never asked about."""
        folder, _, name = path.rpartition("/")
        if path in self._spare or len(self._spare) >= _MOST_SPARE or self.ground_of(folder) != "ignored output":
            return path in self._spare
        is_scratch = folder.endswith(("/tmp", "/.tmp")) and not (kinds.is_generated(name) or kinds.is_leftover(name))
        with contextlib.suppress(OSError):
            if (is_scratch or kinds.is_document(path)) and os.lstat(path).st_size <= _SPARE_BYTES:
                self._spare.add(path)
        return path in self._spare

    def run(self, watch: Callable[[str], object] = bool) -> None:
        self._earlier, self.repositories, self._watch = self.repositories, {}, watch
        self.found, self.folders, self.uncovered, self._grounds = set(), set(), [], {}
        self._spare, self._searched, self.top = set(), set(), self._find_top()
        self._open_repository(self.top)
        reached: set[str] = set()
        for start in dict.fromkeys((self.root, self.top)):  # The project's own files get the room first.
            self._walk(start, reached)
        self.found |= self._spare
        for repository in self.repositories.values():
            self.folders |= repository.folders - reached
            self.found.update(path for path in repository.edited if is_within(path, repository.folder))

    def _find_top(self) -> str:
        """A repository that has nothing of the project, or that holds the home folder, is not the project's."""
        top = str(repository_top(Path(self.root)) or self.root)
        with contextlib.suppress(GitError):
            if top != self.root and not is_within(self._home, top) and git(self.root, "ls-tree", "HEAD"):
                return top
        return self.root

    def _walk(self, start: str, reached: set[str]) -> None:
        pending, unknown, large = deque([start]), deque[str](), deque[str]()
        while pending:
            files, folders = self._read(folder := pending.popleft(), _MOST_NAMES)
            self._take(folder, files)
            reached.add(folder)
            for each in (each for each in folders if each not in reached):
                repository = (
                    self._open_repository(each) if os.path.lexists(f"{each}/.git") else self.repository_of(each)
                )
                if repository and each in repository.folders:
                    pending.append(each)
                else:
                    unknown.append(each)
            # Last, and the small ones first, so that data leaves room for the files among the sources.
            while (unknown or large) and not pending:
                is_first_try = bool(unknown)
                nested = self._walk_unknown(
                    top := (unknown or large).popleft(), _FEW if is_first_try else MOST_IN_FOLDER
                )
                large.append(top) if nested is None else pending.extend(nested)

    def _open_repository(self, folder: str) -> Repository | None:
        if len(self.repositories) >= _MOST_REPOSITORIES or self.ground_of(folder) == "cache":
            return None
        for repository in (self._earlier.get(folder), False):
            repository = Repository.at(folder) if repository is False else repository
            if (
                not repository
                or (folder != self.top and repository.top != folder)
                or not os.path.isdir(repository.git_folder)
            ):
                continue
            repository.is_nested = folder != self.top
            for each in {repository.git_folder, repository.common_folder, f"{repository.common_folder}/reftable"}:
                self._watch(each)
            for part in ("refs/heads", "logs/refs"):
                for each, folders, _ in os.walk(f"{repository.common_folder}/{part}"):
                    self._watch(each)
                    folders[:] = folders if part == "refs/heads" else []
            try:
                repository.refresh()
            except GitError:
                continue
            if repository.top != folder and not repository.committed:
                return None  # Such as a home folder's repository of settings.
            self.repositories[folder] = repository
            return repository
        return None

    def _read(self, folder: str, most: int) -> tuple[list[str], list[str]]:
        """The files that git does not have, and the folders."""
        self._watch(folder)
        repository, ground = self.repository_of(folder), self.ground_of(folder)
        committed = repository.committed if repository else {}
        files, folders = [], []
        try:
            with os.scandir(folder) as entries:
                for number, entry in enumerate(entries):
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    elif entry.path not in committed and entry.name != ".git" and counts_as_work(entry.path, ground):
                        files.append(entry.path)
                    elif ground == "ignored output" and entry.path not in committed:
                        self.take_spare(entry.path)
                    if len(files) > most or number > _MOST_NAMES:
                        break
        except OSError:
            pass
        return files, sorted(folders)

    def _take(self, folder: str, files: list[str]) -> None:
        """Of too many files, those of the commonest types are left out: they are usually data."""
        if len(files) > min(MOST_IN_FOLDER, MOST_UNSAVED - len(self.found)):
            self.uncovered.append(f"{folder}/*")
            files = _unusual(files, _FEW)[:_FEW]
        self.found.update(files)

    def _walk_unknown(self, top: str, most: int) -> list[str] | None:
        """Takes all of the folder, or else what does not look like data. Returns the repositories in it.

        None where it holds more than a `most` that is less than the limit.
        """
        found: list[str] = []
        walked: list[str] = []
        nested: list[str] = []
        pending, room = deque([top]), min(most, max(MOST_UNSAVED - len(self.found), 0))
        while pending and len(found) + len(walked) <= room:
            if self.ground_of(folder := pending.popleft()) == "cache":
                continue
            if folder != top and os.path.lexists(f"{folder}/.git") and self._open_repository(folder):
                nested.append(folder)
                continue
            files, folders = self._read(folder, room)
            found += files
            walked.append(folder)
            pending += folders
        if len(found) > room or (pending and self.ground_of(top) == "work"):
            if most < MOST_IN_FOLDER:
                return None
            self.uncovered.append(top)
            found, walked = self._beside_data(top)[:room], [top]
        elif pending and most < MOST_IN_FOLDER:
            return None
        self.found.update(found)
        self.folders.update(folder for folder in walked if self.ground_of(folder) == "work")
        return nested

    def _beside_data(self, top: str) -> list[str]:
        """In a folder of too many files, those that lie among few and are not of its commonest types."""
        found: list[str] = []
        pending, left = deque([top]), 2 * MOST_IN_FOLDER
        while pending and left > 0:
            folder = pending.popleft()
            if self.ground_of(folder) == "cache" or os.path.lexists(f"{folder}/.git"):
                continue
            files, folders = self._read(folder, MOST_IN_FOLDER if folder == top else _FEW)
            left -= min(len(files), _FEW) + 1
            found += _unusual(files, _FEW // 2) if len(files) > _FEW else files
            if len(files) <= _FEW:
                self._searched.add(folder)
            pending += folders if len(folders) <= _FEW // 4 else []  # As many are the classes of a data set.
        return _unusual(found, _MOST_OF_A_TYPE)

    def entries_under(self, start: str, most: int) -> Iterator[str | None]:
        """Every file and `.git` in a folder, apart from untracked caches. None stands for more than `most`."""
        pending = deque([start])
        while pending:
            folder = pending.popleft()
            repository = self.repository_of(folder)
            if self.ground_of(folder) == "cache" and not (repository and folder in repository.folders):
                continue
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        most -= not (repository and entry.path in repository.committed)
                        if most < 0:
                            yield None
                            return
                        if entry.name not in NOT_WORK and entry.is_dir(follow_symlinks=False):
                            pending.append(entry.path)
                        else:
                            yield entry.path
            except OSError:
                yield None


def _unusual(files: list[str], most_of_a_type: int) -> list[str]:
    types = Counter(os.path.splitext(path)[1] for path in files)
    return [path for path in files if types[os.path.splitext(path)[1]] <= most_of_a_type]


def is_uncovered(path: str, uncovered: Collection[str]) -> bool:
    return f"{path.rpartition('/')[0]}/*" in uncovered or any(is_within(path, folder) for folder in uncovered)
