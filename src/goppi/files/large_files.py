"""Decides which of a project's large files are on the shelf, and for how long."""

import os
import time
from collections.abc import Callable

from goppi.files import kinds
from goppi.files.shelf import bytes_of, is_as, is_copy, is_same_file
from goppi.files.tree import ProjectTree
from goppi.files.versions import Version

_MOST_COPIED_BYTES = 1 << 30
_MOST_BUSY_BYTES = 256 << 20
_SECONDS_UNTIL_QUIET = 300
_SECONDS_OF_A_CALL = 3600
"""A call that has been open for longer has probably ended without a word."""


class LargeFiles:
    """For one use of the project's lock."""

    def __init__(self, tree: ProjectTree) -> None:
        self._tree, self._vault, self._shelf = tree, tree.vault, tree.vault.shelf
        self._copied = 0

    def keep_all(self, is_left_out: Callable[[str], bool] = lambda path: False) -> None:
        """Where room is short, databases and weights come first, and then the small."""
        items = self._tree.items
        for path in sorted(self._tree.large, key=lambda path: (not kinds.is_precious(path), items[path].size)):
            if not is_left_out(path):
                self.keep(path)
            elif self._shelf and (entry := self._shelf.find(self._tree.root, items[path])):
                self._shelf.drop(entry) if is_same_file(entry, path) else None

    def keep(self, path: str) -> bool:
        """Whether the file, as it is, would outlast being deleted. With no store, whether it is likely to."""
        version, root = self._tree.version(path), self._tree.root
        if not (version.samples and self._shelf):
            return bool(version.samples)
        if self._shelf.share(root, path, version):
            return True
        return self._takes_room(version) and self._shelf.copy(root, path, version)

    def _takes_room(self, version: Version) -> bool:
        """For a real copy, as from another file system. A huge, busy database is not copied again for every call."""
        is_busy = version.size > _MOST_BUSY_BYTES and time.time() - version.stamp[1] / 1e9 < _SECONDS_UNTIL_QUIET
        if is_busy or self._copied + version.size > _MOST_COPIED_BYTES or not self._make_room(version.size):
            return False
        self._copied += version.size
        return True

    def release(self) -> None:
        """Call it once the snapshot is stored. Keeps what a call has taken away, and what a running one still may."""
        if not self._shelf or not (waiting := self._shelf.waiting(self._tree.root)):
            return
        items, calls = self._tree.items, self._vault.open_calls(self._tree.root)
        is_running = any(time.time() - call.started < _SECONDS_OF_A_CALL for call in calls)
        current = {items[path].key: path for path in self._tree.large}
        needed = self._vault.replaced_among(waiting.keys() - current.keys())
        by_inode = {each.stamp[3]: path for path, each in items.items() if each.stamp} if needed else {}
        for key, entry in waiting.items():
            if path := current.get(key):
                is_spare = not is_running and not is_copy(entry) and is_as(path, items[path])
                self._shelf.drop(entry) if is_spare else None
            elif key in needed and not is_same_file(entry, by_inode.get(os.lstat(entry).st_ino, "")):
                self._shelf.take(entry)
            else:
                self._shelf.drop(entry)
        if needed:
            self._make_room(0)

    def _make_room(self, size: int) -> bool:
        """Drops nothing for a file that could never fit."""
        assert self._shelf
        if (missing := size - self._vault.room_on_shelf()) <= 0:
            return True
        taken = self._shelf.taken()
        spare = [taken[key] for key in self._vault.dispensable_among(taken)]
        if size and sum(map(bytes_of, spare)) < missing:
            return False
        for entry in spare:
            if missing > 0:
                missing -= bytes_of(entry)
                self._shelf.drop(entry)
        return missing <= 0
