"""How a project stood at the last look: its last commits, and a version of all that differs from them."""

import os
import stat
from collections.abc import Collection

from msgspec import structs

from goppi.core.patterns import is_within
from goppi.files import kinds
from goppi.files.digests import LARGE_BYTES, blob_id, is_settled, signature
from goppi.files.listing import GitError
from goppi.files.repository import Repository, committed_files, committed_version, rebuilt
from goppi.files.shelf import samples_of
from goppi.files.survey import MOST_UNSAVED, Survey
from goppi.files.vault import Vault
from goppi.files.versions import Alteration, Version
from goppi.files.watching import FolderWatcher

_MOST_BYTES_IN_A_LOOK = 256 << 20
"""Of large files, and as much again of the others, which the shelf does not take."""
_MOST_FOLLOWED = 1000
_GIT_NOISE = ("COMMIT_EDITMSG", "FETCH_HEAD", "ORIG_HEAD", "gc.pid", "gc.log")


class ProjectTree:
    """Use it under the project's lock: `load`, then `look`, then `save`."""

    def __init__(self, root: str, vault: Vault, left_out: Collection[str], home: str) -> None:
        """In a project that is not walked, such as the home folder, only named paths are looked at."""
        self.root, self.vault, self.is_walked = root, vault, not is_within(home, root)
        self.survey = Survey(root, left_out, home)
        self.items: dict[str, Version] = {}
        self.large: set[str] = set()
        """The items that only the shelf can keep."""
        self._edition: bytes | None = None
        self._unsaved: dict[str, Version | None] = {}
        self._watcher: FolderWatcher | None = None
        self._surveys = 0
        self._is_current = False
        self._room = {True: 0, False: 0}
        """By whether a file is large."""
        self._put_off: set[str] = set()
        self.was_uncovered: list[str] = []
        """Where the look before the last may have missed files."""
        self.newly_committed: set[str] = set()
        """The person's unsaved files that the last look found in a commit."""

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()
        self.vault.close()

    @property
    def is_new(self) -> bool:
        return not self._edition

    def load(self) -> None:
        if (edition := self.vault.edition(self.root)) != self._edition:
            self.items, self._edition, self._is_current = self.vault.items(self.root), edition, False
            self.large = {path for path, each in self.items.items() if each.samples}

    def save(self) -> None:
        if self._unsaved or self.is_new or self.survey.uncovered != self.vault.uncovered(self.root):
            self._edition = self.vault.save_items(self.root, self._unsaved, self.survey.uncovered)
            self._unsaved = {}

    def put(self, path: str, version: Version) -> None:
        self.large.add(path) if version.samples else self.large.discard(path)
        if version.exists or self._saved_version(path).exists:
            self.items[path] = self._unsaved[path] = version
        elif self.items.pop(path, None):
            self._unsaved[path] = None

    def version(self, path: str) -> Version:
        return self.items.get(path) or self._saved_version(path)

    def _saved_version(self, path: str) -> Version:
        if self.survey.is_committed_folder(path):
            return Version(stat.S_IFDIR | 0o755, kind="folder")
        return committed_version(self.survey.committed(path))

    def look(self, named: Collection[str] = (), *, thoroughly: bool = False) -> list[Alteration]:
        """What has changed since the last look. `named` paths are looked at wherever they lie."""
        self._room, self.newly_committed = dict.fromkeys(self._room, _MOST_BYTES_IN_A_LOOK), set()
        put_off, self._put_off = self._put_off, set()
        self.was_uncovered = self.vault.uncovered(self.root)
        paths = self._watched_changes() if self.is_walked else set()
        if paths is None or (thoroughly and self.is_walked):
            return self._look_at_everything(named)
        paths |= put_off
        return self._compare({path: self.version(path) for path in (*paths, *named)}, named) if paths or named else []

    def pin(self, path: str) -> Version:
        """Copies a file that a call names, even if it is committed or lies where nothing is looked for."""
        before = self.version(path)
        now = self._examine(path, before, is_needed=True, is_clean=bool(before.committed and not before.stamp))
        if now is not before:
            self.put(path, now)
        return now

    def forget_committed(self) -> None:
        for path, version in list(self.items.items()):
            is_usual = version.committed == version.blob != "" and version.mode & 0o044 == 0o044
            if is_usual or not (version.exists or self._saved_version(path).exists):
                del self.items[path]
                self._unsaved[path] = None

    def _watched_changes(self) -> set[str] | None:
        changes = self._watcher.changes() if self._watcher else None
        if changes is None or not self._is_current:
            return None
        files, folders = changes
        if not (files or folders):
            return set() if len(self.items) <= 2 * MOST_UNSAVED else None
        survey = self.survey
        of_git = {folder for each in survey.repositories.values() for folder in (each.git_folder, each.common_folder)}
        paths = set()
        for path in files | folders:
            name = path.rpartition("/")[2]
            if any(is_within(path, folder) for folder in of_git):
                if not name.endswith(".lock") and name not in _GIT_NOISE:
                    return None
            elif name in (".git", ".gitignore") or (path in folders and survey.ground_of(path) != "cache"):
                return None
            elif path in folders:
                if any(path in each.folders for each in survey.repositories.values()):
                    return None
            elif path in self.items or survey.committed(path) or survey.take_spare(path) or survey.is_followed(path):
                paths.add(path)
        return paths if len(paths) <= _MOST_FOLLOWED and len(self.items) <= 2 * MOST_UNSAVED else None

    def _look_at_everything(self, named: Collection[str]) -> list[Alteration]:
        survey = self.survey
        if self._surveys == 1:  # A process that looks twice is likely to stay.
            self._watcher = FolderWatcher.start(self.root)
        self._surveys += 1
        known = {each.top: (each.head, each.committed) for each in survey.repositories.values()}
        survey.run(self._watcher.watch if self._watcher else bool)
        self._is_current = self._watcher is not None
        now = {each.top: each for each in survey.repositories.values()}
        heads = {path.removesuffix("/.git/HEAD"): each.blob for path, each in self.items.items() if each.kind == "head"}
        earlier: dict[str, str | None] = {}
        for top in () if self.is_new else heads.keys() | now.keys():
            old, repository = heads.get(top, ""), now.get(top)
            if not repository or repository.head != old:
                had = known[top][1] if top in known and known[top][0] == old else self._committed_in(top, old)
                has = repository.committed if repository else {}
                differing = {path for path, _ in had.items() ^ has.items()}
                earlier |= {path: had.get(path) for path in differing if path not in earlier or path in had}
        on_disk = (
            path for path, each in self.items.items() if each.kind in ("file", "folder") and is_within(path, survey.top)
        )
        paths = {*survey.found, *survey.folders, *on_disk, *earlier, *named}
        before = {
            path: self.items.get(path) or (committed_version(earlier[path]) if path in earlier else self.version(path))
            for path in paths
        }
        return self._compare(before, named, is_surveyed=True) + self._compare_git(now.values())

    def _committed_in(self, top: str, commit: str) -> dict[str, str]:
        folder = self.survey.top if is_within(self.root, top) else top
        try:
            return committed_files(top, commit, top, folder) if commit else {}
        except GitError:
            try:
                with rebuilt(self.vault, top) as copy:
                    return committed_files(copy, commit, top, folder)
            except GitError:  # Only a remote has it now.
                return {}

    def _compare(
        self, earlier: dict[str, Version], named: Collection[str], is_surveyed: bool = False
    ) -> list[Alteration]:
        found = []
        for path, before in earlier.items():
            repository = self.survey.repository_of(path) if is_surveyed else None
            is_clean = bool(repository and path in repository.committed and path not in repository.edited)
            if is_clean and repository and path not in self.items and path not in named:
                now = committed_version(repository.committed[path])
            else:
                now = self._examine(path, before, is_needed=path in named, is_clean=is_clean)
                if now is not before or path not in self.items:
                    self.put(path, now)
            if now.committed and before.is_unsaved and before.owner is None:
                self.newly_committed.add(path)
            if now is not before and not now.is_same(before):
                found.append(Alteration(path, before, now))
        return found

    def _compare_git(self, repositories: Collection[Repository]) -> list[Alteration]:
        now = {path: version for each in repositories for path, version in each.items.items()}
        before = {path: each for path, each in self.items.items() if each.kind not in ("file", "folder")}
        changed = [
            Alteration(path, before.get(path) or Version(), now.get(path) or Version())
            for path in before.keys() | now.keys()
            if not (before.get(path) or Version()).is_same(now.get(path) or Version())
        ]
        for repository in repositories:
            ours = [each for each in changed if each.path in repository.items]
            commits = [each for each in repository.items.values() if each.kind != "staged"]
            is_due = any(each.kind != "staged" for each in ours) or self._surveys == 1
            is_kept = is_due and repository.keep_commits(self.vault, self.root, (each.blob for each in commits))
            for each in ours:
                each.after.is_kept = self._keep_staged(repository, each.after) if each.kind == "staged" else is_kept
        for each in changed:
            self.put(each.path, each.after)
        return changed

    def _keep_staged(self, repository: Repository, version: Version) -> bool:
        version.size = int(repository.ask("cat-file", "-s", version.blob) or -1)
        if version.size < 0 or not self.vault.has_room(version.size, is_needed=True):
            return False
        return self.vault.keep(version.blob, repository.git("cat-file", "blob", version.blob))

    def _examine(self, path: str, before: Version, *, is_needed: bool, is_clean: bool) -> Version:
        """Returns `before` itself if that is still right. `is_clean` is git's word that the file is as committed."""
        try:
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return Version() if before.exists else before
        except (OSError, ValueError):
            return before
        if stat.S_ISDIR(status.st_mode):
            return before if before.kind == "folder" else Version(status.st_mode, kind="folder")
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            return Version() if before.exists else before
        committed = committed_version(self.survey.committed(path)).blob
        stamp, is_large = signature(status, exact=True), status.st_size >= LARGE_BYTES
        is_unchanged = stamp == before.stamp and before.is_settled
        is_saved = is_unchanged and bool(committed) and (is_clean or committed in (before.blob, before.committed))
        if is_unchanged and (before.is_kept or (is_saved and before.blob == committed)):
            saved_as = committed if is_saved else ""
            return before if before.committed == saved_as else structs.replace(before, committed=saved_as)
        now = Version(status.st_mode, size=status.st_size, stamp=stamp, is_settled=is_settled(status, exact=True))
        may_read = is_needed or status.st_size <= self._room[is_large] or status.st_size < 1 << 16
        if not may_read and status.st_size <= min(self.vault.limits.file_bytes, _MOST_BYTES_IN_A_LOOK):
            self._put_off.add(path)
        has_room = may_read and self.vault.has_room(status.st_size, is_needed=is_needed)
        is_compared = bool(committed) and may_read and status.st_size <= self.vault.limits.file_bytes
        if (has_room or is_compared) and (content := _read(path, status)) is not None:
            self._room[is_large] -= len(content)
            now.blob = blob_id(content)
            now.is_kept = now.blob != committed and self.vault.keep(now.blob, content, is_needed=is_needed)
        if is_clean or (committed and committed in (now.blob, before.committed if before.blob == now.blob else "")):
            now.committed = committed
        if is_large and now.is_unsaved and not now.is_kept:
            now.samples = before.samples if is_unchanged and before.samples else samples_of(path, now.size)
        if now.is_same(before) or (now.blob and now.blob == before.blob):
            now.owner, now.turn, now.was_moved = before.owner, before.turn, before.was_moved
        return before if now == before else now

    def content(self, path: str, version: Version) -> bytes | None:
        """Of a version that is current."""
        if (content := self.vault.content(version.blob)) is not None or not os.path.lexists(path):
            return content
        return _read(path, os.lstat(path))

    def is_worth_telling(self, path: str, version: Version) -> bool:
        """Whether this is work that a person would miss."""
        if not version.is_unsaved or kinds.is_lock_file(path):
            return False
        return version.kind == "staged" or version.was_moved or self.survey.is_work(path)


def _read(path: str, status: os.stat_result) -> bytes | None:
    try:
        if stat.S_ISLNK(status.st_mode):
            return os.readlink(os.fsencode(path))
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return file.read(status.st_size + (1 << 20))
    except OSError:
        return None
