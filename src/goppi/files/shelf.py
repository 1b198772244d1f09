"""Keeps files that are too large for the store's database, each as a file of its own in the store's folder.

A clone or a hard link costs no time and no space, so one is made before each call and dropped after it, unless the call
took the file away. Left in place, it would hold on to the space of what the person deletes.

A hard link is the person's file itself. Its mode is never changed here, and a write in place reaches it too.
"""

import contextlib
import ctypes
import glob
import hashlib
import os
import shutil
import stat
import sys
import time
import zlib
from collections.abc import Callable, Collection

from goppi.files.versions import Version

_FICLONE = 0x40049409
_SAMPLE_BYTES = 4096
_COPIES = "-copies"
_SECONDS_TO_BE_STORED = 3600
"""A younger entry may belong to a snapshot that another process has not stored yet."""


def samples_of(path: str, size: int) -> tuple[int, ...]:
    """Checksums at offsets that double, so that they stay comparable when the file grows."""
    offsets = [0, *(1 << power for power in range(16, (size - 1).bit_length()))]
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return tuple(zlib.crc32(os.pread(file.fileno(), _SAMPLE_BYTES, offset)) for offset in offsets)
    except OSError:
        return ()


class Shelf:
    """Entries are named by `Version.key`. They wait in a folder for each project, and move to `taken` once needed."""

    def __init__(self, store_folder: str) -> None:
        self._folder = f"{store_folder}/large"
        self._taken = f"{self._folder}/taken"

    def waiting(self, root: str) -> dict[str, str]:
        return _entries(self._folder_of(root)) | _entries(self._folder_of(root) + _COPIES)

    def taken(self) -> dict[str, str]:
        return _entries(self._taken)

    def find(self, root: str, version: Version) -> str | None:
        """Its entry, whatever that holds by now."""
        own = self._folder_of(root)
        paths = (f"{folder}/{version.key}" for folder in (own, own + _COPIES, self._taken))
        return next(filter(os.path.isfile, paths), None) if version.samples else None

    def holds(self, root: str, version: Version) -> bool:
        return bool((entry := self.find(root, version)) and is_as(entry, version))

    def share(self, root: str, path: str, version: Version) -> bool:
        """Keeps the file without copying its bytes, if the file system can."""
        return self.holds(root, version) or self._add(self._folder_of(root), path, version, _clone, _link)

    def copy(self, root: str, path: str, version: Version) -> bool:
        return self._add(self._folder_of(root) + _COPIES, path, version, _copy)

    def _add(self, folder: str, path: str, version: Version, *ways: Callable[[str, str], bool]) -> bool:
        _remove(draft := f"{folder}/draft")
        try:
            for each in (self._folder, folder):
                os.makedirs(each, 0o700, exist_ok=True)
            if not (way := next((way for way in ways if way(path, draft)), None)):
                return False
            if way is not _link:
                os.chmod(draft, 0o600)
                os.utime(draft, ns=(time.time_ns(), version.stamp[1]))
            if is_whole := is_as(draft, version) and (way is _link or is_as(path, version)):
                os.replace(draft, f"{folder}/{version.key}")
            return is_whole
        except OSError:
            return False
        finally:
            _remove(draft)

    def take(self, entry: str) -> None:
        os.makedirs(self._taken, 0o700, exist_ok=True)
        os.replace(entry, f"{self._taken}/{os.path.basename(entry)}")
        _remove(entry)  # A rename does nothing where both names are links to one file.

    def drop(self, entry: str) -> None:
        _remove(entry)

    def used_bytes(self) -> int:
        """Of the entries whose space is not that of a file elsewhere too."""
        return sum(map(bytes_of, self._all()))

    def sweep(self, in_use: Collection[str], now: float) -> None:
        for entry in self._all():
            with contextlib.suppress(OSError):
                status, is_taken = os.lstat(entry), os.path.dirname(entry) == self._taken
                is_left_over = status.st_nlink > 1 and not is_taken and status.st_ctime < now - 86_400
                is_unused = os.path.basename(entry) not in in_use and status.st_ctime < now - _SECONDS_TO_BE_STORED
                if is_left_over or is_unused:
                    os.unlink(entry)

    def _all(self) -> list[str]:
        return glob.glob(f"{glob.escape(self._folder)}/*/*")

    def _folder_of(self, root: str) -> str:
        return f"{self._folder}/{hashlib.sha256(os.fsencode(root)).hexdigest()[:16]}"


def bytes_of(entry: str) -> int:
    with contextlib.suppress(OSError):
        if (status := os.lstat(entry)).st_nlink == 1:
            return status.st_blocks * 512
    return 0


def is_same_file(one: str, other: str) -> bool:
    with contextlib.suppress(OSError):
        return os.path.samestat(os.lstat(one), os.lstat(other))
    return False


def is_copy(entry: str) -> bool:
    """Of a waiting entry: it is too dear to make again for each call."""
    return os.path.dirname(entry).endswith(_COPIES)


def bring_back(entry: str, target: str, version: Version) -> None:
    """Makes the new file `target`. A clone or a copy stays as it is, since another undo may need it."""
    if not (os.lstat(entry).st_ino == version.stamp[3] and _link(entry, target)):
        if not _clone(entry, target):
            _copy(entry, target)
        os.utime(target, ns=(time.time_ns(), os.lstat(entry).st_mtime_ns))
    os.chmod(target, stat.S_IMODE(version.mode))


def is_as(path: str, version: Version) -> bool:
    with contextlib.suppress(OSError):
        status = os.lstat(path)
        is_untouched = stat.S_ISREG(status.st_mode) and (status.st_size, status.st_mtime_ns) == version.stamp[:2]
        return is_untouched and samples_of(path, version.size) == version.samples
    return False


def _entries(folder: str) -> dict[str, str]:
    with contextlib.suppress(FileNotFoundError):
        return {name: f"{folder}/{name}" for name in os.listdir(folder)}
    return {}


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _clone(source: str, target: str) -> bool:
    """A copy that shares its blocks until one of the two is written, as APFS, Btrfs and XFS can make."""
    import fcntl

    if sys.platform == "darwin":
        return bool(ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(target), 0) == 0)
    with open(source, "rb") as old, open(target, "xb", opener=_private) as new, contextlib.suppress(OSError):
        fcntl.ioctl(new, _FICLONE, old.fileno())
        return True
    os.unlink(target)
    return False


def _link(source: str, target: str) -> bool:
    with contextlib.suppress(OSError):
        os.link(source, target)
        return True
    return False


def _copy(source: str, target: str) -> bool:
    with open(source, "rb") as old, open(target, "xb", opener=_private) as new:
        shutil.copyfileobj(old, new, 1 << 20)
        new.flush()
        os.fsync(new.fileno())
    return True
