"""Parses Python source from any thread."""

import ast
import threading

_parsing = threading.RLock()


def parse_python(source: str | bytes) -> ast.Module:
    """In Python 3.11, two threads that parse at once can fail with a `SystemError`."""
    with _parsing:
        return ast.parse(source)
