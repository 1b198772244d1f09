"""What a session has done to some of a project's files, apart from what a person or git did to them.

It does not depend on snapshots, which may be off, and copies only what git does not hold.
"""

import contextlib
import os
import stat
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec
from msgspec import Struct

from goppi.core.errors import GoppiError
from goppi.core.policy import Policy
from goppi.core.spec import fingerprint
from goppi.core.storage import Store
from goppi.files.brought import brought_by_git
from goppi.files.digests import Coverage, blob_id, is_settled, signature
from goppi.files.listing import GitError, git, project_files, split_names
from goppi.files.repository import Repository
from goppi.system.files import replace_file

_MOST_FILE_BYTES = 8 << 20
_MOST_UNSAVED_FILES = 500
_NO_FETCHING = {"GIT_NO_LAZY_FETCH": "1"}


class TurnStart(Struct):
    """The whole project, before the turn's first call that could write."""

    head: str
    unsaved: dict[str, str] | None
    """The blob of each file that differed from that commit, empty if it was absent. None if there were too many."""


class FileHistories(Struct):
    v: int = 1
    seen: dict[str, tuple[str, tuple[int, ...]]] | None = None
    """Each followed file's blob and signature at the last look. None before the first."""
    first: dict[str, str] = {}
    """The blob that a file had before the agent changed it. Empty for one that was not there."""
    by_others: dict[str, list[tuple[str, str]]] = {}
    """Of those files, the blobs before and after each later change that was not the agent's."""
    head: str = ""
    old_tips: list[str] = []
    """The branches' commits at the start. Nothing that they hold is the session's."""
    reflog: str = ""
    reflog_stamp: tuple[int, ...] = ()
    turn: TurnStart | None = None
    first_turn: TurnStart | None = None
    stale_calls: list[str] = []
    """Calls of earlier turns whose result never came."""
    has_calls: bool = False
    """In this turn, a call that may write has been announced."""
    is_unattended: bool = False
    """Files may change by the agent's doing while no call is open."""


class SessionFiles:
    def __init__(self, store: Store, run_id: str, root: str, policy: Policy) -> None:
        self._store, self._run_id, self.root = store, run_id, root
        self._copies = policy.snapshot_folder.with_name("test-copies")
        self._is_source = Coverage(root, policy, None, policy.trace_copies).includes
        self._name = f"tests-{fingerprint(root)[:12]}.history"
        self._stored = store.read_file(run_id, self._name)
        self.is_new = self._stored is None
        self.history = msgspec.msgpack.decode(self._stored, type=FileHistories) if self._stored else FileHistories()

    def save(self) -> None:
        if (encoded := msgspec.msgpack.encode(self.history)) != self._stored:
            self._store.write_file(self._run_id, self._name, encoded)

    def names(self) -> list[str]:
        return [name for name in project_files(self.root) if name.isprintable() and self._is_source(name)]

    def begin_turn(self, is_followed: Callable[[str], object], copies_all: bool, keep_seconds: float) -> None:
        """Whatever has changed since the last look is the person's."""
        history, names = self.history, self.names()
        repository, committed = self._committed()
        unsaved = [name for name in {*names, *filter(self._is_source, committed)} if not committed.get(name)]
        if history.seen is None:
            self._sweep(keep_seconds)
            history.seen = {
                name: (blob, self._stamp(name)) for name, blob in committed.items() if blob and is_followed(name)
            }
            if repository:
                history.head, history.reflog = repository.head, f"{repository.git_folder}/logs/HEAD"
                history.old_tips = [*repository.ask("rev-parse", "--branches").split(), *filter(None, [history.head])]
        self.look(filter(is_followed, names), by_agent=False)
        history.turn = TurnStart(history.head, None)
        if len(unsaved) <= _MOST_UNSAVED_FILES:
            history.turn.unsaved = {name: self._keep(name, copies=copies_all) for name in unsaved}
        history.first_turn = history.first_turn or history.turn

    def look(self, more: Iterable[str] = (), *, by_agent: bool) -> None:
        """At the files that are followed already, and at `more`."""
        history, seen = self.history, self.history.seen
        if seen is None:
            return
        self._follow_git(seen, by_agent)
        for name in {*seen, *filter(str.isprintable, more)}:
            blob, stamp = seen.get(name, ("", ()))
            if (now := self._stamp(name)) == stamp and stamp:
                continue
            seen[name] = (kept := self._keep(name), now)
            if not kept:
                del seen[name]
            if kept != blob and by_agent:
                history.first.setdefault(name, blob)
            elif kept != blob and name in history.first:
                history.by_others.setdefault(name, []).append((blob, kept))

    def content(self, blob: str) -> bytes:
        if not blob:
            return b""
        with contextlib.suppress(FileNotFoundError):
            return (self._copies / blob).read_bytes()
        try:
            return git(self.root, "cat-file", "blob", blob, env=_NO_FETCHING)
        except GitError:
            raise GoppiError("The copy of an earlier version is no longer kept. Start a new session.") from None

    def changed_since(self, turn: TurnStart | None) -> dict[str, str] | None:
        """Each file that differs from how that turn found it, with its blob then. None if that is not known."""
        if turn is None or turn.unsaved is None:
            return None if turn else {}
        _, committed = self._committed()
        listing = split_names(git(self.root, "ls-tree", "-rz", turn.head)) if turn.head else []
        then = {each.partition("\t")[2]: each.split()[2] for each in listing if each.startswith("100")} | turn.unsaved
        names = {*filter(self._is_source, then), *self.names()}
        now = {name: committed.get(name) or self._keep(name, copies=False) for name in names}
        return {name: then.get(name, "") for name in names if then.get(name, "") != now[name]}

    def changed_in(self, commit: str) -> dict[str, str]:
        """Each file that this commit has otherwise than the disk, with its blob there."""
        return self.changed_since(TurnStart(commit, {})) or {}

    def _committed(self) -> tuple[Repository | None, dict[str, str]]:
        """The blob of each regular file in the last commit. It is empty where the file on disk may differ."""
        if not (repository := Repository.at(self.root)):
            return None, {}
        repository.refresh()
        return repository, {
            path[len(self.root) + 1 :]: "" if path in repository.edited else about.split()[-1]
            for path, about in repository.committed.items()
            if about.startswith("100") and path.isprintable()
        }

    def _follow_git(self, seen: dict[str, tuple[str, tuple[int, ...]]], by_agent: bool) -> None:
        history = self.history
        if not history.reflog:
            return
        with contextlib.suppress(OSError):
            if (stamp := signature(os.stat(history.reflog))) == history.reflog_stamp:
                return
            history.reflog_stamp = stamp
        with contextlib.suppress(GitError):  # A branch may have no commit yet.
            old, history.head = history.head, git(self.root, "rev-parse", "--verify", "HEAD").decode().strip()
            if by_agent and old and old != history.head:
                for name, before, after in brought_by_git(self.root, old, history.head, history.old_tips):
                    history.first.setdefault(name, seen.get(name, ("",))[0])
                    history.by_others.setdefault(name, []).append((before, after))

    def _stamp(self, name: str) -> tuple[int, ...]:
        """Empty if the file has to be read to know it."""
        try:
            status = os.stat(f"{self.root}/{name}")
        except OSError:
            return ()
        return signature(status) if is_settled(status) else ()

    def _keep(self, name: str, copies: bool = True) -> str:
        """The file's blob. Empty where there is no regular file."""
        try:
            status = os.stat(path := f"{self.root}/{name}")
            if not stat.S_ISREG(status.st_mode):
                return ""
            is_large = status.st_size > _MOST_FILE_BYTES
            content = str(signature(status)).encode() if is_large else Path(path).read_bytes()
        except OSError:
            return ""
        copy = self._copies / blob_id(content)
        if copies and not is_large:
            try:
                os.utime(copy)
            except FileNotFoundError:
                self._copies.mkdir(mode=0o700, parents=True, exist_ok=True)
                replace_file(copy, content, 0o600)
        return copy.name

    def _sweep(self, keep_seconds: float) -> None:
        for copy in self._copies.glob("*"):
            with contextlib.suppress(OSError):
                if copy.stat().st_mtime < time.time() - keep_seconds:
                    copy.unlink()
