"""Keeps what a trial's agent starts inside that trial, where stubs apply.

MCP clients drop `GOPPI_RUN_ID` from a gateway's environment, a plain thread drops the current run, and a Temporal
worker may be anywhere.
"""

import contextlib
import fcntl
import glob
import os
import re
import subprocess
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from goppi.calls.current import CURRENT_RUN
from goppi.calls.trial_threads import following_threads, replacing, run_that_started_thread
from goppi.core.decisions import Vote
from goppi.core.events import Event
from goppi.engine.faults import record_fault
from goppi.system.startup.sitecustomize import WorkflowMarker

if TYPE_CHECKING:
    from goppi.calls.run import Run

_GATEWAY = re.compile(r"\bgoppi\b.*\bmcp\b", re.S)


class _Hosting:
    """Counts the suites in this process, which share one mark."""

    def __init__(self) -> None:
        self._count, self._counting, self._undo = 0, threading.Lock(), contextlib.ExitStack()
        self._process = 0
        self.agents_at_work: set[Run] = set()
        """The runs of the trials whose Python agent is running in this process."""

    @property
    def is_forked(self) -> bool:
        return self.is_active and os.getpid() != self._process

    @property
    def is_active(self) -> bool:
        return self._count > 0

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._counting:
            if not self._count:
                self._process = os.getpid()
                self._undo.enter_context(_marked())
                self._undo.enter_context(following_threads())
                self._undo.enter_context(_wrapping(subprocess.Popen, "__init__", _name_trial_to_gateway))
                marker = WorkflowMarker(_current_trial)
                marker.start()
                self._undo.callback(marker.stop)
            self._count += 1
        try:
            yield
        finally:
            with self._counting:
                self._count -= 1
                if not self._count:
                    self._undo.close()


hosting_trials = _Hosting()
"""A context manager for as long as this process runs trials."""


def stray_votes(run: "Run", tool_name: str) -> list[Vote]:
    """Refuses a call that an agent makes in a suite's process but outside its trial."""
    return [refuse_stray(tool_name)] if hosting_trials.is_active and not run.state.trial else []


def refuse_stray(tool_name: str) -> Vote:
    """The call may be that of any trial in progress, so none of them can be graded."""
    reason = (
        f"{tool_name} is called under a suite but in none of its trials, so no stub would apply. On another thread, "
        "run the agent inside `with task.run.active():`. Give another process GOPPI_RUN_ID=task.run.id and "
        "GOPPI_WORKSPACE. Start a Temporal workflow with `id=task.run.id`."
    )
    for run in list(hosting_trials.agents_at_work):
        record_fault(
            run.engine, Event(event="pre_tool_use", run_id=run.run_id, tool_name=tool_name), reason, run.caller
        )
    return Vote("block", reason, "outside_trial", "trials")


class Ancestors:
    """The processes above this one, or the process `pid` and those above it."""

    def __init__(self, pid: int | None = None) -> None:
        import psutil

        process = psutil.Process(pid)
        self._processes = [process, *process.parents()] if pid else process.parents()
        self._marks = [_mark(process.pid) for process in self._processes]

    def host_trials(self) -> bool:
        return any(map(_is_held, self._marks))

    def trial_variables(self) -> dict[str, str]:
        """goppi's variables as the trial's agent got them. Only processes that a suite started are read."""
        import psutil

        depth = next((depth for depth, mark in enumerate(self._marks) if _is_held(mark)), 0)
        for process in self._processes[:depth]:
            with contextlib.suppress(psutil.Error):
                if "GOPPI_RUN_ID" in (environ := process.environ()):
                    return {name: value for name, value in environ.items() if name.startswith("GOPPI_")}
        return {}


def is_any_suite_running() -> bool:
    return any(map(_is_held, glob.iglob(_mark("*"))))


def trial_of_process(pid: int, alive_at: float) -> str | None:
    """The run of the trial whose agent this process belongs to, if any.

    Raises `ProcessLookupError` if it is gone, or newer than the time `alive_at`.
    """
    import psutil

    with contextlib.suppress(psutil.Error):
        if psutil.Process(pid).create_time() <= alive_at + 2:  # Both clocks are read to the second.
            ancestors = Ancestors(pid)
            trial = ancestors.trial_variables().get("GOPPI_RUN_ID")
            if trial or not ancestors.host_trials():  # Under a suite, one that has just exited has no variables.
                return trial
    raise ProcessLookupError(pid)


def _mark(pid: int | str) -> str:
    # Not under TMPDIR or HOME, which a client or a runtime may change on the way down.
    return f"/tmp/goppi-{os.getuid()}-trials-{pid}"


@contextlib.contextmanager
def _marked() -> Iterator[None]:
    """The lock is the mark, so a file that kill -9 left behind means nothing."""
    path = _mark(os.getpid())
    with open(os.open(path, os.O_CREAT | os.O_NOFOLLOW, 0o600)) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            Path(path).unlink(missing_ok=True)


def _is_held(mark: str) -> bool:
    if os.access(mark, os.R_OK):
        try:
            with open(mark) as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False


def _wrapping(
    owner: type, method: str, amend: Callable[["Run", tuple[Any, ...], dict[str, Any]], None]
) -> contextlib.AbstractContextManager[None]:
    """Python agents share one process and one environment, so only the code that starts something knows its trial."""

    def wrap(original: Callable[..., Any]) -> Callable[..., Any]:
        def start(self: Any, *values: Any, **options: Any) -> Any:
            if run := CURRENT_RUN.get():
                amend(run, values, options)
            return original(self, *values, **options)

        return start

    return replacing(owner, method, wrap)


def _name_trial_to_gateway(run: "Run", values: tuple[Any, ...], options: dict[str, Any]) -> None:
    if _GATEWAY.search(str(values[0] if values else options.get("args"))) and run.state.trial:
        given = os.environ if options.get("env") is None else options["env"]
        options["env"] = {**given, **run.variables()}


def _current_trial() -> str | None:
    run = CURRENT_RUN.get() or run_that_started_thread()
    return run.run_id if run and run.state.trial else None
