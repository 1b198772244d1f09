"""What a session's events.jsonl knows and its hooks leave out: the answer, usage, and who belongs to whom."""

import os.path
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import msgspec

from goppi.core.events import Usage
from goppi.hosts.documents import value_at
from goppi.hosts.tools import ModelCall
from goppi.hosts.transcripts import Row, latest_rows, optional_text

Found = TypeVar("Found")

FILE_NAME = "events.jsonl"
_WITHIN_BYTES = 1 << 22
_LONGEST_LAG_SECONDS = 10
_CLOCK_SLACK_MILLISECONDS = 5
_RECENT_SESSIONS = 16
_GENERATED = ("<system_notification>", "goppi [", "goppi: ", "You have not yet marked the task as complete")
_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_tokens": "cacheReadTokens",
    "cache_write_tokens": "cacheWriteTokens",
}


def is_generated_prompt(prompt: str) -> bool:
    """Whether Copilot CLI, or the hook that sent an answer back, wrote this prompt."""
    return prompt.lstrip().startswith(_GENERATED)


def root_session(sessions: Path, parent_id: str, milliseconds: int) -> str:
    """A subagent's events name only its parent, which may be a subagent too. Only a root has a folder."""

    def find() -> str | None:
        if os.path.isdir(os.path.join(sessions, parent_id)):
            return parent_id
        for path in sorted(sessions.glob(f"*/{FILE_NAME}"), key=os.path.getmtime, reverse=True)[:_RECENT_SESSIONS]:
            if any(row.get("agentId") == parent_id for row in _latest(str(path), parent_id)):
                return path.parent.name
        return None

    return once_written(str(sessions / parent_id), milliseconds, find) or parent_id


def once_written(path: str, milliseconds: int, find: Callable[[], Found], seconds: int = _LONGEST_LAG_SECONDS) -> Found:
    """A transcript is written about 100 ms behind the event that happened at `milliseconds`."""
    deadline = min(milliseconds / 1000, time.time()) + seconds
    while not (found := find()) and time.time() < deadline and os.path.isdir(os.path.dirname(path)):
        time.sleep(0.01)
    return found


def hook_input(path: str, event: str, session_id: str, milliseconds: int) -> Row | None:
    """The event as Copilot CLI has noted it. All that came before it is in the file by then."""

    def find() -> Row | None:
        for row in _latest(path, f'"{event}"'):
            if row.get("type") != "hook.start" or value_at(row, "data", "input", "sessionId") != session_id:
                continue
            written = datetime.fromisoformat(row["timestamp"]).timestamp() * 1000
            return row["data"]["input"] if written >= milliseconds - _CLOCK_SLACK_MILLISECONDS else None
        return None

    return once_written(path, milliseconds, find)


def has_started(path: str) -> bool:
    """Whether the hooks for the session's start have ended."""
    return any(row.get("type") == "hook.end" for row in _latest(path, '"sessionStart"'))


def request_for(path: str, tool: str) -> Row | None:
    """The latest time that the model asked for the tool."""
    requests = (each for row in _latest(path, '"toolRequests"') for each in value_at(row, "data", "toolRequests") or ())
    return next((request for request in requests if request.get("name") == tool), None)


def last_words(path: str) -> str:
    """Those of the main agent's last reply."""
    words: list[str] = []
    for row in _latest(path, '"assistant.'):
        if row.get("type") == "assistant.turn_start" and not row.get("agentId"):
            break
        if row.get("type") == "assistant.message" and not row.get("agentId"):
            words.insert(0, words_in(row["data"]))
            if not row["data"].get("chunkIndex"):
                break
    return "\n".join(filter(None, words))


def words_in(message: Row) -> str:
    """In autopilot, the answer is the argument of a call."""
    ending = [each for each in message.get("toolRequests") or () if each.get("name") == "task_complete"]
    said = [message.get("content"), *(value_at(each, "arguments", "summary") for each in ending)]
    return "\n".join(filter(None, map(optional_text, said)))


def waits_for_agents(path: str) -> bool:
    """Whether a background subagent will wake the main agent: it is at work, or it ended during the last reply."""
    ended: set[str] = set()
    background: set[str] = set()
    is_in_last_reply = True
    for row in _latest(path, '"type"'):
        kind, agent = row.get("type"), str(row.get("agentId") or "")
        if kind in ("session.resume", "session.shutdown"):
            break
        if kind == "assistant.turn_start" and not agent:
            is_in_last_reply = False
        elif kind == "subagent.failed" or (kind == "subagent.completed" and not is_in_last_reply):
            ended.add(agent)
        elif kind == "subagent.started" and value_at(row, "data", "executionMode") == "background":
            background.add(agent)
    return bool(background - ended)


def agent_type_of(path: str, agent_id: str) -> str | None:
    started = (row for row in _latest(path, '"subagent.started"') if row.get("agentId") == agent_id)
    return next((agent_type_in(row["data"]) for row in started), None)


def agent_type_in(started: Row) -> str | None:
    return optional_text(started.get("agentType") or started.get("agentName"))


def model_calls(lines: Iterable[bytes]) -> Iterator[ModelCall]:
    for line in lines:
        if b'"session.usage_record"' in line or b'"session.compaction_complete"' in line:
            try:
                call = model_call(msgspec.json.decode(line, type=Row))
            except (msgspec.DecodeError, UnicodeError):
                continue
            yield from [call] if call else []


def model_call(row: Row) -> ModelCall | None:
    """A compaction's request has no usage record of its own."""
    is_extra = row.get("type") == "session.compaction_complete"
    used = value_at(row, "data", "compactionTokensUsed" if is_extra else "usage")
    if not isinstance(used, dict) or not (is_extra or row.get("type") == "session.usage_record"):
        return None
    model = optional_text(used.get("model") or row["data"].get("model"))
    reason = "content_filter" if used.get("contentFilterTriggered") else optional_text(used.get("finishReason"))
    return ModelCall(str(row.get("id")), model, usage_in(used), row.get("agentId"), None, reason, is_extra)


def usage_in(counts: Row) -> Usage:
    return Usage.from_provider({ours: int(counts.get(theirs) or 0) for ours, theirs in _COUNTS.items()})


def _latest(path: str, holding: str) -> Iterator[Row]:
    return latest_rows(path, holding.encode(), _WITHIN_BYTES)
