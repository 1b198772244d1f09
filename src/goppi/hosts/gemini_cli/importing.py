"""The events in Gemini CLI's chat files."""

import contextlib
import os.path
import re
from collections.abc import Container, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar

from msgspec import structs

from goppi.core.events import Event, EventName
from goppi.hosts.documents import as_list, as_mapping, value_at
from goppi.hosts.gemini_cli import chats
from goppi.hosts.gemini_cli.session import HOOK_CONTEXT
from goppi.hosts.gemini_cli.tools import portable_call, result_of
from goppi.hosts.transcripts import (
    Part,
    Recent,
    Row,
    Timed,
    TranscriptReader,
    UnknownRow,
    optional_text,
    read_rows,
    text_of,
)

_GENERATED = ("<session_context>", "<state_snapshot>", "goppi [", "Please continue.", "System: ")
_SERVER_TOOL = re.compile(r"(.+) \((.+) MCP Server\)")
_STATUSES = {"success": "ok", "error": "error", "cancelled": "rejected"}
_BOOKKEEPING = frozenset({"$set", "$patch", "$rewindTo", "projectHash"})


class GeminiCliReader(TranscriptReader):
    right_since: ClassVar[int] = 1

    def __init__(self, part: Part, threads: Container[str]) -> None:
        chats_folder = Path(part.path).parents[bool(part.thread)]
        self._shared: dict[str, Any] = {"run_id": part.session_id, "cwd": _project_of(chats_folder)}
        if part.thread:
            self._shared |= {"agent_id": part.thread, "agent_type": _type_of(Path(part.path))}
        self._seen, self._calls = Recent(), Recent()
        self._answer: Timed | None = None

    @staticmethod
    def parts(path: str) -> Iterator[Part]:
        header = next(read_rows(path), {})
        if not (session := optional_text(header.get("sessionId"))) or "projectHash" not in header:
            return
        if header.get("kind") == "subagent":
            yield Part(path, os.path.getsize(path), Path(path).parent.name, session)
            return
        yield Part(path, os.path.getsize(path), session, "")
        for child in chats.subagent_files(path, session):
            yield Part(child, os.path.getsize(child), session, chats.agent_id_of(child))

    def add(self, row: Row, at: datetime) -> Iterator[Timed]:
        if row.get("type") == "user":
            yield from self._prompt(row, at)
        elif row.get("type") == "gemini":
            yield from self._reply(row, at)
        elif _BOOKKEEPING.isdisjoint(row):
            raise UnknownRow

    def finish(self) -> Iterator[Timed]:
        if self._answer:
            yield self._answer
            self._answer = None

    def _event(self, name: EventName, **fields: Any) -> Event:
        return Event(event=name, **(self._shared | fields))

    def _is_new(self, key: str) -> bool:
        is_new, self._seen[key] = key not in self._seen, True
        return is_new

    def _prompt(self, row: Row, at: datetime) -> Iterator[Timed]:
        text = HOOK_CONTEXT.sub("", text_of(row.get("displayContent") or row["content"])).strip()
        if text and not text.startswith(_GENERATED) and "agent_id" not in self._shared and self._is_new(row["id"]):
            yield from self.finish()
            yield at, self._event("on_user_prompt", prompt=text)
            yield at, self._event("pre_model_call")

    def _reply(self, row: Row, at: datetime) -> Iterator[Timed]:
        message_id, model = str(row["id"]), optional_text(row.get("model"))
        if row.get("tokens") and self._is_new(f"{message_id} tokens"):
            usage = chats.usage_of(row["tokens"])
            yield at, self._event("on_cost_update", call_id=message_id, model=model, usage=usage)
        # A row with no model is a copy that Gemini CLI made when it rebuilt its history.
        if model and self._is_new(message_id) and "agent_id" not in self._shared:
            self._answer = at, self._event("pre_response", response=text_of(row.get("content")))
        for call in row.get("toolCalls") or ():
            yield from self._call(call, at)

    def _call(self, call: Row, at: datetime) -> Iterator[Timed]:
        call_id, name = str(call["id"]), str(call["name"])
        if call_id not in self._calls:
            server = _SERVER_TOOL.fullmatch(str(call.get("displayName")))
            server_tool = f"mcp__{server[2]}__{server[1]}" if server else None
            portable = portable_call(name, dict(call.get("args") or {}), self._shared["cwd"] or ".", server_tool)
            self._calls[call_id] = self._event("pre_tool_use", call_id=call_id, **structs.asdict(portable))
            self._answer = None
            yield at, self._calls[call_id]
        if (status := _STATUSES.get(str(call.get("status")))) and (announced := self._calls[call_id]):
            self._calls[call_id] = None
            response = as_mapping(value_at(next(iter(as_list(call.get("result"))), {}), "functionResponse", "response"))
            text, failed = result_of(name, response.get("output") or response.get("error"))
            ended = datetime.fromisoformat(call["timestamp"]) if call.get("timestamp") else at
            finished = structs.replace(announced, event="post_tool_use", result=text)
            yield ended if ended.tzinfo else at, structs.replace(finished, status="error" if failed else status)


def _project_of(chats_folder: Path) -> str | None:
    with contextlib.suppress(OSError, UnicodeError):
        return (chats_folder.parent / ".project_root").read_text(encoding="utf-8").strip()
    return None


def _type_of(child: Path) -> str:
    """Only the parent's file names it."""
    for main in child.parents[1].glob(f"session-*-{child.parent.name[:8]}.jsonl"):
        for row in read_rows(str(main)):
            for call in as_list(row.get("toolCalls")):
                if value_at(call, "agentId") == child.stem:
                    return str(value_at(call, "args", "agent_name"))
    return "default"
