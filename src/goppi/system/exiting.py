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


def _flush_open_files() -> None:
    """Not an agent's pipes: a thread that is stuck writing to one holds its lock."""
    for each in gc.get_objects():
        if issubclass(type(each), _WRITERS):
            with contextlib.suppress(OSError, ValueError):
                if each.seekable() or each in (sys.stdout, sys.stderr):
                    each.flush()
