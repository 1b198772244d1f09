"""Tells which paths have changed since the last look, so that a look need not cost in proportion to the project.

It uses Linux's inotify directly, whose events are queued before the change returns: an empty queue proves that nothing
has changed. A library that delivers events through a thread cannot say that without writing into the project.
"""

import ctypes
import os
import struct
import sys

_CHANGES = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800
_ONLY_FOLDER_NO_LINK = 0x1000000 | 0x2000000
_LOST_TRACK = 0x400 | 0x800 | 0x2000 | 0x4000
_IS_FOLDER = 0x40000000
_HEADER = struct.Struct("iIII")
_MOST_FOLDERS = 30_000
# On any other, such as NFS or a folder shared with a virtual machine, changes may come from another kernel.
_LOCAL_SYSTEMS = frozenset("ext2 ext3 ext4 xfs btrfs zfs f2fs bcachefs tmpfs overlay".split())


class FolderWatcher:
    def __init__(self, library: ctypes.CDLL, descriptor: int) -> None:
        self._library, self._descriptor = library, descriptor
        self._folders: dict[int, str] = {}
        self.is_whole = True
        """Every folder that was asked for is watched."""

    @classmethod
    def start(cls, root: str) -> "FolderWatcher | None":
        if sys.platform != "linux" or _system_of(root) not in _LOCAL_SYSTEMS:
            return None
        library = ctypes.CDLL(None, use_errno=True)
        descriptor = library.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        return cls(library, descriptor) if descriptor >= 0 else None

    def close(self) -> None:
        os.close(self._descriptor)

    def watch(self, folder: str) -> None:
        """Call it before the folder is read."""
        if not self.is_whole:
            return
        number = self._library.inotify_add_watch(self._descriptor, os.fsencode(folder), _CHANGES | _ONLY_FOLDER_NO_LINK)
        if number >= 0:
            self._folders[number] = folder
        if len(self._folders) > _MOST_FOLDERS or (number < 0 and os.access(folder, os.R_OK) and os.path.isdir(folder)):
            self.is_whole = False

    def changes(self) -> tuple[set[str], set[str]] | None:
        """The files and the folders that have changed. None if that is not known."""
        files: set[str] = set()
        folders: set[str] = set()
        is_known = self.is_whole
        while True:
            try:
                events, start = os.read(self._descriptor, 1 << 18), 0
            except BlockingIOError:
                return (files, folders) if is_known else None
            while start < len(events):
                number, mask, _, length = _HEADER.unpack_from(events, start)
                start += _HEADER.size + length
                name = os.fsdecode(events[start - length : start].rstrip(b"\0"))
                if mask & _LOST_TRACK:
                    is_known = False
                elif not name:
                    is_known = is_known and mask & 0x8000 != 0
                    self._folders.pop(number, None) if mask & 0x8000 else None
                elif folder := self._folders.get(number):
                    (folders if mask & _IS_FOLDER else files).add(f"{folder}/{name}")


def _system_of(folder: str) -> str:
    import psutil

    mounts = [
        each for each in psutil.disk_partitions(all=True) if f"{folder}/".startswith(each.mountpoint.rstrip("/") + "/")
    ]
    return str(max(reversed(mounts), key=lambda each: len(each.mountpoint)).fstype) if mounts else ""
