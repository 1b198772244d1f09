"""A copy of one of the SDK's tools. The policy decides when the SDK asks whether to pause, or else at the call."""

import contextlib
import copy
import dataclasses
import inspect
import shlex
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import agents
import msgspec
from agents.function_schema import function_schema
from agents.tool import maybe_invoke_function_tool_failure_error_function, set_function_tool_failure_error_function
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval

from goppi.calls.results import ToolResult, as_plain
from goppi.calls.sdk_call import Invoke, SdkCall, tool_fault
from goppi.calls.sdk_turn import warn_of_unseen
from goppi.calls.tools import Tool, ToolFailure, declared_tool
from goppi.core.errors import UsageError
from goppi.core.events import FileWrite
from goppi.core.matching import as_text
from goppi.core.names import new_id
from goppi.core.settings import ToolSpec
from goppi.openai_agents.turn import RunnerTurn, turn_of

Arguments = dict[str, Any] | str

_HOSTED = (
    agents.FileSearchTool | agents.WebSearchTool | agents.HostedMCPTool | agents.ImageGenerationTool
) | agents.CodeInterpreterTool
_CALLS_ONLY_OTHERS = agents.ToolSearchTool | agents.ProgrammaticToolCallingTool
_UNREADABLE = "unreadable_arguments"


class _SubagentPaused(Exception):
    """The SDK learns of it by itself, and calls the tool again on resume."""


def is_hosted(tool: agents.Tool) -> bool:
    return isinstance(tool, _HOSTED) or (isinstance(tool, agents.ShellTool) and tool.executor is None)


def agent_behind(tool: agents.Tool) -> agents.Agent[Any] | None:
    agent = tool._agent_instance if isinstance(tool, agents.FunctionTool) else None
    return agent if isinstance(agent, agents.Agent) else None


def delegating_tool(name: str) -> Tool:
    """Starting another agent changes nothing by itself. Its own calls are guarded."""
    return Tool(print, name, ToolSpec(tier="read"), schema={})


def arguments_in(text: str) -> Arguments:
    try:
        arguments = msgspec.json.decode(text.strip() or "{}", type=dict[str, Any])
    except msgspec.DecodeError:
        return text
    return str(arguments[_UNREADABLE]) if _UNREADABLE in arguments else arguments


def as_object(text: str) -> str:
    """The SDK pauses for approval, without asking the tool, if a call's arguments are not a JSON object."""
    arguments = arguments_in(text)
    return as_text({_UNREADABLE: arguments}) if isinstance(arguments, str) else text if text.strip() else "{}"


class ToolGate:
    def __init__(self, agent: Any, original: Any) -> None:
        self._agent, self.original = agent, original
        self._copied = list(vars(original).values())
        self._delegates = agent_behind(original) is not None
        self.tool = delegating_tool(original.name) if self._delegates else AgentsTool(original)
        self.guarded: Any = copy.copy(original)
        if is_hosted(original) or isinstance(original, _CALLS_ONLY_OTHERS):
            warn_of_unseen([original.name] * is_hosted(original))
            self.guarded = original
        elif isinstance(original, agents.FunctionTool):
            self._guard_function()
        elif isinstance(original, agents.ShellTool):
            self._guard_shell()
        elif isinstance(original, agents.LocalShellTool):
            self._guard_local_shell()
        elif isinstance(original, agents.ApplyPatchTool):
            self._guard_patches()
        elif isinstance(original, agents.CustomTool):
            self._guard_custom()
        else:
            raise UsageError(f"goppi cannot guard a {type(original).__name__}. Give the agent a function tool for it.")

    def is_current(self) -> bool:
        """False once the user has set an attribute of the original, such as its guardrails."""
        return list(map(id, vars(self.original).values())) == list(map(id, self._copied))

    def _guard_function(self) -> None:
        # The SDK turns an exception into text for the model, in which nobody could tell a failure.
        raising = set_function_tool_failure_error_function(copy.copy(self.original), None)

        async def needs_approval(context: Any, arguments: dict[str, Any], call_id: str) -> bool:
            text = as_text(arguments)
            own = await evaluate_function_tool_approval(self.original, context, text, call_id)
            return await self._pauses(arguments_in(text), call_id, own.outcome != "invoke")

        async def on_invoke(context: ToolContext[Any], text: str) -> Any:
            arguments = arguments_in(text)

            async def invoke(given: dict[str, Any]) -> Any:
                written = text if given == arguments else as_text(given)
                return await raising.on_invoke_tool(context, written)

            try:
                return await self._run(arguments, context.tool_call_id, invoke)
            except Exception as error:
                told = await maybe_invoke_function_tool_failure_error_function(
                    function_tool=self.original, context=context, error=error
                )
                if told is None or (isinstance(error, UsageError) and not turn_of(self._agent)):
                    raise
                return told

        self.guarded.needs_approval, self.guarded.on_invoke_tool = needs_approval, on_invoke

    def _guard_shell(self) -> None:
        async def on_invoke(request: agents.ShellCommandRequest) -> Any:
            arguments = {"command": "\n".join(request.data.action.commands)}

            async def invoke(given: dict[str, Any]) -> Any:
                commands = request.data.action.commands if given == arguments else [given["command"]]
                data = dataclasses.replace(
                    request.data, action=dataclasses.replace(request.data.action, commands=commands)
                )
                return await _awaited(self.original.executor(dataclasses.replace(request, data=data)))

            return await self._run(arguments, request.data.call_id, invoke)

        self.guarded.needs_approval = self._asking(lambda action: {"command": "\n".join(action.commands)})
        self.guarded.executor = on_invoke

    def _guard_local_shell(self) -> None:
        async def on_invoke(request: agents.LocalShellCommandRequest) -> Any:
            action = request.data.action
            arguments = {"command": shlex.join(action.command), "workdir": action.working_directory}

            async def invoke(given: dict[str, Any]) -> Any:
                if given != arguments:
                    raise ToolFailure(f"A person approved another command. Run exactly this: {given['command']}")
                return await _awaited(self.original.executor(request))

            return await self._run(arguments, request.data.call_id, invoke)

        self.guarded.executor = on_invoke

    def _guard_patches(self) -> None:
        """Each file's operation is one call. The SDK cannot pause between them."""

        async def apply(operation: agents.ApplyPatchOperation) -> Any:
            arguments = {"operation": operation.type, "path": operation.path, "diff": operation.diff}
            turn = turn_of(self._agent)

            async def invoke(given: dict[str, Any]) -> Any:
                if given != arguments:
                    raise ToolFailure(f"A person approved another patch. Apply exactly this:\n{as_text(given)}")
                return await _awaited(getattr(self.original.editor, operation.type)(operation))

            return await self._run(arguments, new_id(), invoke, turn and _writes_of(operation, turn.run.root))

        self.guarded.editor = SimpleNamespace(create_file=apply, update_file=apply, delete_file=apply)

    def _guard_custom(self) -> None:
        async def on_invoke(context: ToolContext[Any], text: str) -> Any:
            async def invoke(given: dict[str, Any]) -> Any:
                return await _awaited(self.original.on_invoke_tool(context, given["input"]))

            return await self._run({"input": text}, context.tool_call_id, invoke)

        self.guarded.needs_approval = self._asking(lambda text: {"input": text})
        self.guarded.on_invoke_tool = on_invoke

    def _asking(self, arguments_of: Callable[[Any], Arguments]) -> Callable[..., Awaitable[bool]]:
        async def needs_approval(context: Any, given: Any, call_id: str) -> bool:
            own = self.original.needs_approval
            asks = own if isinstance(own, bool) else await _awaited(own(context, given, call_id))
            return await self._pauses(arguments_of(given), call_id, bool(asks))

        return needs_approval

    def _call(self, turn: RunnerTurn, arguments: Arguments, call_id: str, writes: Any = None) -> SdkCall:
        unique = turn.call_id(call_id)
        return SdkCall(turn.run, self.tool, arguments, unique, (_SubagentPaused,), not self._delegates, writes)

    async def _pauses(self, arguments: Arguments, call_id: str, asks: bool) -> bool:
        turn = turn_of(self._agent)
        if turn is None or (asks and turn.trusts_approvals):
            return asks
        if call_id not in turn.decided:
            call = self._call(turn, arguments, call_id)
            refusal = await turn.aside(call.admit, call_id in turn.paused_calls or self._delegates, asks)
            if refusal and refusal.status == "pending" and refusal.ticket:
                turn.tickets.append(refusal.ticket)
                return True
            turn.decided[call_id] = call, refusal
        return False

    async def _run(self, arguments: Arguments, call_id: str, invoke: Invoke, writes: Any = None) -> Any:
        if not (turn := turn_of(self._agent)):
            return await invoke(arguments)  # type: ignore[arg-type]
        was_paused = call_id in turn.paused_calls
        turn.paused_calls.discard(call_id)
        if decided := turn.decided.pop(call_id, None):
            call, refusal = decided
        else:  # The SDK has an approval. One for all calls of a tool answers no ticket but that of the paused call.
            call = self._call(turn, arguments, call_id, writes)
            is_approved = was_paused and call_id not in turn.left_to_tickets
            refusal = await turn.aside(call.admit, was_paused or self._delegates, was_paused, is_approved)
        returned: list[Any] = []

        async def noting(given: dict[str, Any]) -> Any:
            returned.append(await invoke(given))
            if self._delegates and turn.call_id(call_id) in turn.paused_subagents:
                raise _SubagentPaused
            return as_plain(returned[-1])

        try:
            return _reply(refusal or await call.execute(noting), returned)
        except _SubagentPaused:
            return returned[-1]


class AgentsTool(Tool):
    def __init__(self, tool: Any) -> None:
        function = getattr(tool, "__wrapped__", None)
        declared = declared_tool(tool) or declared_tool(function)
        hints = getattr(tool, "mcp_annotations", None)
        super().__init__(
            print,
            tool.name,
            declared.spec if declared else None,
            schema={"required": _required_by(function, tool.params_json_schema) if function else []},
            annotations=hints.model_dump(by_alias=True, exclude_none=True) if hints else None,
        )

    def checked(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        """Nobody is asked about a call that lacks an argument. The SDK checks the rest, which may run user code."""
        if missing := [name for name in self.required_names if name not in arguments]:
            raise self._invalid([((name,), "is missing") for name in missing])
        return arguments


def _required_by(function: Any, shown: Mapping[str, Any]) -> list[str]:
    """The strict schema that the model is shown also requires the parameters that have a default."""
    try:
        lenient = function_schema(function, use_docstring_info=False, strict_json_schema=False).params_json_schema
    except Exception:  # The SDK prepares some callables first, such as an object with `__call__`.
        return []
    return [name for name in lenient.get("required", ()) if name in shown.get("required", ())]


def _writes_of(operation: agents.ApplyPatchOperation, root: Path) -> list[FileWrite]:
    path, content = operation.path, None
    with contextlib.suppress(OSError, ValueError):  # The editor may work in another folder.
        if operation.type == "create_file":
            content = agents.apply_diff("", operation.diff or "", "create")
        elif operation.type == "update_file":
            content = agents.apply_diff((root / path).read_text(encoding="utf-8"), operation.diff or "")
    if operation.move_to and operation.move_to != path:
        return [FileWrite(path, deletes=True), FileWrite(operation.move_to, content, moved_from=path)]
    return [FileWrite(path, content, operation.type == "delete_file", replaces=operation.type == "create_file")]


def _reply(result: ToolResult, returned: list[Any]) -> Any:
    if error := tool_fault(result):
        raise error
    return returned[-1] if returned and result.ok and not result.message else result.text


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
