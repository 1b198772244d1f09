"""Every toolset of a run, MCP servers and those added for the run included, behind one gate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    ModelMessage,
    ModelResponse,
    RunContext,
    ToolCallPart,
    ToolReturn,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.toolsets import ToolsetTool, WrapperToolset

from goppi.calls.results import ToolResult, as_plain
from goppi.calls.sdk_call import SdkCall, tool_fault
from goppi.calls.sdk_turn import GuardedTurn
from goppi.calls.tools import Tool, declared_tool


class PydanticTool(Tool):
    def __init__(self, tool: ToolsetTool[Any]) -> None:
        about = tool.tool_def
        function = getattr(getattr(getattr(_source_of(tool), "call_func", None), "__self__", None), "function", None)
        declared = declared_tool(function)
        hints = (about.metadata or {}).get("annotations")
        super().__init__(
            print,
            about.name,
            declared.spec if declared else None,
            schema=about.parameters_json_schema,
            annotations=hints if isinstance(hints, dict) else None,
        )

    def checked(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        """Pydantic AI has validated the model's arguments, and validates an approver's when the tool is called."""
        return arguments


@dataclass
class GuardedToolset(WrapperToolset[Any]):
    turn: Callable[[], GuardedTurn]
    known: dict[str, Tool]
    """The tools of the current step whose calls come through here."""
    can_pause: bool
    trusts_approvals: bool

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        self.known.clear()
        self.known |= {name: PydanticTool(tool) for name, tool in tools.items() if tool.tool_def.kind != "external"}
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        turn, ours = self.turn(), self.known.get(name) or PydanticTool(tool)
        arguments, returned = _as_sent(tool_args, tool), list[Any]()

        async def invoke(given: dict[str, Any]) -> Any:
            try:
                validated = tool_args if given == arguments else tool.args_validator.validate_python(given)
            except ValidationError as error:
                raise ours.invalid_from(error, list(arguments)) from None
            returned.append(value := await self.wrapped.call_tool(name, validated, ctx, tool))
            return [value.return_value, value.content] if _has_content(value) else _unwrapped(value)

        call_id = unique_call_id(ctx.tool_call_id or "", ctx.messages)
        call = SdkCall(turn.run, ours, arguments, call_id, (ApprovalRequired, CallDeferred))
        approved = ctx.tool_call_approved
        refusal = await turn.aside(call.admit, approved, approved, approved and self.trusts_approvals)
        if refusal and refusal.status == "pending" and (self.can_pause or _answers_inline(ctx)):
            raise ApprovalRequired({"ticket": refusal.ticket, "reason": refusal.message})
        return _reply(refusal or await call.execute(invoke), returned)


def unique_call_id(call_id: str, messages: Sequence[ModelMessage]) -> str:
    """Some servers number the calls of each reply from 0."""
    reply = next((each for each in reversed(messages) if isinstance(each, ModelResponse)), None)
    # In decimal, the time would look like a personal number, and send the call's records the slow way through masking.
    return f"{call_id}-t{round(reply.timestamp.timestamp() * 1e6):x}" if reply else call_id


def arguments_of(call: ToolCallPart) -> dict[str, Any]:
    try:
        return call.args_as_dict(raise_if_invalid=True)
    except (ValueError, AssertionError):
        return {"text": call.args}


def _reply(result: ToolResult, returned: list[Any]) -> Any:
    if error := tool_fault(result):
        raise error
    if result.is_error:
        raise ToolFailed(result.text)
    if not returned or not result.ok:
        return result.value if result.ok and not result.message else result.text
    value = returned[-1]
    if not result.notes:
        return value
    noted = [_unwrapped(value), result.notes]
    return replace(value, return_value=noted) if isinstance(value, ToolReturn) else noted


def _has_content(value: Any) -> bool:
    return isinstance(value, ToolReturn) and bool(value.content)


def _unwrapped(value: Any) -> Any:
    return value.return_value if isinstance(value, ToolReturn) else value


def _as_sent(validated: dict[str, Any], tool: ToolsetTool[Any]) -> dict[str, Any]:
    """The model sees the fields of a tool's only parameter as the arguments, and so must the hooks."""
    plain: dict[str, Any] = as_plain(validated)
    if len(plain) == 1 and plain.keys().isdisjoint(tool.tool_def.parameters_json_schema.get("properties", plain)):
        [only] = plain.values()
        return only if isinstance(only, dict) else plain
    return plain


def _source_of(tool: Any) -> Any:
    while inner := getattr(tool, "source_tool", None):
        tool = inner
    return tool


def _answers_inline(ctx: RunContext[Any]) -> bool:
    return any(isinstance(each, HandleDeferredToolCalls) for each in ctx.capabilities.values())
