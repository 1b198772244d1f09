"""The events in a Copilot CLI session's events.jsonl."""

import os.path
from collections.abc import Container, Iterator
from datetime import datetime
from itertools import islice
from typing import Any, ClassVar

from msgspec import structs

from goppi.core.events import Event, EventName
from goppi.core.spec import fingerprint
from goppi.core.turn_skills import FOR_TURN
from goppi.hosts.copilot_cli import tools, transcript
from goppi.hosts.documents import value_at
from goppi.hosts.tools import PortableCall
from goppi.hosts.transcripts import Part, Recent, Row, Timed, TranscriptReader, UnknownRow, optional_text, read_rows

_OPENINGS = ("session.start", "session.resume", "user.message", "assistant.message")
_REFUSED = ("denied", "rejected")


class CopilotCliReader(TranscriptReader):
    right_since: ClassVar[int] = 2

    def __init__(self, part: Part, threads: Container[str]) -> None:
        self._run_id = part.session_id
        self._cwd: str | None = None
        self._agent: str | None = None
        self._rows, self._calls, self._agent_types = Recent(), Recent(), Recent()
        self._answer: Timed | None = None
        self._has_usage = False
        self._totals: list[Timed] = []

    @staticmethod
    def parts(path: str) -> Iterator[Part]:
        """Subagents write to the same file."""
        start = list(islice(read_rows(path), 20))
        first = next((row for row in start if row.get("type") in _OPENINGS and isinstance(row.get("data"), dict)), None)
        if first:
            session = optional_text(first["data"].get("sessionId")) or f"copilot-cli-{fingerprint(first)[:16]}"
            yield Part(path, os.path.getsize(path), session, "")

    def add(self, row: Row, at: datetime) -> Iterator[Timed]:
        if row_id := optional_text(row.get("id")):
            if row_id in self._rows:
                return
            self._rows[row_id] = True
        self._agent = optional_text(row.get("agentId"))
        if used := transcript.model_call(row):
            self._has_usage |= not used.is_extra
            fields = {"call_id": row_id, "model": used.model, "usage": used.usage, "stop_reason": used.stop_reason}
            yield at, self._event("on_cost_update", status="continued" if used.is_extra else None, **fields)
        if row.get("type") != "session.usage_record":
            yield from self._events_in(row.get("type"), row.get("data") or {}, at)

    def _events_in(self, kind: Any, data: Row, at: datetime) -> Iterator[Timed]:
        match kind:
            case "session.start" | "session.resume" | "session.context_changed":
                self._cwd = optional_text(value_at(data, "context", "cwd") or data.get("cwd")) or self._cwd
            case "user.message":
                yield from self._prompt(data, at)
            case "assistant.message":
                yield from self._reply(data, at)
            case "tool.execution_complete":
                yield from self._result(data, at)
            case "subagent.started":
                self._agent_types[self._agent or ""] = transcript.agent_type_in(data)
            case "skill.invoked":
                yield at, self._event("skill_loaded", status=FOR_TURN, skill_id=str(data["name"]))
            case "session.compaction_complete":
                yield at, self._event("on_compact")
            case "session.shutdown":
                self._totals = [(at, self._total(*each)) for each in (data.get("modelMetrics") or {}).items()]
            case _:
                raise UnknownRow

    def finish(self) -> Iterator[Timed]:
        """Earlier versions write usage only as totals, at the end."""
        yield from self._end_turn()
        yield from [] if self._has_usage else self._totals

    def _event(self, name: EventName, **fields: Any) -> Event:
        kind = self._agent and (self._agent_types.get(self._agent) or "unknown")
        return Event(event=name, run_id=self._run_id, cwd=self._cwd, agent_id=self._agent, agent_type=kind, **fields)

    def _total(self, model: str, metrics: Row) -> Event:
        usage = structs.replace(transcript.usage_in(metrics["usage"]), terms=("summed",))
        return self._event("on_cost_update", model=model, usage=usage, status="continued")

    def _end_turn(self) -> Iterator[Timed]:
        if self._answer:
            yield self._answer
            self._answer = None

    def _prompt(self, data: Row, at: datetime) -> Iterator[Timed]:
        prompt = optional_text(data.get("content")) or ""
        is_marked = data.get("source") not in (None, "user") or data.get("isAutopilotContinuation")
        if not (self._agent or is_marked or transcript.is_generated_prompt(prompt)):
            yield from self._end_turn()
            yield at, self._event("on_user_prompt", prompt=prompt or None)

    def _reply(self, data: Row, at: datetime) -> Iterator[Timed]:
        requests = data.get("toolRequests") or []
        for request in requests:
            name, given, call_id = str(request["name"]), request.get("arguments") or {}, str(request["toolCallId"])
            if request.get("mcpServerName"):
                call = PortableCall(tools.mcp_name(name, request), name, dict(given))
            else:
                call = tools.portable_call(name, given, self._cwd or ".")
            self._calls[call_id] = self._event("pre_tool_use", call_id=call_id, **structs.asdict(call))
            yield at, self._calls[call_id]
        if not self._agent:
            is_last = all(request["name"] == "task_complete" for request in requests)
            words = transcript.words_in(data)
            self._answer = (at, self._event("pre_response", response=words)) if is_last and words else None

    def _result(self, data: Row, at: datetime) -> Iterator[Timed]:
        if call := self._calls.pop(str(data["toolCallId"]), None):
            text = value_at(data, "result", "content") or value_at(data, "error", "message")
            status, result = tools.outcome_of(call.host_tool or "", text, bool(data.get("success")))
            status = "rejected" if value_at(data, "error", "code") in _REFUSED else status
            yield at, structs.replace(call, event="post_tool_use", status=status, result=result or None)
