"""Keeps standard output goppi's own while an agent works in this process."""

import contextlib
import io
import os
import sys
import threading
from collections.abc import Iterator

from goppi.calls.trial_threads import guarding_exit
from goppi.runtimes.agent_process import agents_in_processes
from goppi.system.keeper import adopt_orphans, descendants, end_descendants, has_children


class _OwnStdout(io.TextIOWrapper):
    def write(self, text: str) -> int:
        """An agent that has timed out may print yet."""
        return super().write(text) if threading.current_thread() is threading.main_thread() else sys.stderr.write(text)


@contextlib.contextmanager
def agent_at_work(*, is_one_run: bool = False) -> Iterator[None]:
    """What an agent or its children print goes to stderr, and its children end with the block.

    A Python agent that `is_one_run` or a workflow's gets a process of its own. A suite has its workers.
    """
    own = sys.stdout
    if is_program := own is sys.__stdout__:
        sys.stdout.flush()
        own = _OwnStdout(open(os.dup(1), "wb"), encoding="utf-8", errors="replace")  # noqa: SIM115
        os.dup2(2, 1)
    sys.stdout = sys.stderr
    try:
        # An agent may move into its work directory, which is then removed.
        with (
            contextlib.chdir("."),
            guarding_exit(),
            _ending_children() if is_program else contextlib.nullcontext(),
            agents_in_processes() if is_program and is_one_run else contextlib.nullcontext(),
        ):
            yield
    finally:
        sys.stdout = own


@contextlib.contextmanager
def _ending_children() -> Iterator[None]:
    """A script that ends in `exec goppi` may have handed it children, which are not the agent's."""
    earlier = [process.pid for process in descendants()] if has_children() else []
    if not earlier:  # Or their orphans would come here too.
        adopt_orphans()
    try:
        yield
    finally:
        end_descendants(spared=earlier)
