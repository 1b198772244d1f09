"""What Gemini CLI's chat files know and its hooks leave out: usage, the final answer, and which agent is acting.

A message is written before any hook hears of it, and again whenever it changes. Each subagent has a file of its own.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from goppi.core.events import Usage
from goppi.hosts.documents import as_list, as_mapping
from goppi.hosts.tools import ModelCall
from goppi.hosts.transcripts import Row, latest_rows, read_rows, text_of

SPAWN = "invoke_agent"
_WINDOWS = (1 << 14, 1 << 20, 1 << 26)


class SubagentChat(Struct, frozen=True):
    id: str
    types: tuple[str, ...]
    """More than one where several agents were given the same prompt at once."""
    last: Row
    """Its latest message."""


class _Spending(Struct):
    id: str
    tokens: dict[str, int]
    model: str | None = None


_decode_spending = msgspec.json.Decoder(_Spending).decode


def usage_of(tokens: Mapping[str, int]) -> Usage:
    """Thoughts are billed as output, and what a hosted tool puts into the prompt as input."""
    given = tokens.get("input", 0) + tokens.get("tool", 0)
    output = tokens.get("output", 0) + tokens.get("thoughts", 0)
    return Usage.from_provider({"input_tokens": given, "output_tokens": output, "cached_tokens": tokens.get("cached")})


def model_calls(lines: Iterable[bytes]) -> Iterable[ModelCall]:
    calls = {}
    for line in lines:
        if b'"tokens"' in line:
            with contextlib.suppress(msgspec.DecodeError, UnicodeError):
                row = _decode_spending(line)
                calls[row.id] = ModelCall(row.id, row.model, usage_of(row.tokens))
    return calls.values()


def last_message(path: str) -> Row:
    """Of the person or the model. Empty if there is none."""
    for window in _WINDOWS:
        for row in latest_rows(path, b'"timestamp"', window):
            if row.get("type") in ("user", "gemini"):
                return row
    return {}


def waiting_calls(message: Row) -> list[Row]:
    return [call for call in map(as_mapping, as_list(message.get("toolCalls"))) if call.get("status") == "scheduled"]


def subagent_files(main: str, session_id: str) -> list[str]:
    folder = os.path.join(os.path.dirname(main), os.path.basename(session_id))
    try:
        return [f"{folder}/{name}" for name in sorted(os.listdir(folder)) if name.endswith(".jsonl")]
    except OSError:
        return []


def agent_id_of(path: str) -> str:
    return os.path.basename(path).removesuffix(".jsonl")


def running_subagents(files: list[str], parent: Row) -> Iterator[SubagentChat]:
    """Those that `parent`, the main agent's last message, has started."""
    tasks = [as_mapping(call.get("args")) for call in waiting_calls(parent) if call.get("name") == SPAWN]
    for path in files if tasks else ():
        rows = read_rows(path)
        if str(next(rows, {}).get("startTime")) >= str(parent.get("timestamp")):
            yield SubagentChat(agent_id_of(path), types_among(tasks, rows), last_message(path))


def types_among(tasks: list[dict[str, Any]], rows: Iterable[Row]) -> tuple[str, ...]:
    """The file does not name its agent, but its first message is the task's prompt, or holds it."""
    first = next((text_of(row.get("content")) for row in rows if row.get("type") == "user"), "")
    given = [task for task in tasks if task.get("prompt") == first]
    given = given or [task for task in tasks if str(task.get("prompt")) in first] or tasks
    return tuple(dict.fromkeys(str(task.get("agent_name")) for task in given))


def type_of(path: str, main: str) -> str | None:
    """For a subagent that is running or has lately finished."""
    for row in latest_rows(main, f'"{SPAWN}"'.encode(), _WINDOWS[1]):
        spawns = [call for call in map(as_mapping, as_list(row.get("toolCalls"))) if call.get("name") == SPAWN]
        own = [call for call in spawns if call.get("agentId") == agent_id_of(path)]
        if spawns:
            return types_among([as_mapping(call.get("args")) for call in own or spawns], read_rows(path))[0]
    return None
