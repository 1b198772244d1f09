"""Whether a process is working on a suite. A trial's own trace cannot tell that it was killed."""

import contextlib
from collections.abc import Iterator

from goppi.core.errors import GoppiError
from goppi.core.storage import Store

_LOOKING = "looking-at-suites"
"""To see whether a suite runs, a reader takes its lock for a moment. Nobody may mistake that reader for the suite."""


@contextlib.contextmanager
def try_lock(store: Store, suite_id: str) -> Iterator[bool]:
    """The sole right to work on a suite. False, at once, while another process has it."""
    with contextlib.ExitStack() as held:
        with store.exclusive(_LOOKING):
            is_ours = held.enter_context(store.exclusive(f"suite-{suite_id}", wait=False))
        yield is_ours


def is_running(store: Store, suite_id: str) -> bool:
    with store.exclusive(_LOOKING), store.exclusive(f"suite-{suite_id}", wait=False) as is_idle:
        return not is_idle


def is_known_idle(store: Store, suite_id: str) -> bool:
    """False where the lock cannot be taken, as in a read-only folder."""
    with contextlib.suppress(GoppiError, OSError):
        return not is_running(store, suite_id)
    return False
