"""The events in a Codex rollout."""

import os.path
import re
import shlex
from collections.abc import Container, Iterator
from datetime import datetime
from itertools import islice
from typing import Any, ClassVar
from urllib.parse import unquote

import msgspec
from msgspec import structs

from goppi.core.events import Event, EventName, FileWrite, Usage
from goppi.core.spec import fingerprint
from goppi.hosts.codex.rollout import is_generated_prompt
from goppi.hosts.codex.tools import portable_call
from goppi.hosts.tools import PortableCall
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

_SHELLS = frozenset({"exec_command", "shell", "shell_command", "container.exec"})
_BARE_ITEMS = ("message", "function_call", "function_call_output", "local_shell_call")
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)
_PREAMBLE = re.compile(
    r"(?:(?:(?:Chunk ID|Wall time|Original token count|Exit code|Total output lines|Process)\b.*\n)+Output:\n?)+"
)
_FAILURES = ("apply_patch verification failed", "failed ", "exec_command failed", "Command blocked", "aborted")


class CodexReader(TranscriptReader):
    right_since: ClassVar[int] = 1

    def __init__(self, part: Part, threads: Container[str]) -> None:
        self._shared: dict[str, Any] = {"run_id": part.session_id, "agent_id": part.thread or None}
        self._model: str | None = None
        self._calls, self._outcomes, self._responses = Recent(), Recent(), Recent()
        self._last_total: object = None
        self._answer: Timed | None = None

    @staticmethod
    def parts(path: str) -> Iterator[Part]:
        start = [row for row in map(_wrapped, islice(read_rows(path), 20)) if isinstance(row.get("payload"), dict)]
        if start:
            # A fork has its own `session_meta`, and then those that it copied with its history.
            metas: list[Row] = [row["payload"] for row in start if row.get("type") == "session_meta"] or [{}]
            thread = str(metas[0].get("id") or f"codex-{fingerprint(start[:3])[:16]}")
            session = str(metas[0].get("session_id") or metas[0].get("parent_thread_id") or thread)
            ancestors = tuple(filter(None, (optional_text(meta.get("forked_from_id")) for meta in metas)))
            yield Part(path, os.path.getsize(path), session, "" if thread == session else thread, ancestors)

    def add(self, row: Row, at: datetime) -> Iterator[Timed]:
        row = _wrapped(row)
        kind = row.get("type")
        if kind in ("response_item", "event_msg"):
            kind = row["payload"]["type"]
        if kind not in _HANDLERS:
            raise UnknownRow
        for event in _HANDLERS[kind](self, row["payload"]):
            if event.event == "pre_response":
                self._answer = at, event
                continue
            if event.event == "on_user_prompt":
                yield from self.finish()
            elif event.event == "pre_tool_use":
                self._answer = None
            yield at, event
            if event.event == "on_user_prompt":  # It marks where the first reply starts, as a usage does for the rest.
                yield at, self._event("pre_model_call", model=self._model)

    def finish(self) -> Iterator[Timed]:
        if self._answer:
            yield self._answer
            self._answer = None

    def _event(self, name: EventName, **fields: Any) -> Event:
        return Event(event=name, **(self._shared | fields))

    def _context(self, payload: Row) -> list[Event]:
        self._shared["cwd"] = optional_text(payload.get("cwd")) or self._shared.get("cwd")
        self._model = optional_text(payload.get("model")) or self._model
        if self._shared["agent_id"] and "agent_type" not in self._shared:
            self._shared["agent_type"] = optional_text(payload.get("agent_role")) or "default"
        return []

    def _compacted(self, payload: Row) -> list[Event]:
        return [self._event("on_compact")]

    def _message(self, payload: Row) -> list[Event]:
        text, role = text_of(payload.get("content")), payload.get("role")
        if self._shared["agent_id"] or role not in ("user", "assistant") or is_generated_prompt(text):
            return []
        return [
            self._event("on_user_prompt", prompt=text) if role == "user" else self._event("pre_response", response=text)
        ]

    def _usage_record(self, payload: Row) -> list[Event]:
        response_id = str(payload["response_id"])
        if response_id in self._responses:
            return []
        self._responses[response_id] = True
        usage, model = Usage.from_provider(payload["usage"]), optional_text(payload.get("model")) or self._model
        return [self._event("on_cost_update", call_id=response_id, model=model, usage=usage)]

    def _token_count(self, payload: Row) -> list[Event]:
        """Older rollouts have only these, and repeat one whenever a rate limit is reported."""
        info = payload.get("info") or {}
        total = info.get("total_token_usage")
        if self._responses or not info or (total and total == self._last_total):
            return []
        self._last_total, last = total, info["last_token_usage"]
        if not (last.get("input_tokens") or last.get("output_tokens")):
            return []  # An estimate of the context's size, which nobody paid for.
        usage = Usage.from_provider(last)
        # The running total tells a call from all others, and a fork's copy of the row has it too.
        call_id = f"tokens-{fingerprint(total)[:16]}" if total else None
        return [self._event("on_cost_update", call_id=call_id, model=self._model, usage=usage)]

    def _call(self, payload: Row) -> list[Event]:
        name, call_id = str(payload.get("name") or "shell"), str(payload["call_id"])
        if call_id in self._calls or (name == "exec" and "input" in payload):
            return []  # In code mode, the calls that the script makes have rows of their own.
        arguments = (
            {"command": payload["input"]} if "input" in payload else payload.get("action") or _arguments(payload)
        )
        cwd = self._shared.get("cwd")
        if name in _SHELLS:
            if folder := optional_text(arguments.get("workdir")):
                cwd = os.path.normpath(os.path.join(cwd or ".", folder))
            name, arguments = "Bash", {"command": _command_line(arguments.get("cmd", arguments.get("command")))}
        elif namespace := payload.get("namespace"):
            name = f"{namespace.rstrip('_')}__{name}" if namespace.startswith("mcp__") else namespace + name
        event = self._calls[call_id] = self._announce(call_id, portable_call(name, arguments, cwd or "."), cwd)
        return [event]

    def _announce(self, call_id: str, call: PortableCall, cwd: str | None) -> Event:
        return self._event("pre_tool_use", call_id=call_id, cwd=cwd, **structs.asdict(call))

    def _output(self, payload: Row) -> list[Event]:
        call_id = str(payload["call_id"])
        if not (call := self._calls.get(call_id)):
            return []
        self._calls[call_id] = None
        text, failed = _unwrapped(text_of(payload.get("output")))
        failed = self._outcomes.pop(call_id, failed)
        status = "rejected" if "rejected by user" in text[:200] else "error" if failed else "ok"
        return [structs.replace(call, event="post_tool_use", status=status, result=text)]

    def _item(self, payload: Row) -> list[Event]:
        item = payload["item"]
        call_id = str(item.get("id"))
        failed = item.get("status") in ("failed", "declined") or bool(item.get("exit_code"))
        if call_id in self._calls:
            self._outcomes[call_id] = failed
            return []
        cwd = unquote(str(item.get("cwd") or "").removeprefix("file://")) or self._shared.get("cwd")
        if (call := _scripted_call(item, cwd or ".")) is None:
            return []
        result = item.get("aggregated_output") or item.get("stdout") or item.get("result") or item.get("error")
        took = item.get("duration")
        seconds = float(took["secs"] + took["nanos"] / 1e9) if took else None
        event, status = self._announce(call_id, call, cwd), "error" if failed else "ok"
        return [event, structs.replace(event, event="post_tool_use", status=status, result=result, seconds=seconds)]

    def _web_search(self, payload: Row) -> list[Event]:
        return [self._event("pre_tool_use", tool_name="web_search", arguments=dict(payload.get("action") or {}))]


_HANDLERS = {
    "session_meta": CodexReader._context,
    "turn_context": CodexReader._context,
    "compacted": CodexReader._compacted,
    "message": CodexReader._message,
    "token_usage_record": CodexReader._usage_record,
    "token_count": CodexReader._token_count,
    "function_call": CodexReader._call,
    "custom_tool_call": CodexReader._call,
    "local_shell_call": CodexReader._call,
    "function_call_output": CodexReader._output,
    "custom_tool_call_output": CodexReader._output,
    "item_completed": CodexReader._item,
    "web_search_call": CodexReader._web_search,
}


def _wrapped(row: Row) -> Row:
    """The first rollouts had no envelope around their rows."""
    if "payload" not in row and (row.get("type") in _BARE_ITEMS or row.keys() >= {"id", "timestamp", "instructions"}):
        return {"type": "response_item" if "type" in row else "session_meta", "payload": row}
    return row


def _arguments(payload: Row) -> Row:
    try:
        return msgspec.json.decode(payload.get("arguments") or "{}", type=Row)
    except msgspec.DecodeError:
        return {"arguments": payload["arguments"]}  # The model did make this call, however badly.


def _command_line(command: Any) -> str | None:
    if not isinstance(command, list):
        return optional_text(command)
    return str(command[2]) if len(command) == 3 and command[1] in ("-lc", "-c") else shlex.join(command)


def _scripted_call(item: Row, cwd: str) -> PortableCall | None:
    if item["type"] == "CommandExecution":
        return portable_call("Bash", {"command": _command_line(item["command"])}, cwd)
    if item["type"] == "McpToolCall":
        return portable_call(f"mcp__{item['server']}__{item['tool']}", dict(item.get("arguments") or {}))
    if item["type"] != "FileChange":
        return None
    changes = item["changes"].items()
    writes = [FileWrite(path, optional_text(each.get("content")), each["type"] == "delete") for path, each in changes]
    if [each["type"] for _, each in changes] == ["add"]:
        return PortableCall("write_file", "apply_patch", {"path": writes[0].path, "content": writes[0].content})
    return PortableCall("edit_file", "apply_patch", {"changes": item["changes"]}, writes)


def _unwrapped(output: str) -> tuple[str, bool]:
    """A tool's own output, without the timings and chunk ids that would make each result look new; and if it failed."""
    if output.startswith('{"output":'):
        wrapped = msgspec.json.decode(output)
        return text_of(wrapped["output"]), bool(wrapped.get("metadata", {}).get("exit_code"))
    preamble = _PREAMBLE.match(output)
    if preamble is None:
        return output, output.startswith(_FAILURES)
    return output[preamble.end() :], any(int(code) for code in _EXIT_CODE.findall(preamble[0]))
