"""What the plug-in sends and gets back. `input` and `output` are the two arguments of one of OpenCode's hooks."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from goppi.core.errors import UsageError
from goppi.hosts.codec import Codec, HookInput, Reply, read_input
from goppi.hosts.documents import as_list, as_mapping
from goppi.hosts.transcripts import Row, optional_text

BEFORE_TOOL, AFTER_TOOL, ANSWER = "tool.execute.before", "tool.execute.after", "experimental.text.complete"
TURN_ENDED = "goppi has ended this turn. `goppi trace latest` shows why."
"""OpenCode tries again after an error whose text has such figures as 500, so the reason goes to the person apart."""
_HOOK_NAME = re.compile(rb'\{"hook":"([\w.]+)"')
_MARKS = {"args": BEFORE_TOOL, "parts": "chat.message", "text": ANSWER, "context": "experimental.session.compacting"}


class SessionInfo(Struct, frozen=True):
    id: str
    parent: str | None = msgspec.field(name="parentID", default=None)
    agent: str | None = None
    directory: str | None = None


class MessageInfo(Struct, frozen=True):
    """The model's reply that is under way."""

    id: str = ""
    agent: str | None = None
    model: str | None = msgspec.field(name="modelID", default=None)
    finish: str = "stop"
    summary: bool = False


class OpencodePayload(HookInput, kw_only=True):
    event: str = msgspec.field(name="hook", default="")
    cwd: str | None = msgspec.field(name="directory", default=None)
    input: Row
    output: Row | None = None
    session: SessionInfo | None = None
    message: MessageInfo = MessageInfo()
    servers: list[str] | None = None
    """The names of the MCP servers."""

    @property
    def properties(self) -> Row:
        """Of what came through the `event` hook."""
        return as_mapping(as_mapping(self.input.get("event")).get("properties"))

    @property
    def part(self) -> Row:
        return as_mapping(self.properties.get("part"))

    @property
    def prompt_parts(self) -> list[Row]:
        return [as_mapping(part) for part in as_list((self.output or {}).get("parts"))]

    @property
    def has_id(self) -> bool:
        return bool(self.call_id or self.part)


class OpencodeCodec(Codec[OpencodePayload]):
    gates = (BEFORE_TOOL,)

    def decode(self, given: bytes, environ: Mapping[str, str]) -> OpencodePayload:
        payload = read_input(given, OpencodePayload)
        fields, output = payload.part or payload.properties or payload.input, payload.output or {}
        payload.event = payload.event or _hook_of(payload.input, output)
        payload.session_id = optional_text(fields.get("sessionID")) or ""
        if payload.event == "session.created":
            payload.session = msgspec.convert(fields.get("info"), SessionInfo)
        payload.cwd = payload.cwd or (payload.session.directory if payload.session else None)
        payload.tool_name = optional_text(fields.get("tool"))
        payload.tool_input = output.get("args", fields.get("args", as_mapping(fields.get("state")).get("input")))
        if call_id := optional_text(fields.get("callID")):
            # Some providers number the calls of each reply from 0.
            payload.call_id = f"{payload.message.id}:{call_id}".removeprefix(":")
        payload.prompt = typed_text(payload.prompt_parts)
        payload.answer = optional_text(output.get("text"))
        return payload

    def encode(self, event: str, reply: Reply) -> dict[str, Any]:
        """The plug-in throws a `refusal`. After a halt, the next model call is refused, and that ends the turn."""
        answer: dict[str, Any] = {"for_agent": reply.for_agent, "for_person": reply.for_person}
        if reply.refusal and event == ANSWER:
            answer |= {"for_agent": reply.refusal, "for_person": reply.refusal, "goes_on": True}
        elif reply.refusal and event == "chat.params":
            answer |= {"refusal": TURN_ENDED, "for_person": reply.refusal}
        elif reply.refusal and event == "chat.message":  # OpenCode does not show this error's text.
            answer |= {"refusal": reply.refusal, "for_person": reply.refusal}
        else:
            answer["refusal"] = reply.refusal
        edit = {} if reply.tool_input is None else {"args": reply.tool_input}
        return {key: value for key, value in answer.items() if value} | edit

    def harmless_call(self, session_id: str, cwd: str) -> dict[str, Any]:
        call = {"tool": "todowrite", "sessionID": session_id, "callID": session_id}
        return {"hook": BEFORE_TOOL, "directory": cwd, "input": call, "output": {"args": {"todos": []}}}

    def likely_event(self, given: bytes, environ: Mapping[str, str]) -> str:
        named = _HOOK_NAME.match(given)
        return named[1].decode() if named else BEFORE_TOOL


def _hook_of(given: Row, output: Row) -> str:
    """The arguments alone tell which hook got them."""
    if "tool" in given:
        return AFTER_TOOL if "args" in given and "args" not in output else BEFORE_TOOL
    if "model" in given and "provider" in given:
        return "chat.params"
    marked = (hook for key, hook in _MARKS.items() if key in output)
    if hook := optional_text(as_mapping(given.get("event")).get("type")) or next(marked, None):
        return hook
    raise UsageError("The hook's input names no 'hook', and its 'input' and 'output' are those of none.")


def typed_text(parts: list[Row]) -> str:
    """A prompt without what OpenCode has added, such as the content of a file that it mentions."""
    return "\n".join(str(part["text"]) for part in parts if part.get("type") == "text" and not part.get("synthetic"))
