"""Reads sessions from OpenCode's database, and from what `opencode export` prints."""

import contextlib
import errno
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from goppi.core.events import as_strict_json
from goppi.hosts.documents import as_list, as_mapping, value_at
from goppi.hosts.transcripts import Part, Row

_START = 4096
_SESSIONS = """SELECT id, parent_id, (SELECT count(*) FROM part WHERE session_id = session.id) FROM session
    ORDER BY time_created"""
_SESSION = "SELECT directory, agent, time_created FROM session WHERE id = ?"
_PARTS = """SELECT message.data, part.id, part.data FROM message JOIN part ON part.message_id = message.id
    WHERE message.session_id = ? ORDER BY message.time_created, message.id, part.id"""


def sessions_in(path: str) -> Iterator[Part]:
    """Each main session, followed by its subagents'. A size is the number of parts, which only grows."""
    if _is_database(path):
        with _opened(path) as database:
            is_opencodes = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'part'").fetchone()
            found = database.execute(_SESSIONS).fetchall() if is_opencodes else []
    else:
        export = _export(path)
        size = sum(len(as_list(value_at(message, "parts"))) for message in export.get("messages", ()))
        found = [(export["info"]["id"], export["info"].get("parentID"), size)] if export else []
    parents = {session: parent for session, parent, _ in found}
    parts = []
    for session, _, size in found:
        family = [session]
        while (parent := parents.get(family[-1])) and parent not in family:
            family.append(parent)
        if size:
            parts.append(Part(path, size, str(family[-1]), session if family[1:] else ""))
    yield from sorted(parts, key=lambda part: (part.session_id, part.thread))


def rows_of(part: Part) -> Iterator[Row]:
    """One row about the session, then each part of each message, with that message under `message`."""
    if not _is_database(part.path):
        export = _export(part.path)
        info = export.get("info", {})
        yield _session_row(info.get("directory"), info.get("agent"), value_at(info, "time", "created"))
        for message in map(as_mapping, export.get("messages", ())):
            yield from (as_mapping(each) | {"message": message.get("info")} for each in as_list(message.get("parts")))
        return
    session = [part.thread or part.session_id]
    with _opened(part.path) as database:
        yield from (_session_row(*row) for row in database.execute(_SESSION, session).fetchall())
        for info, part_id, data in database.execute(_PARTS, session):
            yield _decoded(data) | {"id": part_id, "message": _decoded(info)}


def _session_row(directory: Any, agent: Any, created: Any) -> Row:
    return {"type": "session", "directory": directory, "agent": agent, "created": created}


def _is_database(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


@contextlib.contextmanager
def _opened(path: str) -> Iterator[sqlite3.Connection]:
    try:
        with contextlib.closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True)) as database:
            database.text_factory = lambda text: text.decode(errors="replace")
            yield database
    except sqlite3.Error as error:
        raise OSError(errno.EIO, str(error), path) from None


def _decoded(text: str) -> Row:
    try:
        return as_mapping(msgspec.json.decode(as_strict_json(text.encode())))
    except (msgspec.DecodeError, RecursionError):
        return {}


def _export(path: str) -> Row:
    """Empty for any other file."""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        if '"info"' not in (text := file.read(_START)):
            return {}
        text += file.read()
    # With `2>&1`, a line of progress comes first.
    export = _decoded(text.partition("\n")[2] if text.startswith("Exporting session") else text)
    is_export = isinstance(value_at(export, "info", "id"), str) and isinstance(export.get("messages"), list)
    return export if is_export else {}
