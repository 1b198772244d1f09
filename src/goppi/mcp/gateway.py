"""Relays every message as it is, except the list of tools and the calls of tools."""

import codecs
import concurrent.futures
import contextlib
import functools
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import IO, Any

from goppi.calls.run import Run
from goppi.core.errors import GoppiError
from goppi.mcp import tasks, wire
from goppi.mcp.catalogue import Catalogue
from goppi.mcp.server import Server, ServerReply
from goppi.mcp.tool_call import GatewayCall
from goppi.mcp.wire import Message, RequestId

_MOST_THREADS = 64
_DRAIN_SECONDS = 30


class Gateway:
    def __init__(self, command: Sequence[str], client: IO[bytes], current_run: Callable[[], Run]) -> None:
        """`current_run` gives the session's run under the policy as it is now."""
        self._current_run = current_run
        self._client = wire.Outlet(client)
        self._calls: dict[GatewayCall, None] = {}
        self._workers = concurrent.futures.ThreadPoolExecutor(_MOST_THREADS, "goppi-mcp")
        self._jobs: set[concurrent.futures.Future[None]] = set()
        self._endings: queue.SimpleQueue[None] = queue.SimpleQueue()  # Unlike an Event, a signal handler may use it.
        self._is_dismissed = False
        self._failure: str | None = None
        self._server = Server(command)
        self._catalogue = Catalogue(self._server)
        self._tasks = tasks.Tasks()

    def serve(self, requests: IO[bytes]) -> str | None:
        """Until the client leaves, or has been told that the server is gone. Then it returns what happened to it."""
        self._server.start(self._from_server, self._lose_server)
        is_orderly = False
        try:
            threading.Thread(target=self._read, args=[requests], daemon=True).start()
            self._endings.get()
            self._drain()
            is_orderly = not self._is_dismissed
            return self._failure
        finally:
            self._server.close()
            for call in list(self._calls):
                if call.waits_for_client or not is_orderly:
                    call.cancel()
            self._workers.shutdown(cancel_futures=True)

    def dismiss(self) -> None:
        """Makes `serve` end the server and return without waiting for replies. For a signal handler, at any time."""
        self._is_dismissed = True
        self._endings.put(None)

    def _drain(self) -> None:
        """A script may send its requests and close the pipe at once."""
        deadline = time.monotonic() + _DRAIN_SECONDS
        while time.monotonic() < deadline and not self._is_dismissed:
            calls = list(self._calls)  # One that waits for the client keeps a job that never ends.
            is_busy = self._server.owes_replies() or len(self._jobs) > len(calls)
            if not is_busy and all(call.waits_for_client for call in calls):
                return
            time.sleep(0.01)

    def _lose_server(self, why: str) -> None:
        self._failure = why
        self._endings.put(None)

    def _read(self, requests: IO[bytes]) -> None:
        try:
            while line := requests.readline(wire.MAX_LINE_BYTES):
                if line.strip():
                    self._from_client(wire.decode(line), line.removeprefix(codecs.BOM_UTF8))
        finally:
            self._endings.put(None)

    def _from_server(self, message: Message, line: bytes) -> None:
        if message["method"] == "notifications/tools/list_changed":
            self._catalogue.forget()
        if message["method"] in tasks.NOTIFICATIONS and wire.params_of(message).keys() & {"result", "error"}:
            self._aside(self._notify_of_task, message)
        else:
            self._client.send(line)

    def _aside(self, work: Callable[..., None], *arguments: Any) -> None:
        with contextlib.suppress(RuntimeError):  # The gateway is closing, and the call's outcome stays unknown.
            job = self._workers.submit(work, *arguments)
            self._jobs.add(job)
            job.add_done_callback(self._jobs.discard)

    def _notify_of_task(self, message: Message) -> None:
        with contextlib.suppress(GoppiError):  # The client hears of it when it asks for the task.
            status = self._tasks.checked_status(self._current_run(), message["params"])
            self._client.send({**message, "params": status})

    def _show_task(self, request: Message, reply: ServerReply) -> None:
        if reply.is_lost:
            self._relay(reply)
            return
        try:
            self._client.send(self._tasks.checked_reply(self._current_run(), request, reply.message))
        except Exception as error:
            self._fail(request["id"], error)

    def _from_client(self, message: Message, line: bytes) -> None:
        if not wire.is_message(message):  # What we cannot read is never passed on: it might be a call.
            self._refuse(message)
        elif message.get("method") == "tools/call":
            self._start_call(message, line)
        elif message.get("method") == "notifications/cancelled":
            self._cancel(message, line)
        elif "method" not in message or message.get("id") is None:
            self._server.tell(line)
        elif message["method"] in tasks.METHODS:
            self._server.send(message, line, functools.partial(self._aside, self._show_task, message))
        else:
            self._server.send(message, line, self._show_tools if message["method"] == "tools/list" else self._relay)

    def _refuse(self, unreadable: Any) -> None:
        if unreadable is None:
            self._client.send(wire.error_reply(None, wire.PARSE_ERROR, "This line is not JSON."))
            return
        for each in unreadable if isinstance(unreadable, list) and unreadable else [unreadable]:
            request_id = each.get("id") if wire.is_message(each) else None
            self._client.send(wire.error_reply(request_id, wire.INVALID_REQUEST, "Send one JSON-RPC message per line."))

    def _relay(self, reply: ServerReply) -> None:
        if reply.line:
            self._client.send(reply.line)

    def _show_tools(self, reply: ServerReply) -> None:
        if "result" not in reply.message:
            self._relay(reply)
            return
        try:
            self._client.send(self._catalogue.shown(self._current_run(), reply))
        except Exception as error:
            self._fail(reply.message["id"], error)

    def _start_call(self, request: Message, line: bytes) -> None:
        if request.get("id") is None or not isinstance(wire.params_of(request).get("name"), str):
            why = "A tools/call needs an 'id', and the tool's 'name' in its 'params'."
            self._client.send(wire.error_reply(request.get("id"), wire.INVALID_PARAMS, why))
        elif not any(call.take_answer(request, line) for call in list(self._calls) if call.waits_for_client):
            call = GatewayCall(request, line, self._server, self._client)
            self._calls[call] = None
            self._attend(call, self._start_here)

    # A change of thread takes as long as a decision. So the two threads that read do all that cannot wait.

    def _start_here(self, call: GatewayCall) -> None:
        tool = self._catalogue.known(wire.params_of(call.request)["name"])
        if tool and not self._server.is_gone() and not (run := self._current_run()).engine.may_wait:
            call.start(run, tool, lambda: self._go_on(call, is_quick=call.is_settled))
        else:
            self._workers.submit(self._attend, call, self._start_aside)

    def _start_aside(self, call: GatewayCall) -> None:
        tool = self._catalogue.find(wire.params_of(call.request)["name"], call.request)
        if isinstance(tool, ServerReply):
            self._client.send({**tool.message, "id": call.request["id"]})
        elif self._server.is_gone():  # Found out first, so that no approval is spent on it.
            self._relay(self._server.ask(call.request, b""))
        else:
            call.start(self._current_run(), tool, lambda: self._go_on(call, is_quick=False))
            return
        del self._calls[call]

    def _go_on(self, call: GatewayCall, is_quick: bool) -> None:
        if is_quick:
            self._attend(call, self._finish)
        else:
            self._aside(self._attend, call, self._finish)

    def _finish(self, call: GatewayCall) -> None:
        call.finish(self._tasks.add)
        del self._calls[call]

    def _attend(self, call: GatewayCall, step: Callable[[GatewayCall], None]) -> None:
        try:
            step(call)
        except Exception as error:
            self._fail(call.request["id"], error)
            self._calls.pop(call, None)

    def _cancel(self, notification: Message, line: bytes) -> None:
        request_id = wire.params_of(notification).get("requestId")
        if call := next((call for call in list(self._calls) if call.request["id"] == request_id), None):
            call.cancel(notification)
        elif isinstance(request_id, str | int):
            self._server.tell(line)
            self._server.cancel(request_id)

    def _fail(self, request_id: RequestId, error: Exception) -> None:
        self._client.send(wire.error_reply(request_id, wire.INTERNAL_ERROR, f"goppi could not handle this: {error}"))
