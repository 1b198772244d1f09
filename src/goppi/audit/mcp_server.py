"""Asks an MCP server that the user named for its tools. No tool is called."""

import contextlib
import itertools
import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from typing import Any

import msgspec

from goppi.core.errors import UsageError
from goppi.core.events import MAX_EVENT_BYTES

_HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "goppi-audit", "version": "1"}}


def list_server_tools(command: str, environ: Mapping[str, str], timeout: float) -> list[Any]:
    """Starts `command` as a stdio server and ends it again. Raises `UsageError` if it gives no list in time."""
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            command,
            shell=True,
            env=environ,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            bufsize=0,
            start_new_session=True,
        ) as server,
    ):
        try:
            return _Conversation(server, time.monotonic() + timeout).list_tools()
        except (OSError, EOFError, msgspec.ValidationError) as error:
            errors.seek(0)
            last_words = errors.read()[-300:].decode(errors="replace").strip()
            raise UsageError(f"the server gave no tool list ({error}). {last_words}".strip()) from None
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(server.pid, signal.SIGKILL)


class _Page(msgspec.Struct, rename="camel"):
    tools: list[Any]
    next_cursor: str | None = None


class _Conversation:
    def __init__(self, server: subprocess.Popen[bytes], deadline: float) -> None:
        assert server.stdin and server.stdout
        self._to_server, self._from_server, self._deadline = server.stdin, server.stdout, deadline
        self._ids = itertools.count(1)
        self._unread = b""

    def list_tools(self) -> list[Any]:
        self._ask("initialize", _HELLO)
        self._send(method="notifications/initialized")
        tools: list[Any] = []
        position: dict[str, str] = {}
        while True:
            page = msgspec.convert(self._ask("tools/list", position), _Page)
            tools += page.tools
            if not page.next_cursor:
                return tools
            position = {"cursor": page.next_cursor}

    def _send(self, **message: Any) -> None:
        self._to_server.write(msgspec.json.encode({"jsonrpc": "2.0", **message}) + b"\n")

    def _ask(self, method: str, params: dict[str, Any]) -> Any:
        request_id = next(self._ids)
        self._send(id=request_id, method=method, params=params)
        while True:
            try:
                reply = msgspec.json.decode(self._line(), type=dict[str, Any])
            except (msgspec.DecodeError, UnicodeError):
                continue  # Many servers print a banner.
            if reply.get("id") == request_id and "method" not in reply:
                if "result" not in reply:
                    raise EOFError(f"it answered {method} with {reply.get('error')}")
                return reply["result"]

    def _line(self) -> bytes:
        while b"\n" not in self._unread:
            left = self._deadline - time.monotonic()
            if left <= 0 or not select.select([self._from_server], [], [], left)[0]:
                raise TimeoutError("it did not answer in time")
            chunk = os.read(self._from_server.fileno(), 1 << 16)
            if not chunk or len(self._unread) > MAX_EVENT_BYTES:
                raise EOFError(f"it sent a line of more than {MAX_EVENT_BYTES >> 20} MiB" if chunk else "it exited")
            self._unread += chunk
        line, _, self._unread = self._unread.partition(b"\n")
        return line
