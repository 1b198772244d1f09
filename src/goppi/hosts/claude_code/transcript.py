"""The rows of a Claude Code transcript, and the model calls in them."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from goppi.core.events import Usage, as_strict_json
from goppi.hosts.documents import value_at
from goppi.hosts.tools import ModelCall
from goppi.hosts.transcripts import text_of

_CONTINUE_CUT_REPLY = "Output token limit hit."


class _ApiMessage(Struct):
    id: str | None = None
    model: str | None = None
    usage: dict[str, Any] | None = None
    stop_reason: str | None = None


class Row(Struct, rename="camel"):
    """The part of a row that tells what was billed."""

    type: str = ""
    uuid: str | None = None
    message: _ApiMessage | None = None
    agent_id: str | None = None
    session_id: str | None = None
    request_session_id: str | None = None
    forked_from: Any = None
    tool_use_result: Any = None

    @property
    def is_inherited(self) -> bool:
        """A fork starts with a copy of its parent's rows."""
        return bool(self.forked_from) or self.request_session_id not in (None, self.session_id)

    def model_call(self) -> ModelCall | None:
        message = self.message
        # Claude Code writes its own notices, such as an API error, as messages of the model "<synthetic>".
        if self.type != "assistant" or not (message and message.id and message.usage) or message.model == "<synthetic>":
            return None
        try:
            usage = Usage.from_provider(message.usage)
        except msgspec.ValidationError:
            return None
        return ModelCall(message.id, message.model, usage, self.agent_id, stop_reason=message.stop_reason)

    def web_search(self) -> ModelCall | None:
        """The request that searches has no row. Only the tool's result tells how often it did."""
        usage = searches_in(self.tool_use_result)
        return ModelCall(self.uuid, None, usage, self.agent_id, is_extra=True) if usage and self.uuid else None


_rows = msgspec.json.Decoder(Row)


def searches_in(tool_result: Any) -> Usage | None:
    count = value_at(tool_result, "searchCount")
    return Usage(web_searches=count) if isinstance(count, int) and count > 0 else None


def read_row(line: bytes) -> Row | None:
    """None for one that tells of no spending, or cannot be read."""
    if b'"usage"' not in line and b'"searchCount"' not in line:
        return None
    try:
        return _rows.decode(as_strict_json(line))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def model_calls(lines: Iterable[bytes]) -> list[ModelCall]:
    """Each call once. A message has a row for each content block, and only the last has the final output count."""
    calls: dict[str, ModelCall] = {}
    is_history = False
    for row in filter(None, map(read_row, lines)):
        if row.type == "assistant":  # A copied result has no mark of its own.
            is_history = row.is_inherited
        if not is_history and (call := row.model_call() or row.web_search()):
            calls[call.id] = call
    return list(calls.values())


def whole_answer(last_part: str, newest_first: Iterable[dict[str, Any]]) -> str:
    """Claude Code has the model continue a reply that hit the token limit, and reports only the last part."""
    parts, is_continued = [last_part], False
    for row in newest_first:
        if row.get("type") not in ("user", "assistant") or row.get("parent_tool_use_id"):
            continue
        content = value_at(row, "message", "content")
        blocks = content if isinstance(content, list) else [{"text": content}]
        text = "".join(str(value_at(block, "text") or "") for block in blocks)
        if row["type"] == "assistant":
            parts += [text] if is_continued else []
        elif not (is_continued := text.startswith(_CONTINUE_CUT_REPLY)):
            break
    return "".join(reversed(parts))


def api_failure(newest_first: Iterable[dict[str, Any]]) -> str | None:
    """What Claude Code said of the failure of the model's API, if the conversation ends with one."""
    last = next((row for row in newest_first if row.get("type") in ("user", "assistant")), {})
    if not last.get("isApiErrorMessage"):
        return None
    return text_of(value_at(last, "message", "content")) or str(last.get("error"))


def transcript_files(transcript: str) -> Iterator[str]:
    """A session's transcript, then those of its subagents, which alone hold what the subagents used."""
    yield transcript
    for folder, _, names in os.walk(os.path.join(transcript.removesuffix(".jsonl"), "subagents")):
        yield from (os.path.join(folder, name) for name in sorted(names) if name.endswith(".jsonl"))


def subagent_file(transcript: str, agent_id: str) -> str:
    return os.path.join(transcript.removesuffix(".jsonl"), "subagents", f"agent-{agent_id}.jsonl")


class AgentMeta(Struct, rename="camel"):
    agent_type: str | None = None
    parent_agent_id: str | None = None


def agent_meta(transcript: str) -> AgentMeta:
    """About the subagent that wrote this transcript."""
    try:
        with open(transcript.removesuffix(".jsonl") + ".meta.json", "rb") as meta:
            return msgspec.json.decode(meta.read(), type=AgentMeta)
    except (OSError, msgspec.DecodeError):
        return AgentMeta()
