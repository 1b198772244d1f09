"""What the hook client does when no resident answers: it starts one, or else has the event decided without one.

Like the client it runs without site-packages, so it imports nothing from goppi.
"""

import contextlib
import fcntl
import os
import socket
import subprocess
import sys
import time
from types import ModuleType

_ENGINE = [sys.executable, "-E", "-P", "-m", "goppi.api.resident"]
_LONGEST_SECONDS = 590  # Hooks are installed with a limit of 600, after which some hosts run the call.


def answer(client: ModuleType, request: bytes, error: OSError, started: float) -> bytes:
    is_absent = isinstance(error, FileNotFoundError | ConnectionRefusedError)
    if is_absent and os.environ.get("GOPPI_RESIDENT") != "0":
        with contextlib.suppress(OSError):
            return _ask_new_resident(client, request)
    try:
        left = started + _LONGEST_SECONDS - os.times().elapsed
        alone = subprocess.run([*_ENGINE, "once"], input=request, capture_output=True, timeout=left)
    except subprocess.TimeoutExpired:
        sys.exit("goppi: the engine did not answer in time.")
    if alone.returncode:
        last_words = alone.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        sys.exit(f"goppi: the engine did not start: {last_words or f'exit code {alone.returncode}'}")
    return alone.stdout


def _ask_new_resident(client: ModuleType, request: bytes) -> bytes:
    path = client.socket_path(os.environb)
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    if not client.is_private(os.path.dirname(path)):
        raise PermissionError(path)
    for _ in range(200):
        _start_if_elected(path, client.SHARED.split(), os.urandom(client.KEY_BYTES))
        try:
            return bytes(client.ask(path, request))
        except (FileNotFoundError, ConnectionRefusedError):  # Another client is starting it, or it is leaving.
            time.sleep(0.01)
    raise TimeoutError(path)


def _start_if_elected(path: str, shared: list[bytes], key: bytes) -> None:
    """The socket listens before the resident has started, so every client can queue on it at once."""
    with open(f"{path}.lock", "ab") as lock, socket.socket(socket.AF_UNIX) as listener:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        lock.truncate(0)  # The id in it is a dead resident's, and may be another process's by now.
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        with open(f"{path}.key", "wb") as file:
            file.write(key)
        listener.bind(path)
        listener.listen(512)
        kept = [*shared, b"PATH", b"TMPDIR", b"GOPPI_RESIDENT_IDLE_SECONDS"]
        resident = subprocess.Popen(
            [*_ENGINE, str(listener.fileno())],
            cwd="/",
            env={name: os.environb[name] for name in kept if name in os.environb},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=(listener.fileno(), lock.fileno()),
            start_new_session=True,
        )
        lock.write(b"%d\n" % resident.pid)
