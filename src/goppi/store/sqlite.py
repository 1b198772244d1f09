"""The local store's SQLite file. Each statement has its own connection, so threads and forks share none."""

import contextlib
import functools
import os
import sqlite3
import threading
from collections.abc import Mapping
from typing import Any

from goppi.core.errors import StoreError
from goppi.store.documents import SqlDocuments

SQLITE_VERSION = 1

_turns: dict[int, threading.Lock] = {}
"""By process, as a fork would inherit a lock that is held."""

_CREATE = """
    CREATE TABLE IF NOT EXISTS goppi_documents (
        kind TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (kind, key)
    )
"""


def open_documents(path: str) -> SqlDocuments:
    if not os.path.exists(path):
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    [(version,)] = _execute(path, "PRAGMA user_version", {})
    if version > SQLITE_VERSION:
        raise StoreError(f"{path} has format {version}; this goppi reads up to {SQLITE_VERSION}. Upgrade goppi.")
    if version == 0:
        _execute(path, _CREATE, {})
        _execute(path, f"PRAGMA user_version = {SQLITE_VERSION}", {})
    return SqlDocuments(functools.partial(_execute, path))


def _execute(path: str, statement: str, values: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    # SQLite's own waiting is a race, which one of hundreds of threads loses until it times out.
    turn = _turns.setdefault(os.getpid(), threading.Lock())
    try:
        with turn, contextlib.closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as connection:
            connection.execute("PRAGMA secure_delete = ON")  # An erased secret must not linger in a free page.
            return connection.execute(statement, values).fetchall()
    except sqlite3.Error as error:
        raise StoreError(f"The store at {path} cannot be used: {error}") from error
