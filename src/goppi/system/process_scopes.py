"""Ties processes to a trial or a workflow's step, so that they end with it however it ends."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from goppi.system.channel import Channel
from goppi.system.keeper import end_descendants, end_group

CURRENT_SCOPE: "ContextVar[ProcessScope | None]" = ContextVar("goppi_process_scope", default=None)

_START = "import sys; sys.path += sys.argv[2:]; from goppi.system import keeper; keeper.keep_commands(int(sys.argv[1]))"
_KEEPER = ("-X", "utf8", "-ISBc", _START)
_CLOCK_SLACK_SECONDS = 2

keeper_ids: set[int] = set()


class ProcessOwner:
    """A suite, a workflow or a single run. Its `name` is the same in each process that works on it."""

    def __init__(self, name: str) -> None:
        # Not in the store, which other machines may share, and not under TMPDIR, which a resume may have changed.
        self._ledger = f"/tmp/goppi-{os.getuid()}-processes-{name}"
        self.idle_keepers: list[KeeperHandle] = []

    @contextlib.contextmanager
    def sole_copy(self) -> Iterator[None]:
        """For the holder of the owner's lock. Ends what an earlier holder left, if its keepers were killed too."""
        with (
            contextlib.suppress(OSError),
            open(os.open(self._ledger, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600), "r+") as ledger,
        ):
            if os.fstat(ledger.fileno()).st_uid == os.getuid():
                for line in ledger.readlines():
                    _end_noted(line)
        try:
            yield
        finally:
            self.close()
            with contextlib.suppress(OSError):
                os.unlink(self._ledger)

    def note(self, pid: int, started: float) -> None:
        with (
            contextlib.suppress(OSError),
            open(os.open(self._ledger, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW), "ab") as ledger,
        ):
            ledger.write(b"%d %.2f\n" % (pid, started))

    def close(self) -> None:
        _end_all(self.idle_keepers)


class ProcessScope:
    """Inside `with`, `run_process` starts commands under keepers. What they leave running ends with the block."""

    def __init__(self, owner: ProcessOwner) -> None:
        self._owner = owner
        self._keepers: list[KeeperHandle] = []
        self._inner: ProcessScope | None = None

    def __enter__(self) -> "ProcessScope":
        self._token = CURRENT_SCOPE.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        CURRENT_SCOPE.reset(self._token)
        self.end()

    def inner(self) -> "ProcessScope":
        """For commands whose leftovers must end sooner than this scope does."""
        self._inner = ProcessScope(self._owner)
        return self._inner

    def end(self) -> None:
        """May be called from any thread."""
        if self._inner:
            self._inner.end()
        if self._keepers:
            _end_all(self._keepers)

    def start(self, options: dict[str, Any], streams: Sequence[int]) -> "KeeperHandle":
        keeper = self._idle_keeper() or KeeperHandle()
        self._keepers.append(keeper)
        self._owner.note(keeper.process.pid, keeper.started)
        keeper.start(options, streams)
        self._owner.note(keeper.pid, time.time())
        return keeper

    def finish(self, keeper: "KeeperHandle") -> None:
        """A keeper stays while its command has left something running, such as a server for the next command."""
        if keeper.exit_code is None or keeper.is_free:
            with contextlib.suppress(ValueError):  # The scope has ended it meanwhile.
                self._keepers.remove(keeper)
                self._owner.idle_keepers.append(keeper) if keeper.is_free else keeper.end()

    def _idle_keeper(self) -> "KeeperHandle | None":
        with contextlib.suppress(IndexError):
            while (keeper := self._owner.idle_keepers.pop()).process.poll() is not None:
                keeper.end()
            return keeper
        return None


class KeeperHandle:
    """goppi's end of a process that runs `keeper.keep_commands`."""

    def __init__(self) -> None:
        self._channel, theirs = Channel.pair()
        with contextlib.closing(theirs):
            self.process = subprocess.Popen(
                [sys.executable, *_KEEPER, str(theirs.fileno()), str(Path(__file__).parents[2]), *sys.path],
                cwd="/",
                # Only what Python may need in order to start, as a command can read its parent's variables.
                env={name: value for name, value in os.environ.items() if name.endswith("LD_LIBRARY_PATH")},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        keeper_ids.add(self.process.pid)
        self.started, self.pid, self.is_free = time.time(), 0, False
        self.exit_code: int | None = None

    def start(self, options: dict[str, Any], streams: Sequence[int]) -> None:
        self.exit_code, self.is_free = None, False
        try:
            self._channel.send(options, streams)
            started = self._channel.receive()
        except EOFError:
            raise OSError("The process that was to start the command has ended.") from None
        if isinstance(started, Exception):
            raise started
        self.pid = started

    def wait(self, seconds: float | None) -> int | None:
        try:
            if not self._channel.has_news(seconds):
                return None
            exit_code, has_orphans = self._channel.receive()
        except (EOFError, OSError, ValueError):  # The keeper was killed, or the scope has ended.
            end_descendants(self.pid)
            end_group(self.pid)
            exit_code, has_orphans = None, True
        self.exit_code = -signal.SIGKILL if exit_code is None else exit_code
        self.is_free = exit_code is not None and not has_orphans
        return self.exit_code

    def hang_up(self) -> None:
        self._channel.hang_up()

    def end(self) -> None:
        self.hang_up()
        self.process.wait()
        self._channel.close()
        keeper_ids.discard(self.process.pid)


def _end_all(keepers: list[KeeperHandle]) -> None:
    for keeper in keepers.copy():
        keeper.hang_up()
    with contextlib.suppress(IndexError):
        while True:
            keepers.pop().end()


def _end_noted(line: str) -> None:
    """The time tells the process from a later one with the same id."""
    import psutil

    with contextlib.suppress(psutil.Error, ValueError, ProcessLookupError):
        pid, started = line.split()
        process = psutil.Process(int(pid))
        if abs(process.create_time() - float(started)) <= _CLOCK_SLACK_SECONDS and os.getsid(int(pid)) == int(pid):
            process.suspend()  # Or a script would go on to its next line.
            end_descendants(process.pid)
            end_group(process.pid)
