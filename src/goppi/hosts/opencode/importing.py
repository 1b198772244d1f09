"""The events in a session that OpenCode has stored."""

import functools
import os
from collections.abc import Callable, Container, Iterator
from datetime import UTC, datetime
from typing import Any, ClassVar

from msgspec import structs

from goppi.core.events import Event, EventName
from goppi.hosts.documents import value_at
from goppi.hosts.opencode import stored, tools
from goppi.hosts.opencode.codec import typed_text
from goppi.hosts.opencode.config import configured_servers
from goppi.hosts.transcripts import Part, Row, Timed, TranscriptReader, UnknownRow, optional_text

_NO_EVENT = ("reasoning", "file", "agent", "subtask", "patch", "snapshot", "retry")


class OpencodeReader(TranscriptReader):
    right_since: ClassVar[int] = 1
    files = ("opencode*.db",)

    def __init__(self, part: Part, threads: Container[str]) -> None:
        self._shared: dict[str, Any] = {"run_id": part.session_id, "agent_id": part.thread or None}
        self._servers = functools.cache(lambda: configured_servers(self._shared.get("cwd") or "/", os.environ))
        self._created = 0
        self._texts: list[str] = []
        self._has_called = False

    @staticmethod
    def parts(path: str) -> Iterator[Part]:
        return stored.sessions_in(path)

    @staticmethod
    def rows(part: Part, on_unreadable: Callable[[str], object] = str) -> Iterator[Row]:
        return stored.rows_of(part)

    @classmethod
    def is_one_conversation(cls, part: Part, other: Part) -> bool:
        """OpenCode's ids are unique, and it changes what it has stored, so an earlier export may differ."""
        return True

    def add(self, row: Row, at: datetime) -> Iterator[Timed]:
        kind = row["type"]
        if kind == "session":
            self._shared["cwd"], self._created = optional_text(row["directory"]), row["created"] or 0
            self._shared["agent_type"] = optional_text(row["agent"]) if self._shared["agent_id"] else None
            return
        message = row["message"]
        if message["time"]["created"] < self._created or kind in _NO_EVENT:
            return  # A fork starts with a copy of the history, which another session has paid for.
        at, model = _time(message["time"]["created"]), optional_text(message.get("modelID"))
        if kind == "text" and message["role"] == "user":
            if (prompt := typed_text([row])) and not self._shared["agent_id"]:
                yield at, self._event("on_user_prompt", prompt=prompt)
        elif kind == "text":
            self._texts.append(str(row["text"]))
        elif kind == "compaction":
            yield at, self._event("on_compact")
        elif kind == "step-start":
            self._texts, self._has_called = [], False
            yield at, self._event("pre_model_call", model=model)
        elif kind == "tool":
            self._has_called = True
            yield from self._call(row, at)
        elif kind == "step-finish":
            at = _time(message["time"].get("completed")) if "completed" in message["time"] else at
            yield at, self._event("on_cost_update", model=model, **tools.spending(row))
            is_last = message.get("finish") == "stop" and not (self._has_called or message.get("summary"))
            if is_last and not self._shared["agent_id"]:
                yield at, self._event("pre_response", response="\n".join(self._texts))
        else:
            raise UnknownRow

    def _call(self, row: Row, at: datetime) -> Iterator[Timed]:
        state = row["state"]
        if state["status"] == "pending":  # The model had not finished writing it.
            return
        call = tools.portable_call(str(row["tool"]), dict(state["input"]), self._servers, self._shared["cwd"] or ".")
        event = self._event("pre_tool_use", call_id=str(row["id"]), **structs.asdict(call))
        start, end = (value_at(state, "time", key) for key in ("start", "end"))
        yield _time(start) if start else at, event
        if start and end:
            (status, result), seconds = tools.outcome(state), max(end - start, 0) / 1000
            yield (
                _time(end),
                structs.replace(event, event="post_tool_use", status=status, result=result, seconds=seconds),
            )

    def finish(self) -> Iterator[Timed]:
        return iter(())

    def _event(self, name: EventName, **fields: Any) -> Event:
        return Event(event=name, **(self._shared | fields))


def _time(milliseconds: float) -> datetime:
    return datetime.fromtimestamp(min(milliseconds / 1000, 2**33), UTC)
