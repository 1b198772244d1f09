"""The resident engine, which spares each hook call the start of Python and the loading of the policy.

It holds only caches, so it may be killed at any time. hook_fallback.py starts it with a socket that already listens.
"""

import contextlib
import fcntl
import functools
import gc
import importlib
import marshal
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Mapping
from typing import NoReturn

from goppi.api.hook_client import KEY_BYTES, socket_path
from goppi.api.hooks import HookEngines, answer_hook
from goppi.system.processes import end_running_processes
from goppi.system.streams import protected_stdout

IDLE_SECONDS = 120
_CHECK_SECONDS = 2


def answer_request(request: bytes, engines: HookEngines) -> bytes:
    host, cwd, variables, given = marshal.loads(request)
    environ = {
        name.decode(errors="surrogateescape"): value.decode(errors="surrogateescape")
        for name, value in variables.items()
    }
    return answer_hook(host, given, cwd, environ, engines)


class Resident:
    """One thread always waits for the next client, so a slow check delays no other call."""

    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener
        with open(f"{listener.getsockname()}.key", "rb") as key:
            self._key = key.read()
        self._engines = HookEngines()
        self._counting = threading.Lock()
        self._waiting = 0
        self._busy = 0
        self._last_used = time.monotonic()

    def serve(self, idle_seconds: float) -> None:
        """Returns once it has been idle, or once its socket is gone and no client can find it."""
        path = self._listener.getsockname()
        inode = _inode(path)
        self._add_thread()
        while self._busy or (_inode(path) == inode and time.monotonic() - self._last_used < idle_seconds):
            time.sleep(min(_CHECK_SECONDS, idle_seconds))
        if _inode(path) == inode:
            os.unlink(path)

    def _add_thread(self) -> None:
        self._waiting += 1
        threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        while True:
            try:
                connection, _ = self._listener.accept()
            except OSError:  # Such as too many open files. The next client starts a new resident.
                _leave()
            with self._counting:
                self._waiting -= 1
                self._busy += 1
                if not self._waiting:
                    self._add_thread()
            # Whatever goes wrong, the client gets no whole answer, and has the event decided elsewhere.
            with connection, contextlib.suppress(BaseException):
                self._answer(connection)
            with self._counting:
                self._waiting += 1
                self._busy -= 1
                self._last_used = time.monotonic()
            _load_snapshots()

    def _answer(self, connection: socket.socket) -> None:
        connection.settimeout(30)
        request = b"".join(iter(lambda: connection.recv(1 << 17), b""))
        if request[:KEY_BYTES] != self._key:
            return
        connection.sendall(b"+")  # It fails if the client has given up, so that no event is decided twice.
        connection.sendall(answer_request(request[KEY_BYTES:], self._engines) + b"\0")


@functools.cache
def _load_snapshots() -> None:
    """While the model thinks, so that the first call which may write need not wait for it."""
    with contextlib.suppress(ImportError):
        for name in ("engine.losses", "core.secrets.hiding"):
            importlib.import_module(f"goppi.{name}")


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


def resident_pid(environ: Mapping[str, str]) -> int | None:
    """The process that serves hooks started with this environment, if one is running."""
    path = socket_path({os.fsencode(name): os.fsencode(value) for name, value in environ.items()})
    try:
        with open(f"{path}.lock", "rb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(lock.read())
    except (OSError, ValueError):
        pass
    return None


def _leave(*_: object) -> NoReturn:
    end_running_processes()
    os._exit(0)


def main(argument: str) -> None:
    if argument == "once":
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with protected_stdout() as out:
            out.write(answer_request(sys.stdin.buffer.read(), HookEngines()))
        return
    signal.signal(signal.SIGTERM, _leave)
    gc.freeze()
    idle_seconds = float(os.environ.get("GOPPI_RESIDENT_IDLE_SECONDS") or IDLE_SECONDS)
    Resident(socket.socket(fileno=int(argument))).serve(idle_seconds)
    _leave()


if __name__ == "__main__":
    main(sys.argv[1])
