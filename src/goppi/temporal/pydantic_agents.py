"""Pydantic AI's durable agents. One activity carries the calls of all of a toolset's tools, and others the model's."""

import asyncio
import dataclasses
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from temporalio.worker import ExecuteActivityInput

from goppi.calls.model_step import GuardedModelCall, votes_on_calls
from goppi.calls.results import ToolResult
from goppi.calls.run import Run
from goppi.calls.tools import NotFound, Tool, ToolFailure, declared_tool
from goppi.temporal.waiting import BLOCKED, failure, refusal

MODEL_REQUESTS = frozenset({"model_request", "model_request_stream"})
HOUSEKEEPING = frozenset(
    "get_tools get_instructions validate_args event_stream_handler model_count_tokens model_compact_messages "
    "model_cancel_suspended_response".split()
)

Execute = Callable[[ExecuteActivityInput], Awaitable[Any]]


def operation_of(activity_type: str, input: ExecuteActivityInput) -> str | None:
    """The last part of a name such as `agent__shop__toolset__orders__call_tool`. None for anyone else's activity."""
    is_theirs = input.args and type(input.args[0]).__module__.startswith("pydantic_ai.")
    return activity_type.rpartition("__")[2] if is_theirs and activity_type.startswith("agent__") else None


class AgentToolCall:
    """The agent hears of a refusal as it would of a failed tool, and can go on without it."""

    def __init__(self, input: ExecuteActivityInput, execute: Execute) -> None:
        self._input, self._execute, params = input, execute, input.args[0]
        self._output: Any = None
        self.arguments: Mapping[str, Any] = params.tool_args
        original = params.original_name or params.name
        self.fields: dict[str, Any] = {"host_tool": original} if original != params.name else {}
        declared = _declared(input.fn, original)
        marks = getattr(params.tool_def, "annotations", None)
        hints = {"readOnlyHint": marks.read_only, "destructiveHint": marks.destructive} if marks else None
        self.tool = Tool(self._call, params.name, declared.spec if declared else None, schema={}, annotations=hints)

    async def _call(self, /, **given: Any) -> Any:
        params, *rest = self._input.args
        arguments: Sequence[Any] = [dataclasses.replace(params, tool_args=given), *rest]
        output = self._output = await self._execute(dataclasses.replace(self._input, args=arguments))
        if not hasattr(output, "result"):  # Such as a `ModelRetry`, which crosses the activity's border as data.
            raise ToolFailure(getattr(output, "message", output.kind))
        return output.result

    def outcome(self, result: ToolResult) -> Any:
        if result.status == "pending" or result.decision.code == "internal_error":
            raise refusal(result)
        if result.error and not isinstance(result.error, ToolFailure | NotFound):
            raise result.error
        if self._output is not None and not result.is_withheld:
            if result.notes and isinstance(getattr(self._output, "result", None), str):
                return dataclasses.replace(self._output, result=result.text)
            return self._output
        if result.is_error:
            return {"kind": "tool_failed", "message": result.text}
        return {"kind": "tool_return", "result": result.value if result.ok else result.text}


def _declared(activity: Callable[..., Any], name: str) -> Tool | None:
    """What `@goppi.tool` says of the function. Only the activity's closure leads to its toolset."""
    around = inspect.getclosurevars(activity).nonlocals
    toolset = around.get("toolset") or getattr(around.get("transport"), "_toolset", None)
    tools = getattr(toolset, "tools", None)
    return declared_tool(getattr(tools.get(name), "function", None)) if isinstance(tools, dict) else None


async def ask_model(run: Run, input: ExecuteActivityInput, execute: Execute) -> Any:
    from goppi.models.translation import stop_reason_of, usage_of

    call = GuardedModelCall(run, input.args[0].model_id)
    if not (decision := await asyncio.to_thread(call.announce)).proceeds:
        raise refusal(ToolResult.refused(decision))
    with call.being_answered():
        output = await execute(input)
    reply: Any = getattr(output, "response", output)
    await asyncio.to_thread(call.report, reply.model_name, usage_of(reply), stop_reason_of(reply))
    if reply.tool_calls and (votes := votes_on_calls(stop_reason_of(reply))):
        raise failure(votes[0].reason, BLOCKED, {"decision": "block", "code": votes[0].code})
    return output
