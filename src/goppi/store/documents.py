"""Documents in one SQL table, the same on SQLite and PostgreSQL."""

from collections.abc import Callable, Mapping
from typing import Any

Execute = Callable[[str, Mapping[str, Any]], list[tuple[Any, ...]]]
"""Runs one statement, with `:name` parameters, as its own transaction."""

_KEYS_AT_ONCE = 500
_PUT = """
    INSERT INTO goppi_documents (kind, key, value) VALUES (:kind, :key, :value)
    ON CONFLICT (kind, key) DO UPDATE SET value = excluded.value
"""


class SqlDocuments:
    def __init__(self, execute: Execute) -> None:
        self._execute = execute

    def get(self, kind: str, key: str) -> bytes | None:
        query = "SELECT value FROM goppi_documents WHERE kind = :kind AND key = :key"
        rows = self._execute(query, {"kind": kind, "key": key})
        return rows[0][0] if rows else None

    def all(self, kind: str) -> dict[str, bytes]:
        return dict(self._execute("SELECT key, value FROM goppi_documents WHERE kind = :kind", {"kind": kind}))

    def put(self, kind: str, key: str, value: bytes) -> None:
        self._execute(_PUT, {"kind": kind, "key": key, "value": value})

    def erase(self, kind: str, *keys: str) -> None:
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            named = {f"key{number}": key for number, key in enumerate(keys[start : start + _KEYS_AT_ONCE])}
            listed = ", ".join(f":{name}" for name in named)
            self._execute(
                f"DELETE FROM goppi_documents WHERE kind = :kind AND key IN ({listed})", {"kind": kind, **named}
            )
