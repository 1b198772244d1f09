"""`goppi worker` processes, each in a copy of the project with a home and a temporary folder of its own."""

import contextlib
import os
import shutil
import subprocess

from support.projects import GOPPI
from support.waiting import wait_until


@contextlib.contextmanager
def worker(project_root, machine, *options, change=lambda root: None):
    """Yields the process once it is ready. It logs to `machine`/log."""
    root = shutil.copytree(project_root, machine / "project", ignore=shutil.ignore_patterns("runs"))
    change(root)
    environ = {"PATH": os.environ["PATH"], "HOME": str(machine), "TMPDIR": str(machine)}
    with (machine / "log").open("wb") as log:
        process = subprocess.Popen([*GOPPI, "worker", *map(str, options)], cwd=root, env=environ, stderr=log)
    try:
        wait_until(lambda: process.poll() is not None or "Ready" in (machine / "log").read_text())
        assert process.poll() is None, (machine / "log").read_text()
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        finally:
            process.kill()
