"""Starts work that nobody waits for, and that outlives its starter."""

import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping


def start_module(module: str, *arguments: str, stdin: bytes = b"", environ: Mapping[str, str] | None = None) -> None:
    """Runs `python -m module`. It shares no stream with us, since a host waits until a hook's streams close."""
    with tempfile.TemporaryFile() as given:
        given.write(stdin)
        given.seek(0)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *arguments],
            stdin=given,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=environ,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()  # A long-lived starter would collect zombies.
