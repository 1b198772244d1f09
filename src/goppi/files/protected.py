"""How some files stand in every worktree, and which of them a call has changed other than through git."""

import contextlib
import functools
import os
import time
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from goppi.files.digests import file_digest, is_settled, matching_files, name_test, signature
from goppi.files.kinds import is_generated
from goppi.files.listing import GitError, project_files, split_names
from goppi.files.repository import Repository, committed_files
from goppi.files.worktrees import HeadMove, in_every_worktree, moves_since, reflog_mark
from goppi.system.file_names import legible

_OWN_COMMITS = ("commit", "commit (amend)", "commit (initial)", "revert", "am")


class WorktreeFiles(Struct):
    digests: dict[str, str] = {}
    """By name under the root."""
    signatures: dict[str, tuple[int, ...]] = {}
    """Of the files whose digest holds for as long as this does."""
    mark: bytes | None = None
    without_reflog: tuple[str, int] | None = None
    """HEAD, and the time."""


FileListing = dict[str, WorktreeFiles]
"""By the project's root in each worktree."""


class GitWork(Struct, omit_defaults=True):
    """What a call's words say that git will do to files."""

    brings: bool = False
    """It pulls, merges, checks out or the like."""
    does_no_more: bool = False
    stages: bool = False
    stashes: list[str] | None = None
    """Those from before the call, if it uses `git stash`."""


def list_files(root: str, globs: Sequence[str], earlier: FileListing) -> FileListing:
    roots = in_every_worktree(root)
    return {each: _files_in(each, globs, earlier.get(each) or WorktreeFiles(), roots) for each in roots}


def names_in(root: str, globs: Sequence[str]) -> list[str]:
    """A glob that may match anywhere leaves out the folders that git ignores, which may be huge."""
    anywhere = [glob for glob in globs if "/" not in glob.rstrip("/") or glob.startswith("*")]
    placed = [glob for glob in globs if glob not in anywhere or glob.startswith("!")]
    names = set(matching_files(root, placed))
    if any(not glob.startswith("!") for glob in anywhere):
        listed = project_files(root)
        beside = (os.path.join(folder, name) for folder, name in _named_beside(listed, anywhere))
        names.update(filter(name_test(globs), [*listed, *os.listdir(root), *beside]))
    return sorted(name for name in names if not is_generated(name.rpartition("/")[2]))


def _named_beside(listed: list[str], globs: list[str]) -> Iterator[tuple[str, str]]:
    """An ignored `.env` is found by its name, in each folder that holds a file of the project."""
    if plain := [name for glob in globs if (name := glob.removeprefix("**/")).startswith(".") and "*" not in name]:
        yield from ((folder, name) for folder in set(map(os.path.dirname, listed)) for name in plain)


def _files_in(root: str, globs: Sequence[str], earlier: WorktreeFiles, roots: list[str]) -> WorktreeFiles:
    files = WorktreeFiles(mark=reflog_mark(root))
    if files.mark is None and (repository := Repository.at(root)):
        files.without_reflog = (repository.ask("rev-parse", "-q", "--verify", "HEAD"), int(time.time()))
    nested = tuple(f"{each[len(root) + 1 :]}/" for each in roots if each.startswith(f"{root}/"))
    for name in names_in(root, globs):
        with contextlib.suppress(OSError):
            status, key = os.stat(path := f"{root}/{name}"), legible(name)
            is_known = earlier.signatures.get(key) == (stamp := signature(status))
            if not name.startswith(nested) and (digest := earlier.digests[key] if is_known else file_digest(path)):
                files.digests[key] = digest
                if is_known or is_settled(status):
                    files.signatures[key] = stamp
    return files


class GitView:
    """What git has of the files under one root. It is empty outside a repository."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._trees: dict[str, dict[str, str]] = {}

    @functools.cached_property
    def _repository(self) -> Repository | None:
        if repository := Repository.at(self.root):
            repository.refresh()
        return repository

    def ask(self, *arguments: str) -> str:
        return self._repository.ask(*arguments) if self._repository else ""

    def tree(self, commit: str) -> dict[str, str]:
        """The digests of a commit's files."""
        if commit not in self._trees:
            self._trees[commit] = {}
            if repository := self._repository:
                with contextlib.suppress(GitError):
                    files = committed_files(repository.top, commit, repository.top, self.root).items()
                    self._trees[commit] = {self._name(path): about.replace(" blob", "") for path, about in files}
        return self._trees[commit]

    @functools.cached_property
    def index(self) -> dict[str, str]:
        """A file with a conflict has an empty digest."""
        if not (repository := self._repository):
            return {}
        entries = (each.partition("\t") for each in split_names(repository.git("ls-files", "-z", "--stage")))
        return {self._name(f"{repository.top}/{name}"): about[:-2] * (about[-1] == "0") for about, _, name in entries}

    @functools.cached_property
    def edited(self) -> set[str]:
        return set(map(self._name, self._repository.edited if self._repository else ()))

    def is_as_committed(self, name: str, digest: str | None) -> bool:
        """git is asked too, since it may convert line endings."""
        committed = self.tree("HEAD").get(name)
        return committed is not None and digest is not None and (digest == committed or name not in self.edited)

    def text(self, digest: str) -> str | None:
        with contextlib.suppress(GitError):
            if self._repository:
                return self._repository.git("cat-file", "blob", digest.split()[1]).decode(errors="replace")
        return None

    def _name(self, path: str) -> str:
        return legible(path.removeprefix(f"{self.root}/"))


class CallChanges:
    """What one call did in one worktree. `before` is None if the call made that worktree."""

    def __init__(self, git: GitView, before: WorktreeFiles | None, after: WorktreeFiles, globs: Sequence[str]) -> None:
        self._git, self._after, self._is_protected = git, after.digests, name_test(globs)
        if before and before.without_reflog:
            self._moves = _commits_since(git, *before.without_reflog)
        else:
            self._moves = moves_since(git.root, (before and before.mark) or b"")
        if before is None:
            start = git.tree(self._moves[0].new if self._moves else "HEAD")
            before = WorktreeFiles({name: digest for name, digest in start.items() if self._is_protected(name)})
        self.before = before.digests

    def differing(self) -> list[str]:
        return sorted({name for name, _ in self.before.items() ^ self._after.items()})

    def is_as_git_has_it(self, name: str) -> bool:
        if name in self._after:
            return self._git.is_as_committed(name, self._after[name])
        was_committed = bool(self._moves) and name in self._git.tree(self._moves[0].old)
        return was_committed and name not in self._git.tree("HEAD")

    def is_brought(self, name: str, work: GitWork) -> bool:
        """Whether git left the file so without committing it, as with a conflict or a stash."""
        if work.does_no_more or not work.brings:
            return work.brings
        digest, staged = self._after.get(name), self._git.index.get(name)
        if staged == "" or (digest == staged and not work.stages and (digest or name in self._git.tree("HEAD"))):
            return True
        if work.stashes is not None and digest is None:
            return name in self._git.tree("stash^3")
        return any(self._git.tree(each).get(name) == digest for top in work.stashes or () for each in (top, f"{top}^3"))

    def committed(self, originals: Mapping[str, str | None]) -> Iterator[tuple[str, str]]:
        """Each file, with a commit of the call's own that changes it. `originals` are for those changed earlier."""
        git = self._git
        for move in (each for each in self._moves if each.action in _OWN_COMMITS):
            old, new = git.tree(move.old), git.tree(move.new)
            for name in sorted(filter(self._is_protected, {name for name, _ in old.items() ^ new.items()})):
                original = originals.get(name, self.before.get(name))
                is_untouched = original == self._after.get(name) and git.is_as_committed(name, original)
                if new.get(name) != original and not (is_untouched and new.get(name) == git.tree("HEAD").get(name)):
                    yield name, move.new


def _commits_since(git: GitView, head: str, start: int) -> list[HeadMove]:
    if git.ask("rev-parse", "-q", "--verify", "HEAD") == head:
        return []
    since = (f"--max-age={start}", "HEAD", "--not", "--remotes", *filter(None, [head]))
    own = git.ask("rev-list", "--reverse", "--no-merges", *since).split()
    return [HeadMove(head, "HEAD", "checkout"), *(HeadMove(f"{commit}^", commit, "commit") for commit in own)]
