"""Runs goppi as a user and a host do: as processes, with an environment that holds only what the test gives."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from goppi.api.resident import resident_pid

GOPPI = Path(sys.executable).with_name("goppi")


def goppi(*arguments, cwd, environ, expect=0, stdin=""):
    command = [GOPPI, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=environ, input=stdin, capture_output=True, text=True, timeout=200)
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def end_resident(environ):
    """Kills the resident engine that hooks with this environment have started, and returns its id."""
    if pid := resident_pid(environ):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        while resident_pid(environ) == pid:
            time.sleep(0.005)
    return pid
