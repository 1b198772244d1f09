"""The events in a Claude Code transcript."""

import os.path
import re
from collections.abc import Container, Iterator
from datetime import datetime
from itertools import islice
from typing import Any, ClassVar

from msgspec import structs

from goppi.core.events import Event, EventName, Usage
from goppi.core.spec import fingerprint
from goppi.core.turn_skills import FOR_TURN
from goppi.hosts.claude_code.prompts import is_generated_prompt
from goppi.hosts.claude_code.tools import portable_call
from goppi.hosts.claude_code.totals import unlisted_usage
from goppi.hosts.claude_code.transcript import agent_meta, searches_in, transcript_files
from goppi.hosts.documents import value_at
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

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_END_BYTES = 1 << 18
_TYPED_SKILL = re.compile(r"<command-name>/?([^<]+)</command-name>")
_DECLINED = ("The user doesn't want to proceed", "The user doesn't want to take this action")


class ClaudeCodeReader(TranscriptReader):
    right_since: ClassVar[int] = 2

    def __init__(self, part: Part, threads: Container[str]) -> None:
        self._part, self._threads = part, threads
        self._model: str | None = None
        self._last_time: datetime | None = None
        self._has_reported_rows = False
        self._agent_type = agent_meta(part.path).agent_type if part.thread else None
        self._shared: dict[str, Any] = {"run_id": part.session_id}
        self._rows, self._calls, self._counted = Recent(), Recent(), Recent()
        self._usage: dict[str, Timed] = {}
        self._answer: Timed | None = None

    @staticmethod
    def parts(path: str) -> Iterator[Part]:
        start = list(islice((row for row in read_rows(path) if _is_message(row)), 3))
        if not start:
            return
        stem = os.path.basename(path).removesuffix(".jsonl")
        # A forked session starts with rows that carry its parent's id, so the host's file name or the last row tells.
        end = filter(_is_message, read_rows(path, offset=max(os.path.getsize(path) - _END_BYTES, 0)))
        named = [optional_text(row.get("sessionId")) for row in (*start, *end)]
        session = stem if _UUID.fullmatch(stem) else next(filter(None, reversed(named)), None)
        session = session or f"claude-code-{fingerprint(start)[:16]}"
        thread = optional_text(start[0].get("agentId")) if start[0].get("isSidechain") else None
        ancestors = tuple(_ancestors(path, session))
        for file in transcript_files(path):
            its_thread = thread if file == path else os.path.basename(file).removeprefix("agent-")[: -len(".jsonl")]
            yield Part(file, os.path.getsize(file), session, its_thread or "", () if its_thread else ancestors)

    def add(self, row: Row, at: datetime) -> Iterator[Timed]:
        if row.get("subtype") == "compact_boundary":
            yield at, self._event("on_compact")
            return
        if row.get("type") == "progress":
            row = self._subagents_row(row)
        if not _is_message(row):
            raise UnknownRow
        self._last_time = at
        if row["type"] == "user" and (row_id := optional_text(row.get("uuid"))):
            if self._rows.get(row_id) == at:
                return  # A resumed session may write its earlier rows again.
            self._rows[row_id] = at
        agent_id = self._part.thread or (str(row.get("agentId") or "sidechain") if row.get("isSidechain") else None)
        agent_id = row.get("reportedAgentId") or agent_id
        self._shared |= {"cwd": optional_text(row.get("cwd")), "agent_id": agent_id}
        self._shared["agent_type"] = (self._agent_type or "unknown") if agent_id else None
        content = row["message"].get("content")
        blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
        yield from (
            self._assistant(row["message"], blocks, at) if row["type"] == "assistant" else self._user(row, blocks, at)
        )

    def finish(self) -> Iterator[Timed]:
        yield from self._end_turn()
        if self._last_time and not self._part.thread and not self._has_reported_rows:
            self._shared |= {"agent_id": None, "agent_type": None}
            for model, usage in unlisted_usage(self._part.path).items():
                summed = structs.replace(usage, terms=("summed",))
                yield self._last_time, self._event("on_cost_update", model=model, usage=summed, status="continued")

    def _subagents_row(self, row: Row) -> Row:
        """Some versions copy a subagent's rows into its parent's file, and that may be the only one that is left."""
        inner = value_at(row, "data", "message")
        agent_id = optional_text(value_at(row, "data", "agentId")) or optional_text(row.get("parentToolUseID"))
        if not isinstance(inner, dict) or not agent_id or agent_id in self._threads:
            raise UnknownRow
        self._has_reported_rows = True
        return {"cwd": row.get("cwd"), **inner, "reportedAgentId": agent_id}

    def _end_turn(self) -> Iterator[Timed]:
        yield from self._settle_usage()
        if self._answer:
            yield self._answer
            self._answer = None

    def _event(self, name: EventName, **fields: Any) -> Event:
        return Event(event=name, **self._shared, **fields)

    def _assistant(self, message: Row, blocks: list[Row], at: datetime) -> Iterator[Timed]:
        if message.get("model") == "<synthetic>":
            return
        # A message has a row for each block, between which results may come, and its last row has the final count.
        message_id = str(message.get("id") or f"at {at}")
        if not self._usage and message.get("usage") and message_id not in self._counted:
            # Each usage marks where the next reply starts. A turn's first has no such mark, and the loop control
            # needs one to count its parallel calls once.
            yield at, self._event("pre_model_call", call_id=message_id)
        if message_id not in self._usage:
            yield from self._settle_usage()
        for block in blocks:
            if block.get("type") == "tool_use":
                yield from self._call(block, at)
            elif block.get("type") == "text" and not self._shared["agent_id"]:
                self._answer = at, self._event("pre_response", response=text_of([block]))
        if message.get("usage"):
            yield from self._note_usage(message_id, message, at)

    def _note_usage(self, message_id: str, message: Row, at: datetime) -> Iterator[Timed]:
        usage, model = Usage.from_provider(message["usage"]), optional_text(message.get("model"))
        self._model = model
        if message_id not in self._counted:
            fields = {"model": model, "usage": usage, "stop_reason": optional_text(message.get("stop_reason"))}
            self._usage[message_id] = at, self._event("on_cost_update", call_id=message_id, **fields)
        elif (more := usage.output_tokens - self._counted[message_id]) > 0:
            # Another agent's message came between two rows of this one.
            self._counted[message_id] = usage.output_tokens
            rest = Usage(output_tokens=more, terms=usage.terms)
            call_id = f"{message_id} {usage.output_tokens}"
            yield at, self._event("on_cost_update", model=model, status="continued", call_id=call_id, usage=rest)

    def _settle_usage(self) -> Iterator[Timed]:
        for message_id, (at, event) in self._usage.items():
            self._counted[message_id] = (event.usage or Usage()).output_tokens
            yield at, event
        self._usage.clear()

    def _call(self, block: Row, at: datetime) -> Iterator[Timed]:
        if not self._shared["agent_id"]:
            self._answer = None
        if (call_id := str(block["id"])) in self._calls:
            return
        call = portable_call(str(block["name"]), dict(block.get("input") or {}))
        event = self._calls[call_id] = self._event("pre_tool_use", call_id=call_id, **structs.asdict(call))
        yield at, event
        if call.tool_name == "Skill" and (skill := optional_text(call.arguments.get("skill"))):
            yield at, self._event("skill_loaded", status=FOR_TURN, skill_id=skill.removeprefix("/"))

    def _user(self, row: Row, blocks: list[Row], at: datetime) -> Iterator[Timed]:
        results = [block for block in blocks if block.get("type") == "tool_result"]
        for block in results:
            call_id, result = str(block["tool_use_id"]), text_of(block.get("content"))
            if call := self._calls.get(call_id):
                self._calls[call_id] = None
                status = "ok" if not block.get("is_error") else "rejected" if result.startswith(_DECLINED) else "error"
                yield at, structs.replace(call, event="post_tool_use", status=status, result=result or None)
        if searches := searches_in(row.get("toolUseResult")):
            fields = {"call_id": optional_text(row.get("uuid")), "model": self._model, "usage": searches}
            yield at, self._event("on_cost_update", status="continued", **fields)
        prompt = text_of(blocks)
        if results or self._shared["agent_id"]:
            return
        if _is_a_persons(row, prompt):
            yield from self._end_turn()
            yield at, self._event("on_user_prompt", prompt=prompt or None)
        if prompt.startswith("<command-message>") and (skill := _TYPED_SKILL.search(prompt)):
            yield at, self._event("skill_loaded", status=FOR_TURN, skill_id=skill[1])


def _is_a_persons(row: Row, prompt: str) -> bool:
    if row.get("isMeta") or row.get("isCompactSummary") or row.get("promptSource") == "system":
        return False
    is_marked = row.get("turnOrigin") in ("scheduled", "task_notification", "peer")
    return not (is_marked or is_generated_prompt(prompt) or prompt.startswith("[Request interrupted"))


def _ancestors(path: str, session: str) -> dict[str, None]:
    """A row that a fork has copied keeps its session's id, or names it in `forkedFrom` or `requestSessionId`."""
    found: dict[str, None] = {}
    for row in filter(_is_message, read_rows(path)):
        origin = row["forkedFrom"] if isinstance(row.get("forkedFrom"), dict) else row
        owner = optional_text(row.get("requestSessionId")) or optional_text(origin.get("sessionId"))
        if owner and owner != session:
            found[owner] = None
        elif row["type"] == "assistant" and row["message"].get("model") != "<synthetic>":
            break
    return found


def _is_message(row: Row) -> bool:
    return row.get("type") in ("user", "assistant") and isinstance(row.get("message"), dict)
