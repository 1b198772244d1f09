"""Reading users' text files, and replacing a file so that a crash leaves the old or the new one."""

import hashlib
import os
import threading
from pathlib import Path

from goppi.core.errors import ConfigError, Problem

MAX_FILE_BYTES = 64 * 1024 * 1024

_ONE_PAGE = 4096


def read_text(path: Path) -> str:
    """A UTF-8 file with any byte-order mark and line ending. Raises `ConfigError` with the cause."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            line, cause = 0, f"the file is larger than {MAX_FILE_BYTES >> 20} MiB. Split it."
        else:
            return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line, cause = error.object.count(b"\n", 0, error.start) + 1, "the file is not UTF-8. Save it as UTF-8."
    except OSError as error:
        line, cause = 0, f"the file cannot be read ({error.strerror})."
    raise ConfigError([Problem(str(path), line, cause)])


def replace_file(path: str | Path, content: bytes, mode: int = 0o666) -> None:
    draft = f"{path}.{os.getpid()}-{threading.get_ident()}.tmp"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode)
    try:
        write_all(descriptor, content)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
    finally:
        os.close(descriptor)


def create_file(path: str, content: bytes, mode: int) -> None:
    """Quicker than `replace_file` for a small new file, which one write fills. Raises `FileExistsError`."""
    if len(content) > _ONE_PAGE:
        return replace_file(path, content, mode)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        return write_all(descriptor, content)
    except OSError:
        os.unlink(path)
        raise
    finally:
        os.close(descriptor)


def write_all(descriptor: int, content: bytes) -> None:
    while content:
        content = content[os.write(descriptor, content) :]


def file_hash(path: str | Path) -> str:
    """A hash of the content, or "missing"."""
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return "missing"


def repository_top(folder: Path) -> Path | None:
    """The nearest folder at or above this one with a `.git`. An empty one, as a sandbox makes in /tmp, is none."""
    return next((each for each in (folder, *folder.parents) if _is_filled(each / ".git")), None)


def _is_filled(path: Path) -> bool:
    try:
        return bool(os.listdir(path))
    except OSError:
        return os.path.exists(path)
