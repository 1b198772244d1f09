"""Ends a process that still has threads, such as those of an agent that hangs or was interrupted."""

import atexit
import contextlib
import gc
import io
import os
import sys
import threading
from collections.abc import Iterator

_PATIENCE_SECONDS = 2
_WRITERS = (io.BufferedWriter, io.BufferedRandom, io.TextIOWrapper)


@contextlib.contextmanager
def leaving_threads_behind() -> Iterator[None]:
    """Around a whole program. Python would wait for some threads forever, and abort on ending one inside RE2."""
    exit_code = 1

    @atexit.register  # Before any other, so that it runs last.
    def leave() -> None:
        if threading.active_count() > 1:
            from goppi.system.processes import end_running_processes

            _flush_open_files()
            end_running_processes()  # Those threads may have started more.
            os._exit(exit_code)

    try:
        yield
        exit_code = 0
    except SystemExit as leaving:
        exit_code = leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None)
        raise
    finally:
        if any(not thread.daemon for thread in threading.enumerate() if thread is not threading.main_thread()):
            timer = threading.Timer(_PATIENCE_SECONDS, leave)
            timer.daemon = True
            timer.start()


def forget_parents_exit() -> None:
    """For a forked process: what its parent has arranged for its own exit is not for this one to do."""
    atexit._clear()


def leave_forked_process(waits_for_threads: bool) -> None:
    """Does what Python does at an exit, without returning through the code of the parent."""
    if waits_for_threads:
        ending = threading.Thread(target=_join_threads, daemon=True)
        ending.start()
        ending.join(_PATIENCE_SECONDS)
    atexit._run_exitfuncs()
    _flush_open_files()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    os._exit(0)


def _join_threads() -> None:
    for stop_pools in reversed(threading._threading_atexits):  # type: ignore[attr-defined]
        stop_pools()
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.main_thread():
            thread.join()


def _flush_open_files() -> None:
    """Not an agent's pipes: a thread that is stuck writing to one holds its lock."""
    for each in gc.get_objects():
        if issubclass(type(each), _WRITERS):
            with contextlib.suppress(OSError, ValueError):
                if each.seekable() or each in (sys.stdout, sys.stderr):
                    each.flush()
