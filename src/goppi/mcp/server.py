"""The server's process. Each request to it gets exactly one reply, even if it dies or prints junk."""

import codecs
import contextlib
import os
import queue
import re
import select
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from goppi.core.errors import UsageError
from goppi.mcp import wire
from goppi.mcp.wire import Message, RequestId

if TYPE_CHECKING:
    import psutil

JUNK_SECONDS = 5.0
"""How long a request waits after what looks like its ruined reply, or like a question at a terminal."""
_START_SECONDS = 60.0
"""How long it waits for a server that has printed only lines of text."""
_REPLY = re.compile(rb"""["']jsonrpc["']\s*:|^\s*\{\s*"(?:id|result|error)"\s*:""")
_REPLY_ID = re.compile(rb"""^\s*\{(?:\s*["']jsonrpc["']\s*:\s*["']2.0["'],)?\s*["']id["']\s*:\s*["']?([\w-]+)["']?,""")
_OBJECT = re.compile(rb'\{\s*"(?:jsonrpc|id|result|error)"')
_STALL_SECONDS = 1.0
_EXIT_SECONDS = 1.5
_CHUNK_BYTES = 64 * 1024
_NEVER_ANSWERED = "subscriptions/listen"


class ServerReply(Struct, frozen=True):
    message: Message
    line: bytes
    """As the server wrote it. Empty after the client cancelled the request, which then gets no reply."""
    is_lost: bool = False
    """The server gave no reply, so nobody knows what it did."""


class _Waiting(Struct, frozen=True):
    method: str
    deliver: Callable[[ServerReply], None]


class Server:
    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._lock = threading.Lock()
        self._waiting: dict[RequestId, _Waiting] = {}
        self._given_up: set[RequestId] = set()
        self._only_junk: str | None = None
        """What the server printed, for as long as it has printed no message."""
        self._has_spoken = False
        self._patience = _START_SECONDS
        self._death: str | None = None
        self._reader = threading.Thread(target=self._read, daemon=True)

    def start(self, on_message: Callable[[Message, bytes], None], on_lost: Callable[[str], None]) -> None:
        """`on_message` gets the server's own messages. `on_lost` hears why it is gone, once a request has heard."""
        try:
            # It stays in our process group, so a client that ends the group ends the server too.
            self._process = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            raise UsageError(f"The MCP server '{self._command[0]}' cannot be started: {error.strerror}.") from None
        assert self._process.stdin
        self._input = wire.Outlet(self._process.stdin)
        self._on_message, self._on_lost = on_message, on_lost
        self._reader.start()
        threading.Thread(target=self._watch, daemon=True).start()

    def is_gone(self) -> bool:
        return self._death is not None

    def owes_replies(self) -> bool:
        return any(waiting.method != _NEVER_ANSWERED for waiting in list(self._waiting.values()))

    def tell(self, line: bytes) -> None:
        """Sends a notification, or a reply to the server's own request."""
        self._input.send(line)

    def send(self, request: Message, line: bytes, deliver: Callable[[ServerReply], None]) -> None:
        with self._lock:
            self._waiting[request["id"]] = _Waiting(request["method"], deliver)
        if self._death:
            self._die(self._death)
            return
        if self._only_junk:
            self._doubt([request["id"]], self._only_junk, self._patience, unless_it_speaks=True)
        self._input.send(line)

    def ask(self, request: Message, line: bytes) -> ServerReply:
        replies: queue.SimpleQueue[ServerReply] = queue.SimpleQueue()
        self.send(request, line, replies.put)
        return replies.get()

    def cancel(self, request_id: RequestId) -> None:
        self._give_up(request_id, "The client cancelled the request.", is_answered=False)

    def close(self, patience: float = _EXIT_SECONDS) -> None:
        """Ends the server's input, and after `patience` seconds the server and whatever it started."""
        import psutil

        family = self._family()  # Now, since a server that exits leaves no way to find its children.
        threading.Thread(target=self._input.close, daemon=True).start()  # It blocks while a write does.
        self._reader.join(patience)
        for end in (psutil.Process.terminate, psutil.Process.kill):
            family |= self._family()
            for process in family:
                with contextlib.suppress(psutil.Error):
                    end(process)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)

    def _family(self) -> "set[psutil.Process]":
        import psutil

        with contextlib.suppress(psutil.Error):
            if self._process.poll() is None:
                root = psutil.Process(self._process.pid)
                return {root, *root.children(recursive=True)}
        return set()

    def _read(self) -> None:
        for line in self._lines():
            if not line.strip() or self._route(message := wire.decode(line), line.removeprefix(codecs.BOM_UTF8)):
                continue
            # A print with no line end leaves its text before the next message.
            start = found.start() if (found := _OBJECT.search(line)) else 0
            rest: Any = wire.decode(line[start:]) if start else None
            is_ours = wire.is_message(rest) and ("id" not in rest or "method" not in rest)
            if is_ours and self._route(rest, line[start:]):
                line = line[:start]
            else:
                self._note_junk(line, is_json=message is not None and b'"jsonrpc"' not in line)
            print(f"goppi: the MCP server printed this on stdout: {_excerpt(line)}", file=sys.stderr)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        self._die(self._ending())

    def _lines(self) -> Iterator[bytes]:
        """Junk need not end its line, so a line that starts wrongly or stalls counts as junk before it is whole."""
        assert self._process.stdout
        output, unfinished = self._process.stdout.fileno(), bytearray()
        while chunk := os.read(output, _CHUNK_BYTES):
            unfinished += chunk
            if b"\n" in chunk:
                *lines, unfinished = unfinished.split(b"\n")
                yield from (bytes(line) + b"\n" for line in lines)
            if len(unfinished) > wire.MAX_LINE_BYTES:
                yield bytes(unfinished)
                unfinished.clear()
            if start := bytes(unfinished[:200]).lstrip(codecs.BOM_UTF8).strip():
                is_sound = start.startswith(b"{") and select.select([output], [], [], _STALL_SECONDS)[0]
                if not is_sound:
                    self._note_junk(start)
        yield bytes(unfinished)

    def _watch(self) -> None:
        self._process.wait()
        self._reader.join(_EXIT_SECONDS)  # A child that the server left behind may keep its output open.
        self._die(self._ending())

    def _ending(self) -> str:
        code = self._process.returncode
        how = "closed its output" if code is None else f"exited with {code}"
        return f"The MCP server {how}{f' after printing {self._only_junk}' if self._only_junk else ''}."

    def _route(self, message: Message, line: bytes) -> bool:
        if not wire.is_message(message):
            return False
        self._has_spoken, self._only_junk = True, None
        if "method" in message:
            self._on_message(message, line)
            return True
        with self._lock:
            waiting = self._waiting.pop(message.get("id"), None)  # type: ignore[arg-type]
        if waiting:
            waiting.deliver(ServerReply(message, line))
        return waiting is not None or message.get("id") in self._given_up

    def _note_junk(self, text: bytes, is_json: bool = False) -> None:
        """A stray line fails no request, however long that takes."""
        waiting = [key for key, each in list(self._waiting.items()) if each.method != _NEVER_ANSWERED]
        if _REPLY.search(text[:200]) and b"method" not in text[:200] and not is_json:
            named = found[1].decode() if (found := _REPLY_ID.match(text)) else None
            self._doubt([key for key in waiting if named in (None, "null", str(key))], _excerpt(text), JUNK_SECONDS)
        if not self._has_spoken:
            patience = _START_SECONDS if text.endswith(b"\n") else JUNK_SECONDS
            if not self._only_junk or patience != self._patience:
                self._doubt(waiting, _excerpt(text), patience, unless_it_speaks=True)
            self._only_junk, self._patience = _excerpt(text), patience

    def _doubt(self, requests: list[RequestId], junk: str, seconds: float, unless_it_speaks: bool = False) -> None:
        def give_up() -> None:
            if not (unless_it_speaks and (self._has_spoken or self._patience > seconds)):
                for request_id in requests:
                    self._give_up(request_id, f"The MCP server printed {junk} in place of a JSON-RPC reply.")

        if requests:
            timer = threading.Timer(seconds, give_up)
            timer.daemon = True
            timer.start()

    def _die(self, why: str) -> None:
        with self._lock:
            self._death = self._death or why
            unanswered = list(self._waiting)
        for request_id in unanswered:
            self._give_up(request_id, self._death)
        if unanswered:
            self._on_lost(self._death)

    def _give_up(self, request_id: RequestId, why: str, is_answered: bool = True) -> None:
        with self._lock:
            waiting = self._waiting.pop(request_id, None)
            if waiting is None:
                return
            self._given_up.add(request_id)
        message = wire.error_reply(request_id, wire.INTERNAL_ERROR, why)
        waiting.deliver(ServerReply(message, wire.encode(message) if is_answered else b"", is_lost=True))


def _excerpt(text: bytes) -> str:
    return repr(text.strip()[:200].decode(errors="replace"))
