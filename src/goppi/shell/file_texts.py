"""The text of a file that is about to be run, and where in the file each part of it stands."""

import functools
import os
import stat
from pathlib import Path

from goppi.shell.values import MARKS

MAX_FILE_BYTES = 1_000_000
FOLLOWS = "runs the commands in"
"""Starts the summary of the effect that notes such a file."""


class FileText(str):
    """Text to run, which starts at `line` of `file`. If it is not `is_stored`, the command itself spells it out."""

    file: str
    line: int
    is_stored: bool

    def __new__(cls, text: str, file: str = "", line: int = 1, is_stored: bool = True) -> "FileText":
        self = super().__new__(cls, text)
        self.file, self.line, self.is_stored = file, line, is_stored
        return self

    def place(self, row: int = 0) -> str:
        """`row` counts from 0."""
        return f"{self.file}:{self.line + row}"


def stored_text(path: str) -> str | None:
    """None for what is missing, too large, not an ordinary file or not text."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
            return None
        return _read(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    except (OSError, ValueError):
        return None


@functools.lru_cache(maxsize=64)
def _read(path: str, *signature: int) -> str | None:
    text = Path(path).read_text("utf-8-sig", errors="replace")
    return None if MARKS.search(text) else text
