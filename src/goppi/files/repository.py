"""What git has of a folder. It adds nothing to the repository, and runs no program that the repository configures."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from goppi.core.patterns import is_within
from goppi.files.digests import blob_id
from goppi.files.listing import GitError, git, split_names
from goppi.files.vault import Vault
from goppi.files.versions import Version, git_item

_MOST_STAGED = 2000
_SIGNS_OF_A_MERGE = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge")
_NO_FETCHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"}


class Repository:
    def __init__(self, folder: str, top: str, git_folder: str, common_folder: str) -> None:
        self.folder, self.top, self.git_folder, self.common_folder = folder, top, git_folder, common_folder
        """`folder` is the part that is looked at. In a monorepo it lies below `top`."""
        self.is_nested = False
        self.head = ""
        self.committed: dict[str, str] = {}
        """By path, the mode and blob in the last commit, as `ls-tree` prints them."""
        self.folders: set[str] = set()
        """Those that hold committed files."""
        self.edited: set[str] = set()
        """Tracked files that may differ from the last commit, also those beyond `folder`."""
        self.items: dict[str, Version] = {}
        self._unwatched: tuple[object, list[str]] = (None, [])

    @classmethod
    def at(cls, folder: str) -> "Repository | None":
        try:
            lines = git(folder, "rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir")
            top, own, common = os.fsdecode(lines).removesuffix("\n").split("\n")
        except (GitError, ValueError):
            return None
        return cls(folder, top, own, os.path.normpath(os.path.join(folder, common))) if is_within(folder, top) else None

    def git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return git(self.top, *arguments, stdin=stdin, env=_NO_FETCHING)

    def ask(self, *arguments: str) -> str:
        """Empty where git has no answer."""
        with contextlib.suppress(GitError):
            return os.fsdecode(self.git(*arguments)).strip()
        return ""

    def item_path(self, name: str) -> str:
        return f"{self.top}/.git/{name}"

    def refresh(self) -> None:
        """Raises `GitError`."""
        self.items, self.edited = {}, set()
        with ThreadPoolExecutor(2) as pool:
            status, hidden = pool.submit(self._read_status), pool.submit(self._hidden_from_status)
            refs = self.ask("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/stash")
            self._read_commit(self.head or self.ask("rev-parse", "-q", "--verify", "HEAD"))
            about = status.result()
            self.edited.update(hidden.result())
        head = about.get("branch.oid", "").removeprefix("(initial)")
        self._read_commit(head)
        self.items[self.item_path("HEAD")] = git_item("head", head, _text(about.get("branch.head", "")))
        if self.git_folder != self.common_folder and self.is_nested:
            return  # A worktree's branches are listed with its repository's.
        for line in refs.split("\n"):
            commit, _, name = line.partition(" ")
            if name == "refs/stash":
                self._read_stashes()
            elif name:
                self.items[self.item_path(name)] = git_item("branch", commit)

    def _read_commit(self, head: str) -> None:
        if head != self.head:
            self.committed = committed_files(self.top, head, self.top, self.folder) if head else {}
            self.head, self.folders = head, _folders_of(self.committed, self.folder)

    def _read_status(self) -> dict[str, str]:
        # A filter is a program of the repository's choice, which git would run to compare a file.
        filters = {
            name.rpartition(".")[0]
            for name in self.ask("config", "--name-only", "--get-regexp", r"^filter\.").split("\n")
        }
        off = [
            word
            for name in filters
            if name
            for key in ("clean=", "process=", "required=false")
            for word in ("-c", f"{name}.{key}")
        ]
        options = (
            "--porcelain=2",
            "-z",
            "-uno",
            "--branch",
            "--no-ahead-behind",
            "--no-renames",
            "--ignore-submodules",
        )
        about = {}
        for line in split_names(self.git(*off, "status", *options)):
            if line[0] == "#":
                key, _, about[key] = line[2:].partition(" ")
                continue
            *fields, name = line.split(" ", 8 if line[0] == "1" else 10)
            self.edited.add(path := f"{self.top}/{name}")
            # What is staged is lost on its own only if the file has changed again since.
            if line[0] == "1" and "." not in fields[1] and fields[1][0] != "D" and len(self.items) < _MOST_STAGED:
                if is_within(path, self.folder):
                    self.items[self.item_path(f"index/{name}")] = git_item("staged", fields[7], mode=int(fields[4], 8))
        return about

    def _hidden_from_status(self) -> list[str]:
        """Files marked assume-unchanged or skip-worktree, which is how people keep local edits to tracked ones."""
        try:
            status = os.stat(f"{self.git_folder}/index")
        except FileNotFoundError:
            return []
        if (stamp := (status.st_ino, status.st_ctime_ns)) != self._unwatched[0]:
            entries = split_names(self.git("ls-files", "-vz"))
            self._unwatched = (stamp, [f"{self.top}/{entry[2:]}" for entry in entries if entry[0] not in "HM"])
        return list(filter(os.path.lexists, self._unwatched[1]))

    def _read_stashes(self) -> None:
        for line in self.ask("log", "--no-show-signature", "--format=%H %gs", "-g", "refs/stash", "--").split("\n"):
            commit, _, message = line.partition(" ")
            self.items[self.item_path(f"stash/{commit}")] = git_item("stash", commit, _text(message))

    def merged_files(self) -> dict[str, str]:
        """Like `committed`, the files as git wrote them for a merge or rebase that is not finished."""
        if any(os.path.exists(f"{self.git_folder}/{name}") for name in _SIGNS_OF_A_MERGE):
            with contextlib.suppress(GitError):
                return committed_files(self.top, "AUTO_MERGE", self.top, self.folder)
        return {}

    def ignored(self, paths: Iterable[str]) -> set[str]:
        if not (given := b"".join(os.fsencode(path) + b"\0" for path in paths)):
            return set()
        with contextlib.suppress(GitError):  # It also fails if none is.
            return set(split_names(self.git("check-ignore", "-z", "--stdin", "--no-index", stdin=given)))
        return set()

    def keep_commits(
        self, vault: Vault, root: str, tips: Iterable[str], others: Iterable[str] = ("--remotes",)
    ) -> bool:
        """Copies the commits that `others` lack, apart from those that the store has already."""
        known = vault.packed_tips(self.top)
        if not (new := sorted(set(tips) - known - {""})):
            return True
        revisions = "".join(f"{line}\n" for line in (*new, *(f"^{tip}" for tip in known))).encode()
        query = ("rev-list", "--objects", "--ignore-missing", "--stdin", "--not", *others)
        try:
            if not (objects := self.git(*query, stdin=revisions)):
                return True
            if not vault.has_room(
                int(self.git(*query[:2], "--disk-usage", *query[2:], stdin=revisions)), is_needed=False
            ):
                return False
            pack = self.git("pack-objects", "--stdout", "-q", "--window=0", stdin=objects)
        except GitError:
            return False
        if is_kept := vault.keep(blob := blob_id(pack), pack):
            vault.add_pack(root, self.top, blob, new)
        return is_kept


def committed_files(git_cwd: str, commit: str, top: str, folder: str) -> dict[str, str]:
    part = [f":(literal){folder[len(top) + 1 :]}"] if folder != top else []
    entries = split_names(git(git_cwd, "ls-tree", "-rz", "--full-tree", commit, "--", *part, env=_NO_FETCHING))
    return {f"{top}/{name}": about for about, _, name in (each.partition("\t") for each in entries) if about[1] != "6"}


def committed_version(about: str | None) -> Version:
    if about is None:
        return Version()
    mode, _, blob = about.split(" ")
    return Version(int(mode, 8) | (0o777 if stat.S_ISLNK(int(mode, 8)) else 0), blob, committed=blob)


def _folders_of(paths: Iterable[str], top: str) -> set[str]:
    folders = {top}
    for folder in {path.rpartition("/")[0] for path in paths}:
        while folder not in folders and folder:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    return folders


def _text(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


@contextlib.contextmanager
def rebuilt(vault: Vault, top: str) -> Iterator[str]:
    """A temporary repository with the commits that the store has of one that is gone."""
    import tempfile

    with tempfile.TemporaryDirectory(dir=vault.folder, prefix="repository-") as folder:
        git(folder, "init", "-q", "--bare", "--template=")
        unpack(vault, top, folder)
        yield folder


def unpack(vault: Vault, top: str, into: str) -> None:
    for pack in vault.packs(top):
        git(into, "unpack-objects", "-q", stdin=pack)
