"""Between goppi's plain messages and Pydantic AI's."""

from pathlib import Path
from typing import Any

import msgspec
from pydantic_ai import messages as wire
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from goppi.core.chats import content_of
from goppi.core.events import Usage
from goppi.core.messages import Attachment, Message, ModelReply, ModelRequest, ToolCall
from goppi.core.stop_reasons import unfinished
from goppi.models.endpoints import Api
from goppi.models.simulated import new_call_id

_ANSWER = "structured_answer"
_UNEXPLAINED = ("OTHER", "IMAGE_OTHER", "FINISH_REASON_UNSPECIFIED")
"""Gemini stopped short, and does not say why."""


def to_wire(messages: list[Message], api: Api) -> list[wire.ModelMessage]:
    conversation: list[wire.ModelMessage] = []
    for message in messages:
        if message.role == "assistant":
            conversation.append(_response(message))
        elif conversation and isinstance(last := conversation[-1], wire.ModelRequest):
            last.parts = [*last.parts, _request_part(message, api)]  # Results of parallel calls must travel together.
        else:
            conversation.append(wire.ModelRequest([_request_part(message, api)]))
    return conversation


def _wire_name(name: str) -> str:
    """Most providers refuse a dot in a tool's name, as in `math.factorial`."""
    return name.replace(".", "__")


def _request_part(message: Message, api: Api) -> wire.ModelRequestPart:
    if message.role == "system":
        return wire.SystemPromptPart(message.content)
    if message.call:
        # OpenAI's APIs have no such mark, and Pydantic AI would wrap the text in JSON.
        is_marked = message.is_error and api not in ("chat", "responses")
        return wire.ToolReturnPart(
            _wire_name(message.call.name),
            message.content,
            message.call.id,
            outcome="failed" if is_marked else "success",
        )
    return wire.UserPromptPart([_content(content_of(part)) for part in message.parts] or message.content)


def _content(part: str | Attachment) -> wire.UserContent:
    if isinstance(part, str):
        return part
    return wire.BinaryContent(Path(part.source).read_bytes(), media_type=part.media_type)


def _response(message: Message) -> wire.ModelMessage:
    if message.provider_data:
        return wire.ModelMessagesTypeAdapter.validate_python([message.provider_data])[0]
    calls = [wire.ToolCallPart(_wire_name(call.name), call.arguments, call.id) for call in message.tool_calls]
    return wire.ModelResponse([wire.TextPart(message.content), *calls] if message.content else calls)


def to_parameters(request: ModelRequest, *, by_tool: bool) -> ModelRequestParameters:
    # Strict mode would rewrite users' schemas, and refuses many of them.
    tools = [
        ToolDefinition(
            name=_wire_name(tool.name),
            description=tool.description,
            parameters_json_schema=tool.parameters,
            strict=False,
        )
        for tool in request.tools
    ]
    schema = request.output_schema
    if schema is None:
        return ModelRequestParameters(function_tools=tools)
    if not by_tool:
        output = OutputObjectDefinition(schema, name=_ANSWER, strict=False)
        return ModelRequestParameters(function_tools=tools, output_mode="native", output_object=output)
    answer = ToolDefinition(
        name=_ANSWER, description="Give your answer.", parameters_json_schema=schema, strict=False, kind="output"
    )
    return ModelRequestParameters(
        function_tools=tools, output_mode="tool", output_tools=[answer], allow_text_output=False
    )


def from_wire(response: wire.ModelResponse, request: ModelRequest, asked_for: str) -> ModelReply:
    text = "".join(part.content for part in response.parts if isinstance(part, wire.TextPart))
    used_ids = {call.id for message in request.messages for call in message.tool_calls}
    names = {_wire_name(tool.name): tool.name for tool in request.tools}
    calls = []
    for part in response.tool_calls:
        if request.output_schema is not None and part.tool_name == _ANSWER:
            text = part.args_as_json_str()
            continue
        # Some servers number their calls from 0 in every reply, and a repeated id would pass for the same call.
        if part.tool_call_id in used_ids:
            part.tool_call_id = new_call_id()
        used_ids.add(part.tool_call_id)
        calls.append(ToolCall(names.get(part.tool_name, part.tool_name), _arguments(part.args), part.tool_call_id))
    details = response.provider_details or {}
    message = Message("assistant", text or details.get("refusal") or "", calls)
    if request.output_schema is None and any(map(_is_wanted_back, response.parts)):
        message.provider_data = wire.ModelMessagesTypeAdapter.dump_python([response], mode="json")[0]
    model = response.model_name or asked_for
    usage, stop_reason = usage_of(response), stop_reason_of(response)
    billed = response.usage.cost if response.provider_name == "openrouter" else None
    return ModelReply(
        message=message,
        model=model,
        usage=usage,
        stop_reason=stop_reason,
        billed=None if billed is None else float(billed),
    )


def _is_wanted_back(part: wire.ModelResponsePart) -> bool:
    """Gemini signs the call or the text that follows its thinking, and sends no thinking unless asked."""
    return isinstance(part, wire.ThinkingPart) or "thought_signature" in (part.provider_details or {})


def usage_of(response: wire.ModelResponse) -> Usage | None:
    tokens = response.usage
    cached = (tokens.cache_read_tokens, tokens.cache_write_tokens, tokens.cache_write_1h_tokens)
    usage = Usage(tokens.input_tokens, tokens.output_tokens, *cached)
    return usage if usage.total_tokens else None


def stop_reason_of(response: wire.ModelResponse) -> str | None:
    details = response.provider_details or {}
    if details.get("refusal"):
        return "refusal"
    own: str | None = details.get("finish_reason")
    if own and not unfinished(own):  # Providers have more words for a broken reply than goppi knows.
        if unfinished(response.finish_reason):
            return response.finish_reason
        if own in _UNEXPLAINED:
            return "error"
    return own or response.finish_reason


def _arguments(written: str | dict[str, Any] | None) -> dict[str, Any] | str:
    if not isinstance(written, str):
        return written or {}
    try:
        return msgspec.json.decode(written.strip() or "{}", type=dict[str, Any])
    except msgspec.DecodeError:
        return written
