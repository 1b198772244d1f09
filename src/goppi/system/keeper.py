"""A small process between goppi and one that it starts. When goppi hangs up or dies, it ends all that is below it.

On Linux it adopts orphans, so neither `setsid` nor a double fork gets a process out from under it.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from goppi.system.channel import Channel

if TYPE_CHECKING:
    import psutil

_PR_SET_CHILD_SUBREAPER = 36
_RESIDENT = "goppi.api.resident"
_PATIENCE_SECONDS = 5


class Keeper:
    """Makes this process a keeper."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)

    def wait(self, child: int | None = None) -> int | None:
        """The child's exit code. None if the channel has news first. Raises `EOFError` after SIGTERM."""
        while (code := reap().get(child or 0)) is None:
            if self._signals not in select.select([self._channel.fileno(), self._signals], [], [])[0]:
                return None
            if signal.SIGTERM in os.read(self._signals, 4096):
                raise EOFError
        return code


def adopt_orphans() -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def has_children() -> bool:
    """Quick, and it may say yes in vain."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    except AttributeError:  # macOS has no waitid before Python 3.13.
        pass
    return True


def descendants(pid: int | None = None, spared: Collection[int] = ()) -> "list[psutil.Process]":
    """Those that live. A resident engine is left out: whoever happened to start it, it serves others too."""
    import psutil

    found, left_out = [], set(spared)
    with contextlib.suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if not left_out.isdisjoint((process.pid, process.ppid())) or _RESIDENT in process.cmdline():
                    left_out.add(process.pid)
                elif process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
    return found


def end_descendants(pid: int | None = None, spared: Collection[int] = ()) -> None:
    """Returns once they are gone. One may start another just before it is ended, so this looks again."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (pid or has_children()) and time.monotonic() < deadline:
        if not [process for process in descendants(pid, spared) if _kill(process)]:
            return


def end_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def start_command(options: dict[str, Any], streams: list[int]) -> "subprocess.Popen[bytes]":
    given, out, err = streams
    return subprocess.Popen(**options, stdin=given, stdout=out, stderr=err, start_new_session=True)


def keep_commands(descriptor: int) -> None:
    """Runs one command at a time. For each it sends the process id, then the exit code and whether anything is left."""
    adopt_orphans()
    keeper = Keeper(channel := Channel(descriptor))
    with contextlib.suppress(EOFError):
        while keeper.wait() is None:
            options, streams = channel.receive_with_descriptors()
            try:
                process = start_command(options, streams)
            except (OSError, ValueError, subprocess.SubprocessError) as error:
                channel.send(error)
                continue
            finally:
                for stream in streams:
                    os.close(stream)
            try:
                channel.send(process.pid)
                process.returncode = keeper.wait(process.pid)
            finally:
                if process.returncode is None:  # First, while those that have left the group still have a parent.
                    end_descendants()
                end_group(process.pid)
            channel.send((process.returncode, has_children()))
    end_descendants()
    reap()


def _kill(process: "psutil.Process") -> bool:
    import psutil

    with contextlib.suppress(psutil.AccessDenied):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
        return True
    return False


def reap() -> dict[int, int]:
    codes = {}
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    return codes
