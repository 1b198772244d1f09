"""Starts copies of this process as it was at one moment, each under a keeper."""

import contextlib
import functools
import gc
import importlib
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable

from goppi.system.channel import Channel
from goppi.system.keeper import Keeper, adopt_orphans, end_descendants, end_group, reap


class Forker:
    """Make it while this process has one thread and holds no lock. Copies then need load nothing again."""

    def __init__(self, serve: Callable[[Channel], None]) -> None:
        """Each copy calls `serve` with its end of `ForkedProcess.channel`."""
        self._channel, theirs = Channel.pair()
        sys.stdout.flush()
        sys.stderr.flush()
        gc.freeze()  # A collection in a copy would write to, and so duplicate, all of its memory.
        self._pid = _fork(lambda: _serve_forks(theirs, serve), closing=[self._channel])
        theirs.close()

    def start(self) -> "ForkedProcess":
        """For one thread at a time. Raises `EOFError` if the process that makes the copies was killed."""
        (channel, theirs), (keeper, keepers) = Channel.pair(), Channel.pair()
        with contextlib.closing(theirs), contextlib.closing(keepers):
            self._channel.send(descriptors=[theirs.fileno(), keepers.fileno()])
        return ForkedProcess(channel, keeper)

    def close(self) -> None:
        self._channel.hang_up()
        with contextlib.suppress(ChildProcessError):
            os.waitpid(self._pid, 0)
        self._channel.close()


class ForkerShare:
    """For one of several users of a `Forker`, which outlasts them. Each copy first receives `greeting`."""

    _starting = threading.Lock()

    def __init__(self, forker: Forker, greeting: object) -> None:
        self._forker, self._greeting = forker, greeting

    def start(self) -> "ForkedProcess":
        with self._starting:
            process = self._forker.start()
        process.channel.send(self._greeting)
        return process

    def close(self) -> None:
        """The forker is its owner's to close."""


class ForkedProcess:
    def __init__(self, channel: Channel, keeper: Channel) -> None:
        self.channel, self._keeper = channel, keeper
        self.started = time.time()
        self._ending = threading.Lock()
        self._exit_code: int | None = None

    def end(self, patience: float) -> int:
        """Hangs up, and kills it after `patience` seconds. Returns once all that it started is gone."""
        self.channel.hang_up()
        if not patience:
            self._keeper.hang_up()  # Another thread may be waiting patiently.
        with self._ending:
            if self._exit_code is None:
                self._exit_code = self._wait(patience)
                self._keeper.close()
                self.channel.close()
            return self._exit_code

    def _wait(self, patience: float) -> int:
        pid = 0
        try:
            pid = self._keeper.receive()
            if not self._keeper.has_news(patience):
                self._keeper.hang_up()
            return int(self._keeper.receive())
        except EOFError:  # The keeper was killed.
            if pid:
                end_descendants(pid)
                end_group(pid)
            return -signal.SIGKILL


def _fork(work: Callable[[], None], closing: list[Channel]) -> int:
    """The copy never returns into its parent's code."""
    if pid := os.fork():
        return pid
    try:
        os.setsid()  # What is sent to goppi's group must leave the keepers to clean up.
        for channel in closing:
            channel.close()
        work()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _serve_forks(requests: Channel, serve: Callable[[Channel], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
    importlib.import_module("ctypes")  # Once, for every keeper.
    with contextlib.suppress(EOFError):
        while True:
            served, kept = map(Channel, requests.receive_with_descriptors()[1])
            _fork(functools.partial(_keep, kept, served, serve), closing=[requests])
            served.close()
            kept.close()
            reap()
    with contextlib.suppress(ChildProcessError):  # So that `time goppi run` counts the copies' work.
        while True:
            os.wait()


def _keep(kept: Channel, served: Channel, serve: Callable[[Channel], None]) -> None:
    adopt_orphans()
    pid = _fork(lambda: serve(served), closing=[kept])
    served.close()
    keeper, exit_code = Keeper(kept), None
    with contextlib.suppress(EOFError):
        kept.send(pid)
        exit_code = keeper.wait(pid)
    if exit_code is None:
        os.kill(pid, signal.SIGSTOP)  # It must not go on with its trial when it sees its children end.
    end_descendants()
    end_group(pid)
    reap()
    with contextlib.suppress(EOFError):
        kept.send(-signal.SIGKILL if exit_code is None else exit_code)
