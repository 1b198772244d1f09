"""One `tools/call`, translated to and from goppi's own running of a call."""

import json
import queue
import re
from collections.abc import Callable, Mapping
from typing import Any

from goppi.calls import offers
from goppi.calls.execution import GuardedCall
from goppi.calls.results import ToolResult
from goppi.calls.run import Run
from goppi.calls.tools import BoundTool, NotFound, ToolFailure, TransientError
from goppi.core.decisions import Vote
from goppi.mcp import wire
from goppi.mcp.catalogue import ServerTool, hides_output_schema, own_request_id
from goppi.mcp.server import Server, ServerReply
from goppi.mcp.wire import Message, RequestId

# MCP has no kinds of tool error, only text.
_MISSING = re.compile(r"\bENOENT\b|no such file|\bnot found\b|does not exist", re.I)
_PASSING = re.compile(
    r"\b(ECONNRESET|ECONNREFUSED|ETIMEDOUT|EAI_AGAIN|too many requests|service unavailable|bad gateway"
    r"|gateway time-?out|temporarily unavailable|connection (reset|refused)|rate limit(ed| exceeded))\b",
    re.I,
)
_MODERN = "io.modelcontextprotocol/protocolVersion"


class _Lost(ToolFailure, ConnectionError):
    """The server may or may not have done it."""


class _Busy(ToolFailure, TransientError):
    pass


class _BecameTask(Exception):
    """The server has given a task's id in place of a result."""


class _AdmittedOnce(GuardedCall):
    """So that `execute` can follow an `admit`, on another thread."""

    def admit(self) -> ToolResult | None:
        if not hasattr(self, "decision"):
            self._refusal = super().admit()
        return self._refusal

    def _check(self, arguments: Mapping[str, Any] | str) -> str | None:
        """Elsewhere a second invalid call ends the turn. Here no prompt would ever lift that stop."""
        invalid = super()._check(arguments)
        if invalid and not hasattr(self, "decision"):
            self._votes.append(Vote("block", f"{invalid} Correct the call.", "invalid_arguments", "arguments"))
            return None
        return invalid


class GatewayCall:
    def __init__(self, request: Message, line: bytes, server: Server, client: wire.Outlet) -> None:
        self.request, self._line = request, line
        self._server, self._client = server, client
        self._sent: RequestId | None = None
        self._reply: ServerReply | None = None
        self._early: ServerReply | None = None
        """The reply to the request that `start` sent, until the call's first attempt takes it."""
        self._is_cancelled = False
        self._is_task = False
        self._task_answer: Message | None = None
        self._awaits: list[Any] | None = None
        """What the client's next request has to repeat, after the server asked it for more input."""
        self._answers: queue.SimpleQueue[tuple[Message, bytes] | None] = queue.SimpleQueue()

    @property
    def waits_for_client(self) -> bool:
        return self._awaits is not None

    @property
    def is_settled(self) -> bool:
        """Whether `finish` has nothing to wait for: no request to the server, no retry and no more input."""
        if self._early is None:
            return self._call.admit() is not None
        result = _result_of(self._early)
        return bool(result) and not result.get("isError") and result.get("resultType") != "input_required"

    def start(self, run: Run, tool: ServerTool, go_on: Callable[[], None]) -> None:
        """Decides, and sends the request if it goes as it came. `go_on` is called once it is time to `finish`."""
        self._run, self._tool = run, tool
        arguments = wire.params_of(self.request).get("arguments")
        self._call = _AdmittedOnce(
            run,
            BoundTool(tool, self._forward),
            {}
            if arguments is None
            else tool.typed(arguments)
            if isinstance(arguments, dict)
            else json.dumps(arguments),
            passes=(_BecameTask,),
            votes=offers.choose(run, [tool]).votes_on(tool.name),
        )
        is_for_server = self._call.admit() is None and self._call.decision.stub is None
        if not is_for_server or self._call.arguments != (arguments or {}) or self._is_cancelled:
            go_on()
            return

        def deliver(reply: ServerReply) -> None:
            self._early = reply
            go_on()

        self._sent = self.request["id"]
        self._server.send(self.request, self._line, deliver)

    def finish(self, on_task: Callable[[str, "GatewayCall"], None]) -> None:
        """A call that the server makes a task is handed to `on_task`, and ends with `settle_task`."""
        try:
            answer = self._answer(self._call.execute())
        except _BecameTask as task:
            assert self._reply
            self._is_task, answer = True, {**self._reply.message, "id": self.request["id"]}
            on_task(str(task), self)
        if not self._is_cancelled:
            self._client.send(answer)

    def settle_task(self, outcome: ServerReply) -> Message:
        """What the client gets of the task's result, however often it asks."""
        if self._task_answer is None:
            self._early = outcome
            answer = self._answer(self._call.execute())
            self._task_answer = answer if isinstance(answer, dict) else outcome.message
        return self._task_answer

    def take_answer(self, request: Message, line: bytes) -> bool:
        """Whether this request continues the call. If so it runs under the same decision, and only once."""
        params = wire.params_of(request)
        if self._awaits != _repeated(params, params.get("requestState")):
            return False
        if "inputResponses" not in params and "requestState" not in params:
            return False
        self._awaits = None
        self._answers.put((request, line))
        return True

    def cancel(self, notification: Message | None = None) -> None:
        self._is_cancelled = True
        self._answers.put(None)
        if self._sent is not None:
            if notification:
                params = {**wire.params_of(notification), "requestId": self._sent}
                self._server.tell(wire.encode({**notification, "params": params}))
            self._server.cancel(self._sent)

    def _forward(self, /, **arguments: Any) -> Any:
        reply = self._ask(arguments)
        while _result_of(reply).get("resultType") == "input_required":
            self._awaits = _repeated(wire.params_of(self.request), _result_of(reply).get("requestState"))
            self._client.send({**reply.message, "id": self.request["id"]})
            if (answer := self._answers.get()) is None:
                raise _Lost("The client did not give the input that the server asked for.")
            (self.request, self._line), self._sent = answer, None
            reply = self._ask(arguments)
        if not self._is_task and (task_id := _task_in(_result_of(reply))) is not None:
            raise _BecameTask(task_id)
        value = _value_of(reply.message)
        if reply.is_lost:
            raise _Lost(value)
        if "result" in reply.message and not _result_of(reply).get("isError"):
            return value
        text = str(value)
        if self._tool.may_repeat and not self._is_task and _PASSING.search(text):
            raise _Busy(text)
        raise NotFound(text) if _MISSING.search(text) else ToolFailure(text)

    def _ask(self, arguments: dict[str, Any]) -> ServerReply:
        if self._early:
            self._reply, self._early = self._early, None
            return self._reply
        if self._reply and self._reply.is_lost:
            raise ToolFailure(_value_of(self._reply.message))
        if self._is_cancelled:
            raise ToolFailure("The client cancelled the call before it was sent.")
        request, params = self.request, wire.params_of(self.request)
        if arguments != (params.get("arguments") or {}):
            request = {**request, "params": {**params, "arguments": arguments}}
        if self._sent is not None:  # An id is used only once.
            request = {**request, "id": own_request_id()}
        self._sent = request["id"]
        self._reply = self._server.ask(request, self._line if request is self.request else wire.encode(request))
        return self._reply

    def _answer(self, result: ToolResult) -> Message | bytes:
        reply, request_id, run = self._reply, self.request["id"], self._run
        if reply is None or result.is_withheld:
            return {"jsonrpc": "2.0", "id": request_id, "result": self._own_result(result)}
        if reply.is_lost:
            return wire.error_reply(request_id, wire.INTERNAL_ERROR, result.message)
        content = _result_of(reply).get("content")
        if result.notes and isinstance(content, list):
            noted = {**_result_of(reply), "content": [*content, _text(_with_way_out(result.notes, result, run))]}
            return {**reply.message, "id": request_id, "result": noted}
        return reply.line if self._sent == request_id else {**reply.message, "id": request_id}

    def _own_result(self, result: ToolResult) -> dict[str, Any]:
        tool, run = self._tool, self._run
        text = _with_way_out(result.text, result, run)
        about = {**result.summary(), "run_id": run.run_id}
        own: dict[str, Any] = {"content": [_text(text)], "isError": result.is_error, "_meta": {"goppi": about}}
        if tool.output_schema and not result.is_error:
            if structured := result.value if result.value and tool.fits(result.value) else tool.structured(text):
                own["structuredContent"] = structured
            elif not hides_output_schema(run, tool):
                own["isError"] = True  # Or the client would throw the text away as a malformed result.
        if _MODERN in (wire.params_of(self.request).get("_meta") or ()):
            own["resultType"] = "complete"
        return own


def _with_way_out(text: str, result: ToolResult, run: Run) -> str:
    """A gateway sees no prompts, so the next one cannot lift a stop as it does elsewhere."""
    if result.decision.decision != "stop_and_report" or result.decision.ticket:
        return text
    return f"{text}\nA person can let this session go on with `goppi lift {run.run_id}`."


def _repeated(params: dict[str, Any], state: Any) -> list[Any]:
    return [params.get("name"), params.get("arguments") or {}, state]


def _result_of(reply: ServerReply) -> dict[str, Any]:
    result = reply.message.get("result")
    return result if isinstance(result, dict) else {}


def _task_in(result: dict[str, Any]) -> Any:
    """The id of the task that stands in place of a result. Protocol 2025-11-25 has it one level down."""
    task = result if result.get("resultType") == "task" else result.get("task")
    return task.get("taskId") if isinstance(task, dict) and not result.keys() & {"result", "content"} else None


def _value_of(message: Message) -> Any:
    """What hooks and the trace see. A result comes twice, and both copies are kept unless they say the same."""
    result, error = message.get("result"), message.get("error")
    if not isinstance(result, dict):
        return error.get("message", error) if isinstance(error, dict) else error or result or ""
    content, structured = result.get("content"), result.get("structuredContent")
    if not isinstance(content, list) or not all(isinstance(each, dict) and "text" in each for each in content):
        return result
    text = "\n".join(str(each["text"]) for each in content)
    if structured is None or (isinstance(structured, dict) and list(structured.values()) == [text]):
        return text
    return text if wire.decode(text.encode(errors="replace")) == structured else result


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
