"""What snapshots are made of: how a path stood, how it changed, and the call that changed it."""

import stat
from typing import Literal

from msgspec import Struct

ItemKind = Literal["file", "folder", "staged", "branch", "stash", "head", "remote"]
"""Git's state is kept under made-up paths in `.git`, so that it is compared and listed like files."""

Certainty = Literal["named", "uncertain", "doubtful"]
"""Whether a change is the call's: its words name it; it came while the call ran; it may well be someone else's."""


class Version(Struct, array_like=True):
    mode: int = 0
    """As `lstat` gives it. 0 where nothing is."""
    blob: str = ""
    """The content's id as git would compute it, or a commit's. Empty for a file that was not read."""
    size: int = 0
    kind: ItemKind = "file"
    stamp: tuple[int, ...] = ()
    """Empty for a file that is known only from a commit."""
    is_settled: bool = False
    """The file was old enough that a later change must give it another stamp."""
    is_kept: bool = False
    """The store has the content."""
    committed: str = ""
    """The blob of the last commit, if the file stands for that one."""
    owner: str | None = None
    """The run whose work this is. None is the person's."""
    turn: int = 0
    was_moved: bool = False
    """The person's work was moved here, so it counts even in a temporary or a build folder."""
    label: str = ""
    """The branch that HEAD is on, or a stash's message."""
    samples: tuple[int, ...] = ()
    """Checksums of parts of a large, unsaved file that the database does not have."""

    @property
    def key(self) -> str:
        """What its copy is called, in the database or on the shelf."""
        return f"{self.stamp[3]}-{self.size}-{self.stamp[1]}" if self.samples else self.blob

    @property
    def exists(self) -> bool:
        return bool(self.mode)

    @property
    def is_unsaved(self) -> bool:
        """Content that git cannot give back."""
        return self.exists and self.kind in ("file", "staged") and not self.committed

    def is_same(self, other: "Version") -> bool:
        if not (self.exists and other.exists):
            return self.exists == other.exists
        if self.kind != "file" or other.kind != "file":
            return (self.kind, self.blob, self.label) == (other.kind, other.blob, other.label)
        are_on_disk = bool(self.stamp and other.stamp)
        bits = 0o177777 if are_on_disk else 0o170000 if stat.S_ISLNK(self.mode) else 0o170100
        if (self.mode ^ other.mode) & bits:
            return False
        if not (self.blob and other.blob):
            if self.samples and other.samples:  # One that an undo has copied back has a new inode.
                return (self.stamp[:2], self.samples) == (other.stamp[:2], other.samples)
            return are_on_disk and self.stamp[:2] == other.stamp[:2] and self.stamp[3] == other.stamp[3]
        return self.blob == other.blob or (not are_on_disk and self.committed == other.committed != "")


def git_item(kind: ItemKind, blob: str, label: str = "", mode: int = stat.S_IFREG) -> Version:
    return Version(mode, blob, kind=kind, label=label)


class Alteration(Struct):
    path: str
    before: Version
    after: Version
    certainty: Certainty = "doubtful"
    awaits_result: bool = False
    """It is doubtful only because the call may never have run, so the call's result settles that."""

    @property
    def kind(self) -> ItemKind:
        return (self.before if self.before.exists else self.after).kind

    @property
    def action(self) -> str:
        return "created" if not self.before.exists else "changed" if self.after.exists else "deleted"


class KeptCall(Struct, kw_only=True):
    """A call that ran after a snapshot, or an undo."""

    id: str
    run_id: str
    turn: int = 0
    summary: str = ""
    started: float = 0
    named: list[bytes] = []
    """The paths and globs that its words write or delete."""
    files: list[bytes] = []
    """For an undo, exactly what it restores."""
    moves_to: list[bytes] = []
    """Those of them to which it moves existing data."""
    foretold: list[str] = []
    """The blobs that its words say it will write."""
    is_opaque: bool = False
    """It may change more than it names."""
    runs_programs: bool = False
    is_background: bool = False
    """It stands for a process that a finished call has left running."""
    is_undo: bool = False
    number: int = 0
    """Its place among all calls in the store."""
    root: bytes = b""


class SnapshotLimits(Struct, frozen=True):
    file_bytes: int
    total_bytes: int
    seconds: float
