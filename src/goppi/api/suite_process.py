"""Carries out a suite in a fresh Python process, for a program that may have threads and so must not be forked."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence

from goppi.api.suite_work import SuiteRequest, SuiteWatcher, carry_out
from goppi.core.errors import ConfigError, GoppiError, NoWorkspace, Problem, ProviderError, describe_error
from goppi.suites.matrix_report import Report
from goppi.suites.running import Suite
from goppi.system.channel import Channel
from goppi.system.exiting import leaving_threads_behind

_START = "import sys; sys.path[:] = sys.argv[1:]; from goppi.api.suite_process import serve_suite; serve_suite()"


class WarningWatcher(SuiteWatcher):
    """Speaks through Python's warnings."""

    def warn(self, problems: Sequence[Problem]) -> None:
        for problem in problems:
            self.notify(str(problem))

    def notify(self, text: str) -> None:
        warnings.warn(text, stacklevel=1)


def carry_out_apart(request: SuiteRequest) -> Report:
    """If this process is interrupted or killed, the other stops as it would on Ctrl-C."""
    channel, theirs = Channel.pair()
    with contextlib.closing(theirs):
        command = [sys.executable, "-c", _START, *sys.path]
        process = subprocess.Popen(command, stdin=theirs.fileno(), stdout=2, start_new_session=True)
    try:
        channel.send(request)
        return _reply(channel)
    except KeyboardInterrupt:
        channel.hang_up()
        with contextlib.suppress(EOFError):
            return _reply(channel)
        raise
    except EOFError:
        raise ProviderError(f"The suite's process exited with {process.wait()}. Go on with resume='latest'.") from None
    finally:
        channel.close()
        process.wait()


def _reply(channel: Channel) -> Report:
    while isinstance(reply := channel.receive(), str):
        WarningWatcher().notify(reply)
    if isinstance(reply, tuple):
        kind, arguments = reply
        raise kind(*arguments)
    report: Report = reply
    return report


class _ReportingWatcher(WarningWatcher):
    def __init__(self, channel: Channel) -> None:
        self._channel, self._sending = channel, threading.Lock()
        self._is_running = False

    def notify(self, text: str) -> None:
        with self._sending, contextlib.suppress(EOFError):
            self._channel.send(text)

    @contextlib.contextmanager
    def watching(self, suites: Sequence[Suite], matrix_id: str | None) -> Iterator[None]:
        if self._channel.has_news(0):
            raise KeyboardInterrupt
        self._is_running = True
        threading.Thread(target=self._interrupt_at_hang_up, daemon=True).start()
        try:
            yield
        finally:
            self._is_running = False

    def _interrupt_at_hang_up(self) -> None:
        if self._channel.has_news(None) and self._is_running:
            os.kill(os.getpid(), signal.SIGINT)


def serve_suite() -> None:
    """The inside of the process. Its standard input is the channel, which no agent may read."""
    channel = Channel(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    del sys.argv[1:]
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with leaving_threads_behind(), contextlib.suppress(EOFError, KeyboardInterrupt):
        try:
            channel.send(carry_out(channel.receive(), _ReportingWatcher(channel), may_fork=True))
        except (GoppiError, OSError) as error:
            channel.send(_in_parts(error))


def _in_parts(error: Exception) -> tuple[type[Exception], tuple[object, ...]]:
    """Pickle cannot make an error again whose arguments are not its message."""
    if isinstance(error, ConfigError):
        return ConfigError, (error.problems,)
    if isinstance(error, NoWorkspace):
        return NoWorkspace, ()
    kind = next(each for each in type(error).__mro__ if each.__module__ in (GoppiError.__module__, "builtins"))
    return kind, (describe_error(error) if isinstance(error, GoppiError) else str(error),)
