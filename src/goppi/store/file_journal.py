"""A journal in a JSON Lines file, shared by processes through a file lock."""

import fcntl
import os
from collections.abc import Callable, Iterable, Iterator

from goppi.core.storage import JournalReplaced
from goppi.system.files import write_all

_TAIL_BYTES = 128
_READ_BYTES = 65_536
_NEWLINE = ord("\n")


class FileJournal:
    def __init__(self, path: str, make_folder: Callable[[str], None]) -> None:
        self._path = path
        self._make_folder = make_folder
        self._descriptor = -1
        self._size = 0
        """The file's size while it is locked."""
        self._start_over()

    def _start_over(self) -> None:
        self._offset = 0
        self._inode = 0
        self._tail = b""
        """The bytes just before `_offset`, which tell this file from a new one that got the same inode."""
        self._own: set[int] = set()
        """Where the lines start that were appended here beyond `_offset`."""

    def lines(self) -> Iterator[bytes]:
        try:
            with open(self._path, "rb", _READ_BYTES) as file:
                for line in file:
                    if line[-1] == _NEWLINE and not line.isspace():
                        yield line[:-1]
        except (FileNotFoundError, NotADirectoryError):
            return

    def unseen(self) -> Iterable[bytes]:
        if self._descriptor >= 0:
            size = self._size
        else:
            try:
                status = os.stat(self._path)
                size = status.st_size
                self._notice(status.st_ino)
            except (FileNotFoundError, NotADirectoryError):
                size = 0
        if size < self._offset or (self._offset and not self._inode):
            raise self._replaced()
        return self._read_on() if size > self._offset else ()

    def _notice(self, inode: int) -> None:
        self._inode = inode if not self._offset or inode == self._inode else 0

    def _replaced(self) -> JournalReplaced:
        self._start_over()
        if self._descriptor >= 0:
            self._inode = os.fstat(self._descriptor).st_ino
        return JournalReplaced(f"{self._path} was replaced.")

    def _read_on(self) -> Iterator[bytes]:
        with open(self._path, "rb") as file:
            file.seek(self._offset - len(self._tail))
            if file.read(len(self._tail)) != self._tail:
                raise self._replaced()
            for line in file:
                if not line.endswith(b"\n"):
                    return
                if self._offset not in self._own and line.strip():
                    yield line[:-1]
                self._advance(line)

    def _advance(self, content: bytes) -> None:
        self._offset += len(content)
        self._tail = content[-_TAIL_BYTES:]

    def locked(self) -> "FileJournal":
        return self

    def __enter__(self) -> None:
        flags = os.O_RDWR | os.O_APPEND | os.O_CREAT
        if not self._offset:
            self._make_folder(os.path.dirname(self._path))
        try:
            self._descriptor = os.open(self._path, flags, 0o600)
        except FileNotFoundError:
            self._make_folder(os.path.dirname(self._path))
            self._descriptor = os.open(self._path, flags, 0o600)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            status = os.fstat(self._descriptor)
            self._size = status.st_size
            self._notice(status.st_ino)
            if self._size != self._offset:
                self._cut_torn_line()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        try:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A child forked meanwhile would keep the lock past our close.
        finally:
            os.close(descriptor)

    def _cut_torn_line(self) -> None:
        end, step = self._size, 1
        while end:
            start = max(end - step, 0)
            newline = os.pread(self._descriptor, end - start, start).rfind(b"\n")
            end, step = start + newline + 1, 65_536
            if newline >= 0:
                break
        if end < self._size:
            os.ftruncate(self._descriptor, end)
            self._size = end

    def append(self, *lines: bytes, sync: bool = False) -> None:
        content = b"\n".join(lines) + b"\n"
        try:
            write_all(self._descriptor, content)
            if sync:
                os.fsync(self._descriptor)
        except OSError:
            os.ftruncate(self._descriptor, self._size)  # The caller is told that nothing was written.
            raise
        if self._size == self._offset:
            self._advance(content)
            self._size += len(content)
            return
        for line in lines:
            self._own.add(self._size)
            self._size += len(line) + 1
