"""Each request of a run to its model: the budget before it, the cost after it, and the check of a final answer."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai import messages as wire
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from goppi.calls.model_step import GuardedModelCall
from goppi.calls.sdk_call import reject_ticket
from goppi.calls.sdk_turn import GuardedTurn, warn_of_unseen
from goppi.calls.tools import Tool
from goppi.models.translation import stop_reason_of, usage_of
from goppi.pydantic_ai.toolset import arguments_of, unique_call_id

Messages = list[wire.ModelMessage]
Send = Callable[[GuardedModelCall, Messages, ModelRequestParameters], Awaitable[wire.ModelResponse]]


class GuardedPydanticModel(WrapperModel):
    def __init__(self, wrapped: Model, turn: Callable[[], GuardedTurn], tools: Mapping[str, Tool]) -> None:
        super().__init__(wrapped)
        self._turn, self._tools = turn, tools

    async def request(
        self, messages: Messages, model_settings: ModelSettings | None, model_request_parameters: ModelRequestParameters
    ) -> wire.ModelResponse:
        async def send(_: Any, messages: Messages, parameters: ModelRequestParameters) -> wire.ModelResponse:
            return await self.wrapped.request(messages, model_settings, parameters)

        return await self._accepted(send, messages, model_request_parameters)

    @contextlib.asynccontextmanager
    async def request_stream(
        self,
        messages: Messages,
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        turn, events = self._turn(), list[wire.ModelResponseStreamEvent]()

        async def send(call: GuardedModelCall, messages: Messages, parameters: ModelRequestParameters) -> Any:
            async with self.wrapped.request_stream(messages, model_settings, parameters, run_context) as stream:
                try:
                    events[:] = [event async for event in stream]
                except Exception:
                    call.break_off()
                    raise
            return stream.get()

        if turn.holds_tokens:
            reply = await self._accepted(send, messages, model_request_parameters)
            yield CompletedStreamedResponse(
                reply, model_request_parameters=model_request_parameters, replay_events=events
            )
            return
        call, messages, parameters = await turn.aside(self._announce, messages, model_request_parameters)
        with call.being_answered():
            async with self.wrapped.request_stream(messages, model_settings, parameters, run_context) as stream:
                try:
                    yield stream
                except BaseException:
                    self._report(call, replace(stream.get(), parts=[]), parameters)  # None of its calls will run.
                    raise
                self._report(call, stream.get(), parameters)

    async def _accepted(self, send: Send, messages: Messages, parameters: ModelRequestParameters) -> wire.ModelResponse:
        """Asks until a reply has tool calls or passes the hooks. Refused drafts never enter the history."""
        turn, drafts = self._turn(), list[wire.ModelResponse]()
        while True:
            call, messages, offered = await turn.aside(self._announce, messages, parameters)
            with call.being_answered():
                reply = await send(call, messages, offered)
            await turn.aside(self._report, call, reply, parameters)
            answer = _answer_in(reply, parameters)
            if answer is None or (feedback := await turn.aside(turn.review, answer)) is None:
                for draft in drafts:
                    reply.usage = reply.usage + draft.usage
                return reply
            told: list[wire.ModelRequestPart] = [
                wire.ToolReturnPart(each.tool_name, feedback, each.tool_call_id) for each in reply.tool_calls
            ]
            drafts.append(reply)
            messages = [*messages, reply, _after(messages, told or [wire.UserPromptPart(feedback)])]

    def _announce(
        self, messages: Messages, parameters: ModelRequestParameters
    ) -> tuple[GuardedModelCall, Messages, ModelRequestParameters]:
        turn = self._turn()
        for part in messages[-1].parts if messages else ():
            if isinstance(part, wire.ToolReturnPart) and part.outcome == "denied":
                reject_ticket(turn.run, unique_call_id(part.tool_call_id, messages), str(part.content))
        outside = [each.name for each in parameters.function_tools if each.kind == "external"]
        warn_of_unseen([*outside, *(each.kind for each in parameters.native_tools if not each.optional)])
        offered = turn.offer(list(self._tools.values()))
        if hidden := self._tools.keys() - offered:
            shown = [each for each in parameters.function_tools if each.name not in hidden]
            parameters = replace(parameters, function_tools=shown)
        call, notes = turn.announce(self.model_name, offered)
        return call, [*messages, _after(messages, [wire.UserPromptPart(notes)])] if notes else messages, parameters

    def _report(self, call: GuardedModelCall, reply: wire.ModelResponse, parameters: ModelRequestParameters) -> None:
        turn, usage, stop_reason = self._turn(), usage_of(reply), stop_reason_of(reply)
        is_whole = reply.state not in ("incomplete", "interrupted") or bool(usage and stop_reason)
        stop_reason = stop_reason or ("incomplete" if reply.state == "incomplete" else None)
        turn.report(call, reply.model_name, usage, stop_reason, bool(reply.tool_calls), is_whole)
        known = {*self._tools, *(each.name for each in (*parameters.function_tools, *parameters.output_tools))}
        for each in reply.tool_calls:
            if each.tool_name not in known:
                turn.refuse_unknown(each.tool_name, arguments_of(each))


def _after(messages: Messages, parts: list[wire.ModelRequestPart]) -> wire.ModelRequest:
    """A model takes its instructions from the last request."""
    return wire.ModelRequest(parts, instructions=getattr(messages[-1], "instructions", None))


def _answer_in(reply: wire.ModelResponse, parameters: ModelRequestParameters) -> str | None:
    outputs = {each.name for each in parameters.output_tools}
    if final := next((each for each in reply.tool_calls if each.tool_name in outputs), None):
        return final.args_as_json_str()
    return reply.text if not reply.tool_calls and parameters.allow_text_output else None
