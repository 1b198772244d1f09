"""Keeps Python's garbage collector out of work that makes many objects that last."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def sparing_the_collector() -> Iterator[None]:
    """Looking over what a large import or dataset makes would take from a sixth to half of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # Together these move every object to the oldest generation, unseen.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
