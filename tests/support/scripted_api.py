"""A scripted model API on 127.0.0.1, for tests of the real client. Only the remote end is scripted.

    with ScriptedApi(Reply(calls=[("read_file", {"path": "a.md"})]), Failure(503), "Done.") as api:
        spec = ModelSpec(name="openai:some-model", base_url=api.openai_url)  # or anthropic: with api.anthropic_url

`ScriptedApi(respond=function)` answers every request with `function(received)` instead.
"""

import asyncio
import contextlib
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.wire_formats import FORMATS


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    """(name, arguments) pairs. Arguments given as a string are sent as they are."""
    model: str | None = None
    usage: tuple | None = (100, 20, 0)
    """Input tokens, output tokens, and how many of the input tokens were read from the cache."""
    thinking: str = ""
    ending: str | None = None
    """`token_limit`, `refusal` or `content_filter`, which each API says in its own way."""
    delay: float = 0
    """Seconds before the first byte."""
    duration: float = 0
    """Seconds between the first piece of streamed text and the rest."""


@dataclass
class Failure:
    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)
    code: str | None = None


@dataclass
class Raw:
    body: str | bytes
    content_type: str = "application/json"


HANG_UP = object()


@dataclass
class Received:
    path: str
    headers: dict
    body: dict

    @property
    def last_message(self):
        return self.body["messages"][-1]

    @property
    def has_tool_result(self):
        return self.last_message["role"] == "tool" or '"tool_result"' in json.dumps(self.last_message)


class ScriptedApi(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, *steps, respond=None, metrics=None, tls=None):
        """`metrics` is a function that gives the text of /metrics; `tls` is a server's `ssl.SSLContext`."""
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.anthropic_url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.openai_url = f"{self.anthropic_url}/v1"
        self.metrics = metrics
        self.received = []
        self.most_at_once = 0
        self._at_once = 0
        self._lock = threading.Lock()
        remaining = iter(steps)
        self._respond = respond or (lambda _: next(remaining, Failure(400, "the script has no step left")))

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, received):
        with self._lock:
            self.received.append(received)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            step = self._respond(received)
            time.sleep(getattr(step, "delay", 0))
            return Reply(step) if isinstance(step, str) else step
        finally:
            with self._lock:
                self._at_once -= 1


@contextlib.contextmanager
def stalling_api(*steps):
    """Gives the API, and an event that is set when a request comes after these steps. That one is never answered."""
    remaining, is_asked, is_over = list(steps), threading.Event(), threading.Event()

    def respond(_):
        if remaining:
            return remaining.pop(0)
        is_asked.set()
        is_over.wait(60)
        return HANG_UP

    with ScriptedApi(respond=respond) as api:
        try:
            yield api, is_asked
        finally:
            is_over.set()


async def cancel_when(event, work):
    task = asyncio.ensure_future(work)
    assert await asyncio.to_thread(event.wait, 60)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        if self.path == "/metrics" and self.server.metrics:
            self._send(200, self.server.metrics(), "text/plain")
        else:
            self._fail(Failure(404, "no such path"))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        received = Received(path, {name.lower(): value for name, value in self.headers.items()}, body)
        step = self.server.answer(received) if path in FORMATS else Failure(404, "no such path")
        with contextlib.suppress(ConnectionError):  # The client may have given up.
            if isinstance(step, Failure):
                self._fail(step)
            elif isinstance(step, Raw):
                self._send(200, step.body, step.content_type)
            elif step is not HANG_UP:
                self._reply(step, received)

    def _reply(self, reply, received):
        whole, pieces = FORMATS[received.path]
        document = whole(reply, reply.model or received.body["model"])
        if not received.body.get("stream"):
            self._send(200, json.dumps(document))
            return
        self._send(200, "", "text/event-stream")
        for piece in pieces(document, lambda: time.sleep(reply.duration)):
            name = f"event: {piece['type']}\n" if "type" in piece else ""
            self.wfile.write(f"{name}data: {json.dumps(piece)}\n\n".encode())
        if "choices" in document:
            self.wfile.write(b"data: [DONE]\n\n")

    def _fail(self, failure):
        error = {"type": failure.code or "api_error", "code": failure.code, "message": failure.message}
        self._send(failure.status, json.dumps({"type": "error", "error": error}), headers=failure.headers)

    def _send(self, status, body, content_type="application/json", headers=None):
        self.send_response(status)
        for name, value in {"content-type": content_type, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else body.encode())
