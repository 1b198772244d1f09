"""One trial's address on loopback."""

import contextlib
import hmac
import secrets
import socket
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import Any

import msgspec

from goppi.proxy.wire import HttpMessage

MAX_REQUEST_BYTES = 256 * 1024 * 1024

_LOOPBACK = "127.0.0.1"
_BASES = {"openai": "/openai/v1", "anthropic": "/anthropic"}
_OF_ONE_CONNECTION = frozenset(
    "accept-encoding connection content-length expect host keep-alive proxy-authorization proxy-connection te trailer "
    "transfer-encoding upgrade".split()
)

HasLeft = Callable[[bool], bool]
"""Whether the agent has given up on its request. Given True, it waits until then."""

Answer = Callable[[str, HttpMessage, HasLeft], HttpMessage]
"""Gets the provider's name, and a request whose path is what the agent added to the base URL."""


class Listener:
    """The address holds a random word, so that no other program on this machine can use it."""

    def __init__(self, answer: Answer) -> None:
        self.answer, self.token = answer, secrets.token_hex(16)
        self._socket = socket.create_server((_LOOPBACK, 0), backlog=512)
        self._address = self._socket.getsockname()
        self._connections: set[socket.socket] = set()
        self._is_closed = False
        self.addresses = {
            name: f"http://{_LOOPBACK}:{self._address[1]}/{self.token}{at}" for name, at in _BASES.items()
        }
        threading.Thread(target=self._accept, name="goppi-proxy", daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        with contextlib.suppress(OSError):  # Closing the socket would not end the wait in `accept`.
            socket.create_connection(self._address, timeout=1).close()
        for connection in self._connections.copy():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with self._socket:
            while not self._is_closed:
                with contextlib.suppress(ConnectionError):
                    threading.Thread(target=self._serve, args=self._socket.accept(), daemon=True).start()

    def _serve(self, connection: socket.socket, address: Any) -> None:
        self._connections.add(connection)
        with connection, contextlib.suppress(OSError):
            if not self._is_closed:
                _Handler(connection, address, self)  # type: ignore[arg-type]
        self._connections.discard(connection)


def error_reply(status: int, code: str, message: str) -> HttpMessage:
    """In a shape that OpenAI's and Anthropic's clients both read."""
    body = {"type": "error", "error": {"type": "invalid_request_error", "code": code, "message": f"goppi: {message}"}}
    return HttpMessage(msgspec.json.encode(body), [("content-type", "application/json")], status)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Listener  # type: ignore[assignment]

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        reply = self._reply()
        headers = [each for each in reply.headers if each[0].lower() not in _OF_ONE_CONNECTION]
        headers += [("content-length", str(len(reply.body))), *[("connection", "close")] * self.close_connection]
        head = [f"HTTP/1.1 {reply.status} {self.responses.get(reply.status, 'X')[0]}", *map(": ".join, headers), "\r\n"]
        self.wfile.write("\r\n".join(head).encode("latin-1", "replace") + reply.body)

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST

    def _reply(self) -> HttpMessage:
        token, slash, rest = self.path.removeprefix("/").partition("/")
        provider = next((name for name, at in _BASES.items() if (slash + rest).startswith(f"{at}/")), None)
        if provider is None or not hmac.compare_digest(token.encode(), self.server.token.encode()):
            self.close_connection = True
            return error_reply(404, "not_a_trial", "This is no trial's address. Use the base URL in the environment.")
        try:
            body = self._body()
        except ValueError:
            self.close_connection = True
            return error_reply(400, "bad_request", f"The body is cut off, or over {MAX_REQUEST_BYTES >> 20} MiB.")
        headers = [each for each in self.headers.items() if each[0].lower() not in _OF_ONE_CONNECTION]
        path = (slash + rest).removeprefix(_BASES[provider])
        return self.server.answer(provider, HttpMessage(body, headers, method=self.command, path=path), self._has_left)

    def _has_left(self, waits: bool) -> bool:
        try:
            return not self.connection.recv(1, socket.MSG_PEEK | (0 if waits else socket.MSG_DONTWAIT))
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def _body(self) -> bytes:
        if "chunked" not in self.headers.get("transfer-encoding", "").lower():
            return self._read(int(self.headers.get("content-length", 0)), MAX_REQUEST_BYTES)
        body = bytearray()
        while size := int(self.rfile.readline(256).partition(b";")[0], 16):
            body += self._read(size, MAX_REQUEST_BYTES - len(body))
            self.rfile.readline(256)
        while self.rfile.readline(4096).strip():
            pass
        return bytes(body)

    def _read(self, size: int, most: int) -> bytes:
        if not 0 <= size <= most or len(content := self.rfile.read(size)) < size:
            raise ValueError
        return content
