"""One LangChain tool call, translated to and from goppi's own running of a call."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.tools import Tool as SingleInputTool
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command
from pydantic import BaseModel, ValidationError

from goppi.calls.attempts import attempts_at, votes_on_retry
from goppi.calls.current import RUNNING_CALL
from goppi.calls.execution import GuardedCall, aside
from goppi.calls.model_step import votes_on_calls
from goppi.calls.offers import Offer
from goppi.calls.results import ToolResult
from goppi.calls.run import Run
from goppi.calls.sdk_call import tool_fault
from goppi.calls.tools import BoundTool, Tool, ToolFailure, declared_tool
from goppi.core.names import new_id
from goppi.core.records import Record
from goppi.core.spec import fingerprint
from goppi.langgraph.replies import stop_reason_of
from goppi.langgraph.threads import wait_for_person

_Message = TypeVar("_Message")


class GraphTool(Tool):
    def __init__(self, tool: BaseTool) -> None:
        parts = (tool, getattr(tool, "func", None), getattr(tool, "coroutine", None))
        declared = next(filter(None, map(declared_tool, parts)), None)
        hints = {key: value for key, value in (tool.metadata or {}).items() if key.endswith("Hint")}
        schema: Any = {} if isinstance(tool, SingleInputTool) else tool.tool_call_schema
        super().__init__(
            print,
            tool.name,
            declared.spec if declared else None,
            schema=schema if isinstance(schema, dict) else {},
            annotations=hints or None,
        )
        self.original = tool
        self._arguments: type[BaseModel] | None = None
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            self.required_names = [name for name, field in schema.model_fields.items() if field.is_required()]
            # Only the tool's own schema has its validators, but it may also ask for what LangGraph injects.
            own: Any = tool.args_schema
            self._arguments = own if getattr(own, "model_fields", {}).keys() == schema.model_fields.keys() else schema

    @property
    def description(self) -> str:
        return self.original.description

    def checked(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        if self._arguments is None:
            return super().checked(arguments)
        try:
            self._arguments.model_validate(arguments)
        except ValidationError as error:
            raise self.invalid_from(error, list(self._arguments.model_fields)) from None
        return arguments


class GraphTools:
    """Reading a LangChain tool's schema takes longer than a decision, so it is done once."""

    def __init__(self) -> None:
        self._known: dict[str, GraphTool] = {}

    def of(self, tool: BaseTool) -> Tool:
        known = self._known.get(tool.name)
        if known is None or known.original is not tool:
            known = self._known[tool.name] = GraphTool(tool)
        return known

    def called(self, request: ToolCallRequest) -> Tool:
        return self.of(request.tool) if request.tool else Tool(print, request.tool_call["name"] or "unnamed", schema={})


class GraphCall:
    def __init__(self, run: Run, tool: Tool, offer: Offer, request: ToolCallRequest, key: str = "messages") -> None:
        self._run, self._tool, self._request = run, tool, request
        self._call_id = request.tool_call["id"] or new_id()
        messages = messages_of(request.state, key)
        reply = latest(AIMessage, messages)
        self._votes = [*offer.votes_on(tool.name), *votes_on_calls(stop_reason_of(reply) if reply else None)]
        self._reply_id = reply.id if reply and reply.id else len(messages)
        self._output: Any = None

    def run(self, handler: Callable[[ToolCallRequest], Any]) -> Any:
        def function(**arguments: Any) -> Any:
            token = RUNNING_CALL.set(self._call_id)
            try:
                return self._value(handler(self._with(arguments)))
            finally:
                RUNNING_CALL.reset(token)

        while True:
            result = self._call(function).execute()
            if result.status != "pending" or not self._wait(result):
                return self._reply(result)

    async def arun(self, handler: Callable[[ToolCallRequest], Awaitable[Any]]) -> Any:
        async def function(**arguments: Any) -> Any:
            token = RUNNING_CALL.set(self._call_id)
            try:
                return self._value(await handler(self._with(arguments)))
            finally:
                RUNNING_CALL.reset(token)

        while True:
            result = await (await aside(self._run.engine, self._call, function)).aexecute()
            if result.status != "pending" or not await asyncio.to_thread(self._wait, result):
                return self._reply(result)

    def _call(self, function: Callable[..., Any]) -> GuardedCall:
        attempts = self._attempts()
        return GuardedCall(
            self._run,
            BoundTool(self._tool, function),
            self._request.tool_call["args"],
            call_id=self._call_id,
            passes=(GraphBubbleUp,),
            votes=[*self._votes, *votes_on_retry(self._run, attempts)],
            attempt=1 + sum(each.event == "pre_tool_use" for each in attempts) if attempts else None,
            reply_id=self._reply_id,
        )

    def _attempts(self) -> list[Record]:
        """A step runs again after a crash or from an old checkpoint. Each reply's calls are its own."""
        attempts = attempts_at(self._run, self._call_id)
        if attempts and attempts[0].reply_id != self._reply_id:  # Some servers number the calls of each reply from 0.
            self._call_id += f"-{fingerprint({'reply': self._reply_id})[:8]}"
            return attempts_at(self._run, self._call_id)
        return attempts

    def _wait(self, result: ToolResult) -> bool:
        return result.ticket is not None and wait_for_person(self._run, result.ticket, self._request.tool_call["id"])

    def _with(self, arguments: dict[str, Any]) -> ToolCallRequest:
        call = self._request.tool_call
        return (
            self._request
            if arguments == call["args"]
            else self._request.override(tool_call={**call, "args": arguments})
        )

    def _value(self, output: Any) -> Any:
        self._output = output
        message = self._message_in(output)
        if message is None:
            return str(output)
        if message.status == "error":
            raise ToolFailure(message.text)
        return None if message.content == "null" else message.content

    def _message_in(self, output: Any) -> ToolMessage | None:
        if isinstance(output, ToolMessage):
            return output if output.tool_call_id == self._request.tool_call["id"] else None
        if isinstance(output, Command):
            output = list(output.update.values()) if isinstance(output.update, dict) else output.update
        return next(filter(None, map(self._message_in, output)), None) if isinstance(output, list) else None

    def _reply(self, result: ToolResult) -> Any:
        if error := tool_fault(result):
            raise error  # A fault in the tool ends the graph, as it does without goppi.
        if self._output is None or result.is_withheld or result.status == "not_found":
            return ToolMessage(
                result.text,
                name=self._tool.name,
                tool_call_id=self._request.tool_call["id"],
                status="error" if result.is_error else "success",
                response_metadata={"goppi": result.summary()},
            )
        if result.notes and (message := self._message_in(self._output)):
            content, notes = message.content, result.notes
            message.content = (
                f"{content}\n\n{notes}" if isinstance(content, str) else [*content, {"type": "text", "text": notes}]
            )
        return self._output


def messages_of(state: Any, key: str = "messages") -> list[Any]:
    if isinstance(state, list):
        return state
    return (state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)) or []


def latest(kind: type[_Message], messages: list[Any]) -> _Message | None:
    return next((each for each in reversed(messages) if isinstance(each, kind)), None)
