"""Keeps standard output for a protocol."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import BinaryIO


@contextlib.contextmanager
def protected_stdout() -> Iterator[BinaryIO]:
    """Yields the real stdout. Meanwhile whatever users' code or its children print goes to stderr."""
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "wb") as real:
        os.dup2(2, 1)
        try:
            yield real
        finally:
            sys.stdout.flush()
            os.dup2(real.fileno(), 1)
