"""Between goppi's plain messages and Pydantic AI's."""

from typing import Any

import msgspec
from pydantic_ai import messages as wire
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from goppi.core.events import Usage
from goppi.core.messages import Message, ModelReply, ModelRequest, ToolCall
from goppi.models.endpoints import Api
from goppi.models.simulated import new_call_id

_ANSWER = "structured_answer"


def to_wire(messages: list[Message]) -> list[wire.ModelMessage]:
    conversation: list[wire.ModelMessage] = []
    for message in messages:
        if message.role == "assistant":
            conversation.append(_response(message))
        elif conversation and isinstance(last := conversation[-1], wire.ModelRequest):
            last.parts = [*last.parts, _request_part(message)]  # Results of parallel calls must travel together.
        else:
            conversation.append(wire.ModelRequest([_request_part(message)]))
    return conversation


def _request_part(message: Message) -> wire.ModelRequestPart:
    if message.role == "system":
        return wire.SystemPromptPart(message.content)
    if message.call:
        return wire.ToolReturnPart(message.call.name, message.content, message.call.id)
    return wire.UserPromptPart(message.content)


def _response(message: Message) -> wire.ModelMessage:
    if message.provider_data:
        return wire.ModelMessagesTypeAdapter.validate_python([message.provider_data])[0]
    calls = [wire.ToolCallPart(call.name, call.arguments, call.id) for call in message.tool_calls]
    return wire.ModelResponse([wire.TextPart(message.content), *calls] if message.content else calls)


def to_parameters(request: ModelRequest, api: Api) -> ModelRequestParameters:
    # Strict mode would rewrite users' schemas, and refuses many of them.
    tools = [
        ToolDefinition(
            name=tool.name, description=tool.description, parameters_json_schema=tool.parameters, strict=False
        )
        for tool in request.tools
    ]
    schema = request.output_schema
    if schema is None:
        return ModelRequestParameters(function_tools=tools)
    if api != "messages":
        output = OutputObjectDefinition(schema, name=_ANSWER, strict=False)
        return ModelRequestParameters(function_tools=tools, output_mode="native", output_object=output)
    # Anthropic's own structured output is strict only, and missing from its older models. A tool works with all.
    answer = ToolDefinition(
        name=_ANSWER, description="Give your answer.", parameters_json_schema=schema, strict=False, kind="output"
    )
    return ModelRequestParameters(
        function_tools=tools, output_mode="tool", output_tools=[answer], allow_text_output=False
    )


def from_wire(response: wire.ModelResponse, request: ModelRequest, asked_for: str) -> ModelReply:
    text = "".join(part.content for part in response.parts if isinstance(part, wire.TextPart))
    used_ids = {call.id for message in request.messages for call in message.tool_calls}
    calls = []
    for part in response.tool_calls:
        if request.output_schema is not None and part.tool_name == _ANSWER:
            text = part.args_as_json_str()
            continue
        # Some servers number their calls from 0 in every reply, and a repeated id would pass for the same call.
        if part.tool_call_id in used_ids:
            part.tool_call_id = new_call_id()
        used_ids.add(part.tool_call_id)
        calls.append(ToolCall(part.tool_name, _arguments(part.args), part.tool_call_id))
    details = response.provider_details or {}
    message = Message("assistant", text or details.get("refusal") or "", calls)
    if request.output_schema is None and any(isinstance(part, wire.ThinkingPart) for part in response.parts):
        message.provider_data = wire.ModelMessagesTypeAdapter.dump_python([response], mode="json")[0]
    model = response.model_name or asked_for
    return ModelReply(message=message, model=model, usage=usage_of(response), stop_reason=stop_reason_of(response))


def usage_of(response: wire.ModelResponse) -> Usage | None:
    tokens = response.usage
    usage = Usage(tokens.input_tokens, tokens.output_tokens, tokens.cache_read_tokens, tokens.cache_write_tokens)
    return usage if usage.total_tokens else None


def stop_reason_of(response: wire.ModelResponse) -> str | None:
    details = response.provider_details or {}
    return "refusal" if details.get("refusal") else details.get("finish_reason") or response.finish_reason


def _arguments(written: str | dict[str, Any] | None) -> dict[str, Any] | str:
    if not isinstance(written, str):
        return written or {}
    try:
        return msgspec.json.decode(written.strip() or "{}", type=dict[str, Any])
    except msgspec.DecodeError:
        return written
