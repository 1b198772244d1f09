"""JSON-RPC messages, one to a line."""

import contextlib
import json  # Not msgspec: a JavaScript server that cuts a string may send half of a surrogate pair.
import threading
from typing import IO, Any

Message = dict[str, Any]
RequestId = str | int

MAX_LINE_BYTES = 128 * 1024 * 1024

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603


def decode(line: bytes) -> Any:
    """The line's JSON value, or None if it has none."""
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def encode(message: Message) -> bytes:
    return json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace") + b"\n"


def is_message(value: Any) -> bool:
    if not isinstance(value, dict) or not isinstance(value.get("id"), str | int | None):
        return False
    return isinstance(value["method"], str) if "method" in value else "result" in value or "error" in value


def params_of(message: Message) -> dict[str, Any]:
    params = message.get("params")
    return params if isinstance(params, dict) else {}


def error_reply(request_id: RequestId | None, code: int, text: str) -> Message:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": text}}


class Outlet:
    """A stream that threads share. A reader that has left is noticed where its own output ends, not here."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._writing = threading.Lock()

    def send(self, message: Message | bytes) -> None:
        line = message if isinstance(message, bytes) else encode(message)
        with self._writing, contextlib.suppress(BrokenPipeError, ValueError):
            self._stream.write(line if line.endswith(b"\n") else line + b"\n")
            self._stream.flush()

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._stream.close()
