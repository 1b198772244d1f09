"""The store for one machine: a folder for each run, and the rest in runs/.goppi/."""

import contextlib
import fcntl
import functools
import os
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, unquote

from goppi.core.errors import GoppiError
from goppi.core.names import file_name, is_file_name
from goppi.core.records import decode_record
from goppi.core.storage import Documents, Journal, StoredRun
from goppi.store.file_journal import FileJournal
from goppi.system.files import create_file, replace_file

TRACE_FILE = "trace.jsonl"

_HASHED_NAME = re.compile(r"[\w-]+~[0-9a-f]{16}", re.ASCII)


class LocalStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._runs = str(folder)
        self._private = f"{folder}/.goppi"
        self._is_prepared = False
        self._documents: Documents | None = None
        self._opening = threading.Lock()

    @property
    def documents(self) -> Documents:
        with self._opening:
            path = f"{self._private}/state.db"
            if self._documents is None or not os.path.exists(path):
                from goppi.store.sqlite import open_documents

                with self.exclusive("documents"):
                    self._documents = open_documents(path)
            return self._documents

    def run_folder(self, run_id: str) -> str:
        if "~" in run_id and _HASHED_NAME.fullmatch(run_id) and os.path.isdir(own := f"{self._runs}/{run_id}"):
            return own  # The name of its folder stands for a run whose trace no longer tells its id.
        return f"{self._runs}/{file_name(run_id)}"

    def trace(self, run_id: str) -> Journal:
        return FileJournal(f"{self.run_folder(run_id)}/{TRACE_FILE}", self._make_folder)

    def runs(self) -> Iterator[StoredRun]:
        for name in _names_in(self._runs):
            try:
                status = os.stat(path := f"{self._runs}/{name}/{TRACE_FILE}")
            except (FileNotFoundError, NotADirectoryError):
                continue
            if status.st_size and (run_id := name if is_file_name(name) else self._run_id_in(name, path)):
                yield StoredRun(run_id, status.st_size, status.st_mtime)

    def _run_id_in(self, folder: str, path: str) -> str | None:
        with contextlib.suppress(OSError):
            for line in FileJournal(path, self._make_folder).lines():
                with contextlib.suppress(GoppiError):
                    if file_name(run_id := decode_record(line).run_id) == folder:
                        return run_id
        return folder if _HASHED_NAME.fullmatch(folder) else None

    def has_run(self, run_id: str) -> bool:
        return os.path.exists(f"{self.run_folder(run_id)}/{TRACE_FILE}")

    def remove_run(self, run_id: str) -> None:
        import shutil

        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self.run_folder(run_id))

    def write_file(self, run_id: str, name: str, content: bytes, *, is_cache: bool = False) -> None:
        path = f"{self.run_folder(run_id)}/{file_name(name)}"
        if is_cache:  # Renaming over a file makes ext4 wait for the disk, which costs more than a decision.
            Path(path).unlink(missing_ok=True)
        try:
            create_file(path, content, 0o600)
        except FileExistsError:
            replace_file(path, content, 0o600)
        except FileNotFoundError:
            self._make_folder(self.run_folder(run_id))
            replace_file(path, content, 0o600)

    def read_file(self, run_id: str, name: str) -> bytes | None:
        try:
            # Empty only if its writer has just made it, or died right then.
            with open(f"{self.run_folder(run_id)}/{file_name(name)}", "rb", buffering=0) as file:
                return file.read() or None
        except FileNotFoundError:
            return None

    def journal(self, kind: str, name: str) -> Journal:
        return FileJournal(self._journal_path(kind, name), self._make_folder)

    def journal_names(self, kind: str) -> list[str]:
        return sorted(unquote(name.removesuffix(".jsonl")) for name in _names_in(f"{self._private}/{kind}"))

    def remove_journal(self, kind: str, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._journal_path(kind, name))

    def _journal_path(self, kind: str, name: str) -> str:
        return f"{self._private}/{kind}/{_journal_file(name)}"

    @contextlib.contextmanager
    def exclusive(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        self._make_folder(f"{self._private}/locks")
        with open(f"{self._private}/locks/{file_name(name)}", "ab") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                is_ours = False
            else:
                is_ours = True
            yield is_ours

    def _make_folder(self, path: str) -> None:
        if not self._is_prepared:
            self._prepare()
        try:
            os.mkdir(path, 0o700)
        except FileExistsError:
            pass
        except FileNotFoundError:
            self._prepare()
            os.makedirs(path, 0o700, exist_ok=True)

    def _prepare(self) -> None:
        os.makedirs(self._runs, 0o700, exist_ok=True)
        os.makedirs(self._private, 0o700, exist_ok=True)
        if not os.path.exists(ignore := f"{self._runs}/.gitignore"):
            replace_file(ignore, b"*\n")
        self._is_prepared = True


@functools.lru_cache(maxsize=64)
def _journal_file(name: str) -> str:
    quoted = quote(name, safe="")
    return f"{quoted if len(quoted) < 240 else file_name(name)}.jsonl"


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []
