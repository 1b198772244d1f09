"""Journals as numbered rows, and a run's files beside them."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager

from goppi.core.names import file_name
from goppi.core.storage import Documents, Journal, JournalReplaced, StoredRun
from goppi.store.documents import SqlDocuments
from goppi.store.postgres.database import Database

_TRACE = "trace"
_PAGE = 2000
_NAMED = re.compile(r":(\w+)")
_THIS_JOURNAL = "kind = %(kind)s AND key = %(key)s"
_READ = f"""
    SELECT id, number, line FROM goppi_journals
    LEFT JOIN goppi_lines ON journal = id AND number > %(after)s AND number <= %(after)s + {_PAGE}
    WHERE {_THIS_JOURNAL} ORDER BY number
"""
_APPEND = """
    WITH grown AS (
        INSERT INTO goppi_journals AS old (kind, key, name, size) VALUES (%(kind)s, %(key)s, %(name)s, %(count)s)
        ON CONFLICT (kind, key) DO UPDATE SET size = old.size + excluded.size, modified = now()
        RETURNING id, size
    )
    INSERT INTO goppi_lines (journal, number, line)
    SELECT id, size - %(count)s + place, line
    FROM grown, unnest(%(lines)b::bytea[]) WITH ORDINALITY AS new (line, place)
    RETURNING journal, number
"""
_WRITE_FILE = """
    INSERT INTO goppi_files (run, name, content) VALUES (%(key)s, %(name)s, %(content)s)
    ON CONFLICT (run, name) DO UPDATE SET content = excluded.content
"""


def _journal_key(kind: str, name: str) -> dict[str, str]:
    """A name may be too long for an index or hold a NUL, so rows are found by its file name."""
    return {"kind": kind, "key": file_name(name)}


class _RowJournal:
    def __init__(self, database: Database, kind: str, name: str) -> None:
        self._database, self._name = database, name
        self._key = _journal_key(kind, name)
        self._start_over()

    def _start_over(self) -> None:
        self._id: int | None = None
        self._position = 0
        self._own: set[tuple[int, int]] = set()
        """The journal id and number of each line that was appended here beyond `_position`."""

    def lines(self) -> Iterator[bytes]:
        return _RowJournal(self._database, self._key["kind"], self._name).unseen()

    def unseen(self) -> Iterator[bytes]:
        while True:
            rows = self._database.execute(_READ, {**self._key, "after": self._position})
            if self._id is not None and (not rows or rows[0][0] != self._id):
                self._start_over()
                raise JournalReplaced(f"{self._name} was replaced.")
            for journal_id, number, line in rows:
                if number is not None:
                    if (journal_id, number) not in self._own:
                        yield line
                    self._id, self._position = journal_id, number
            if len(rows) < _PAGE:
                self._own.clear()
                return

    def locked(self) -> AbstractContextManager[object]:
        return self._database.locked("journal/{kind}/{key}".format_map(self._key))

    def append(self, *lines: bytes, sync: bool = False) -> None:
        values = {**self._key, "name": self._name.encode(), "count": len(lines), "lines": list(lines)}
        for journal_id, number in self._database.execute(_APPEND, values) if lines else ():
            self._id = self._id or journal_id
            if (journal_id, number) == (self._id, self._position + 1):
                self._position = number
            else:
                self._own.add((journal_id, number))


class PostgresStore:
    def __init__(self, url: str) -> None:
        self._database = Database(url)

    @property
    def documents(self) -> Documents:
        return SqlDocuments(lambda sql, values: self._database.execute(_NAMED.sub(r"%(\1)s", sql), values))

    def trace(self, run_id: str) -> Journal:
        return self.journal(_TRACE, run_id)

    def runs(self) -> Iterator[StoredRun]:
        query = "SELECT name, size, modified FROM goppi_journals WHERE kind = %(kind)s"
        for name, size, modified in self._database.execute(query, {"kind": _TRACE}):
            yield StoredRun(name.decode(), size, modified.timestamp())

    def has_run(self, run_id: str) -> bool:
        query = f"SELECT FROM goppi_journals WHERE {_THIS_JOURNAL}"
        return bool(self._database.execute(query, _journal_key(_TRACE, run_id)))

    def remove_run(self, run_id: str) -> None:
        self._database.execute("DELETE FROM goppi_files WHERE run = %(key)s", _journal_key(_TRACE, run_id))
        self.remove_journal(_TRACE, run_id)

    def write_file(self, run_id: str, name: str, content: bytes, *, is_cache: bool = False) -> None:
        self._database.execute(_WRITE_FILE, {"key": file_name(run_id), "name": file_name(name), "content": content})

    def read_file(self, run_id: str, name: str) -> bytes | None:
        query = "SELECT content FROM goppi_files WHERE run = %(key)s AND name = %(name)s"
        rows = self._database.execute(query, {"key": file_name(run_id), "name": file_name(name)})
        return rows[0][0] if rows else None

    def journal(self, kind: str, name: str) -> Journal:
        return _RowJournal(self._database, kind, name)

    def journal_names(self, kind: str) -> list[str]:
        rows = self._database.execute("SELECT name FROM goppi_journals WHERE kind = %(kind)s", {"kind": kind})
        return sorted(name.decode() for (name,) in rows)

    def remove_journal(self, kind: str, name: str) -> None:
        self._database.execute(f"DELETE FROM goppi_journals WHERE {_THIS_JOURNAL}", _journal_key(kind, name))

    def exclusive(self, name: str, *, wait: bool = True) -> AbstractContextManager[bool]:
        return self._database.exclusive(f"exclusive/{file_name(name)}", wait)

    def close(self) -> None:
        """Ends the idle connections. The store opens new ones if it is used again."""
        self._database.close()
