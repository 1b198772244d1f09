"""Runs commands so that nothing they start outlives them."""

import contextlib
import functools
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from msgspec import Struct

from goppi.system.keeper import end_descendants, end_group, start_command
from goppi.system.process_scopes import CURRENT_SCOPE, ProcessScope

MAX_OUTPUT_BYTES = 16 * 1024 * 1024
MAX_JUDGED_BYTES = 256 * 1024 * 1024
"""For output on which a verdict depends."""

Wait = Callable[[float | None], int | None]
"""Waits for some seconds, and gives the exit code if the process has ended."""

_running: set[Callable[[], None]] = set()


class Finished(Struct, frozen=True):
    exit_code: int | None
    """None after a time-out."""
    stdout: str
    stderr: str
    is_cut: bool = False
    """The middle of `stdout` is missing."""

    def failure(self) -> str:
        """How it ended and its last words, for a message."""
        ending = "timed out" if self.exit_code is None else f"exited with {self.exit_code}"
        last_words = (self.stderr or self.stdout).strip()[-600:]
        return f"{ending}: {last_words}" if last_words else ending


def run_process(
    command: str | Sequence[str],
    *,
    cwd: str | Path,
    environ: Mapping[str, str],
    timeout: float | None,
    stdin: bytes = b"",
    merge_stderr: bool = False,
    until: Callable[[], bool] | None = None,
    most_bytes: int = MAX_OUTPUT_BYTES,
    before_exec: Callable[[], None] | None = None,
    folder: str | None = None,
) -> Finished:
    """Runs a shell command or an argument list in its own process group, which ends when it does.

    Inside a `ProcessScope`, what leaves that group ends with the scope.
    Of a longer stream than `most_bytes`, both ends are kept. Raises `OSError` if the program cannot start.
    Once `until` holds, the process is ended as at a time-out. `folder` holds the files behind its streams.
    `before_exec` is called in the new process. Inside a scope it gets there by `pickle`.
    """
    # Files, not pipes: a background child that keeps a pipe open would hold us until the time-out.
    with (
        tempfile.TemporaryFile(dir=folder) as given,
        tempfile.TemporaryFile(dir=folder) as out,
        tempfile.TemporaryFile(dir=folder) as err,
    ):
        given.write(stdin)
        given.seek(0)
        streams = [given.fileno(), out.fileno(), (out if merge_stderr else err).fileno()]
        options = {
            "args": command if isinstance(command, str) else list(map(os.fspath, command)),
            "shell": isinstance(command, str),
            "cwd": os.path.abspath(cwd),
            "env": {os.fsencode(name): os.fsencode(value) for name, value in environ.items()},
            "preexec_fn": before_exec,
        }
        with _kept(scope, options, streams) if (scope := CURRENT_SCOPE.get()) else _direct(options, streams) as wait:
            exit_code = _wait_until(wait, timeout, until) if until else wait(timeout)
        return Finished(exit_code, _text(out, most_bytes), _text(err, MAX_OUTPUT_BYTES), _size(out) > most_bytes)


def end_running_processes() -> None:
    """For Ctrl-C, which the terminal does not deliver to other process groups."""
    for end in list(_running):
        end()


@contextlib.contextmanager
def _kept(scope: ProcessScope, options: dict[str, Any], streams: list[int]) -> Iterator[Wait]:
    keeper = scope.start(options, streams)
    _running.add(keeper.hang_up)
    try:
        yield keeper.wait
    finally:
        _running.discard(keeper.hang_up)
        scope.finish(keeper)


@contextlib.contextmanager
def _direct(options: dict[str, Any], streams: list[int]) -> Iterator[Wait]:
    process = start_command(options, streams)
    _running.add(end := functools.partial(end_group, process.pid))
    try:
        yield functools.partial(_wait, process)
    finally:
        if process.returncode is None:
            # Some leave the group: `timeout`, `setsid` and a shell with job control each start one of their own.
            process.send_signal(signal.SIGSTOP)
            end_descendants(process.pid)
        end()
        _running.discard(end)
        process.wait()


def _wait(process: subprocess.Popen[bytes], timeout: float | None) -> int | None:
    try:
        return process.wait(None if timeout is None else max(timeout, 0))
    except subprocess.TimeoutExpired:
        return None


def _wait_until(wait: Wait, timeout: float | None, until: Callable[[], bool]) -> int | None:
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while (exit_code := wait(0.1)) is None and time.monotonic() < deadline and not until():
        pass
    return exit_code


def _size(stream: IO[bytes]) -> int:
    return stream.seek(0, os.SEEK_END)


def _text(stream: IO[bytes], most: int) -> str:
    size = _size(stream)
    stream.seek(0)
    if size <= most:
        return stream.read(size).decode(errors="replace")
    half = min(most, MAX_OUTPUT_BYTES) // 2
    start = stream.read(half)
    stream.seek(size - half)
    return (start + b"\n[%d bytes cut]\n" % (size - 2 * half) + stream.read(half)).decode(errors="replace")
