"""Runs `goppi resume` for a suspended run, in a process that does not depend on the server's."""

import re
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from goppi.engine.engine import Engine
from goppi.runtimes.conversation import load_checkpoint
from goppi.workflows.status import workflow_status

_REPORT = re.compile(rb'\{\s*"(?!error")')
_ERROR_CHARACTERS = 2000


def resume_target(engine: Engine, run_id: str) -> str | None:
    """What `goppi resume` would continue: the run, or a trial's suite. None if goppi holds no suspended agent."""
    if workflow := workflow_status(engine, run_id):
        return None if workflow.status in ("passed", "running") else run_id
    if load_checkpoint(engine.store, run_id) is None:
        return None
    trial = engine.state(run_id).trial
    return trial.suite_id if trial else run_id


class Resumer:
    def __init__(self, workspace: Path | None) -> None:
        self._options = ["-w", str(workspace)] if workspace else []
        self._lock = threading.Lock()
        self._is_asked_again: dict[str, bool] = {}
        """By target, while it runs. A ticket that is answered meanwhile needs one more resume."""
        self._errors: dict[str, str] = {}

    def is_running(self, target: str | None) -> bool:
        return target in self._is_asked_again

    def error(self, target: str | None) -> str | None:
        """Why the last resume could not do its work."""
        return self._errors.get(target or "")

    def refuse(self, target: str, reason: str) -> None:
        self._errors[target] = reason

    def start(self, target: str) -> None:
        with self._lock:
            was_running = self._is_asked_again[target] = self.is_running(target)
            self._errors.pop(target, None)
        if not was_running:
            threading.Thread(target=self._work, args=[target], daemon=True).start()

    def _work(self, target: str) -> None:
        while True:
            try:
                error = self._resume(target)
            except OSError as failure:
                error = str(failure)
            with self._lock:
                if self._is_asked_again.pop(target):
                    self._is_asked_again[target] = False
                    continue
                if error:
                    self._errors[target] = error
                return

    def _resume(self, target: str) -> str | None:
        # A session of its own and no pipe: stopping the server must not cut an approved action off halfway.
        command = [sys.executable, "-P", "-m", "goppi", "resume", *self._options, "--json", "--", target]
        with tempfile.TemporaryFile() as report, tempfile.TemporaryFile() as errors:
            finished = subprocess.run(
                command, stdin=subprocess.DEVNULL, stdout=report, stderr=errors, start_new_session=True
            )
            report.seek(0)
            if _REPORT.match(report.read(100)):  # Whatever the run came to, it is in its report.
                return None
            errors.seek(0)
            return errors.read().decode(errors="replace")[-_ERROR_CHARACTERS:] or f"Exit code {finished.returncode}."
