"""The changes to protected files that a run has made, and whether they still stand."""

import functools
import hashlib
import os.path
from collections.abc import Callable, Iterator, Sequence

import msgspec
from msgspec import Struct, structs

from goppi.core.decisions import CHANGES_ACCEPTED
from goppi.core.patterns import is_within
from goppi.core.records import Record
from goppi.core.state import RunState
from goppi.core.storage import Store
from goppi.core.tiers import Effect
from goppi.files.protected import CallChanges, FileListing, GitView, GitWork, WorktreeFiles


class ProtectedChange(Struct, omit_defaults=True):
    root: str
    name: str
    before: str
    after: str
    """Both name listings. A digest in the trace would let a reader guess at a secret file."""
    commits: list[str] = []
    """The run's own that hold it."""

    @property
    def path(self) -> str:
        return f"{self.root}/{self.name}"


class ProtectNotes(Struct, omit_defaults=True):
    """What a `protect` hook leaves in an event's facts."""

    listing: str = ""
    git: GitWork | None = None
    added: list[str] = []
    found: list[ProtectedChange] = []
    restored: list[str] = []


class ProtectMemory(Struct):
    listing: str = ""
    added: set[str] = set()
    """The names of the files that the run has made."""
    open: dict[str, ProtectedChange] = {}
    """By path."""
    restored: dict[str, ProtectedChange] = {}
    """These count again if they come back, as from a stash."""


class ProtectTracker:
    def __init__(self, hook_id: str) -> None:
        self._hook_id = hook_id

    def start(self) -> ProtectMemory:
        return ProtectMemory()

    def fold(self, memory: ProtectMemory, record: Record, state: RunState) -> ProtectMemory:
        if record.event == "on_approval" and record.code == CHANGES_ACCEPTED:
            for path in record.facts.changed:
                memory.open.pop(path, None)
                memory.restored.pop(path, None)
        elif given := record.facts.notes.get(self._hook_id):
            notes = msgspec.convert(given, ProtectNotes)
            memory.listing = notes.listing or memory.listing
            memory.added.update(notes.added if record.went_ahead or record.event == "post_tool_use" else ())
            memory.restored |= {path: memory.open.pop(path) for path in notes.restored if path in memory.open}
            memory.open |= {change.path: change for change in notes.found}
        return memory


class Listings:
    """Keeps a run's listings beside its trace, once each, and serves one decision."""

    def __init__(self, store: Store, run_id: str) -> None:
        self._store, self._run_id = store, run_id
        self._read: dict[str, FileListing] = {"": {}}
        self.git: Callable[[str], GitView] = functools.cache(GitView)

    def keep(self, listing: FileListing) -> str:
        content = msgspec.msgpack.encode(listing)
        name = hashlib.sha256(self._run_id.encode() + content).hexdigest()[:12]
        if name not in self._read and not self._store.read_file(self._run_id, f"protected-{name}"):
            self._store.write_file(self._run_id, f"protected-{name}", content)
        self._read[name] = listing
        return name

    def get(self, name: str) -> FileListing:
        if name not in self._read:
            content = self._store.read_file(self._run_id, f"protected-{name}")
            self._read[name] = msgspec.msgpack.decode(content, type=FileListing) if content else {}
        return self._read[name]

    def digest(self, listing: str, change: ProtectedChange) -> str | None:
        return self.get(listing).get(change.root, WorktreeFiles()).digests.get(change.name)

    def is_on_disk(self, change: ProtectedChange, now: FileListing) -> bool:
        """A file that is as git has it counts as restored, unless the run committed it so."""
        if change.root not in now:
            return False
        digest, git = now[change.root].digests.get(change.name), self.git(change.root)
        if digest == self.digest(change.before, change):
            return False
        is_clean = git.is_as_committed(change.name, digest) if digest else self._left_with_its_branch(change)
        return not is_clean or self._is_in("HEAD", change, git)

    def _left_with_its_branch(self, change: ProtectedChange) -> bool:
        return self.digest(change.after, change) is not None and change.name not in self.git(change.root).tree("HEAD")

    def is_staged(self, change: ProtectedChange) -> bool:
        git, changed = self.git(change.root), self.digest(change.after, change)
        staged = git.index.get(change.name) if os.path.isdir(change.root) else self.digest(change.before, change)
        return staged == changed != self.digest(change.before, change) and staged != git.tree("HEAD").get(change.name)

    def is_committed(self, change: ProtectedChange, root: str) -> bool:
        """Whether a branch still ends with the file as one of the run's commits left it."""
        if not change.commits:
            return False
        git = self.git(change.root if os.path.isdir(change.root) else root)
        holding = (f"--contains={commit}" for commit in change.commits)
        tips = git.ask("for-each-ref", "--format=%(objectname)", *holding, "refs/heads").split()
        return any(self._is_in(tip, change, git) for tip in ("HEAD", *tips))

    def had_edits(self, change: ProtectedChange) -> bool:
        """Whether git lacks the file as it was before the change."""
        original, git = self.digest(change.before, change), self.git(change.root)
        base = f"{change.commits[0]}^" if change.commits else "HEAD"
        return original is not None and original != git.tree(base).get(change.name)

    def only_restores(self, effect: Effect, changes: Sequence[ProtectedChange], now: FileListing) -> bool:
        """Whether an effect loses nothing but these changes, so that no one need be asked."""
        as_found = [
            each
            for each in changes
            if each.root in now and now[each.root].digests.get(each.name) == self.digest(each.after, each)
        ]
        if effect.kind == "delete":
            return any(each.path == effect.path and self.digest(each.before, each) is None for each in as_found)
        reached = [each for each in as_found if is_within(each.path, effect.path or "\0") and not self.had_edits(each)]
        if effect.harm != "discards" or not reached:
            return False
        edited = (os.path.join(reached[0].root, name) for name in self.git(reached[0].root).edited)
        return {path for path in edited if is_within(path, effect.path or "")} <= {each.path for each in reached}

    @staticmethod
    def _is_in(tip: str, change: ProtectedChange, git: GitView) -> bool:
        return any(git.tree(tip).get(change.name) == git.tree(each).get(change.name) for each in change.commits)


def found_after_call(
    before: str, after: str, work: GitWork, globs: list[str], memory: ProtectMemory, listings: Listings
) -> Iterator[ProtectedChange]:
    for root, files in listings.get(after).items():
        earlier = listings.get(before).get(root)
        call = CallChanges(listings.git(root), earlier, files, globs)
        start = before if earlier else listings.keep({root: WorktreeFiles(call.before)})
        known = {each.name: each for each in memory.open.values() if each.root == root}
        originals = {name: listings.digest(each.before, each) for name, each in known.items()}
        commits: dict[str, list[str]] = {}
        for name, commit in call.committed(originals):
            commits.setdefault(name, []).append(commit)
        for name in call.differing():
            digest, old = files.digests.get(name), known.get(name) or memory.restored.get(f"{root}/{name}")
            is_back = old is not None and digest == listings.digest(old.after, old)
            if digest != originals.get(name, "") and not call.is_as_git_has_it(name):
                if is_back or not call.is_brought(name, work):
                    commits.setdefault(name, [])
        for name, made in commits.items():
            first = known.get(name) or ProtectedChange(root, name, start, after)
            yield structs.replace(first, after=after, commits=[*first.commits, *made])
