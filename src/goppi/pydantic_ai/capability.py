"""The policy for one run of an agent, as a Pydantic AI capability."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from pydantic_ai import AgentRunResult, DeferredToolRequests, ModelRetry, RunContext, ToolCallPart
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, WrapRunHandler
from pydantic_ai.models import Model
from pydantic_ai.output import OutputContext
from pydantic_ai.toolsets import AbstractToolset

from goppi.api.harness import Harness
from goppi.calls.current import CURRENT_RUN, RUNNING_CALL
from goppi.calls.results import as_plain
from goppi.calls.sdk_call import SdkCall, tool_fault
from goppi.calls.sdk_turn import GuardedTurn
from goppi.calls.tools import Tool
from goppi.core.names import new_id
from goppi.core.settings import ToolSpec
from goppi.pydantic_ai.model import GuardedPydanticModel
from goppi.pydantic_ai.toolset import GuardedToolset, arguments_of
from goppi.system.code import is_policy_code

_ENCLOSING: ContextVar["PolicyCapability | None"] = ContextVar("goppi_pydantic_ai_policy", default=None)


class PolicyCapability(AbstractCapability[Any]):
    def __init__(
        self, harness: Harness, skill_id: str | None, *, can_pause: bool, resumes: bool, trusts_approvals: bool
    ) -> None:
        self._harness, self._skill_id = harness, skill_id
        self._can_pause, self._resumes, self._trusts_approvals = can_pause, resumes, trusts_approvals
        self._tools: dict[str, Tool] = {}
        self._turn: GuardedTurn
        self._is_running = False
        self._outer: PolicyCapability | None = None

    def for_subagent(self, *, can_pause: bool, resumes: bool) -> "PolicyCapability":
        """For an agent that is not guarded itself."""
        own = PolicyCapability(
            self._harness, self._skill_id, can_pause=can_pause, resumes=resumes, trusts_approvals=True
        )
        own._outer = self
        return own

    def get_ordering(self) -> CapabilityOrdering:
        """Next to the tools and the model, to see calls as other capabilities have changed them."""
        return CapabilityOrdering(position="innermost")

    async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        with self._outer._as_caller() if self._outer else contextlib.nullcontext():
            return await self._run_turn(ctx, handler)

    async def _run_turn(self, ctx: RunContext[Any], handler: WrapRunHandler) -> AgentRunResult[Any]:
        turn = self._turn = GuardedTurn(self._harness, self._skill_id, ctx.agent.name if ctx.agent else None)
        prompt = _text_of(ctx.prompt)
        await turn.aside(turn.begin, ctx.conversation_id or new_id(), prompt, self._resumes and prompt is None)
        self._is_running, token = True, _ENCLOSING.set(self)
        try:
            turn.raise_if_refused()
            result = await handler()
            if not isinstance(result.output, DeferredToolRequests):
                await turn.aside(turn.finish, result.output)
        except BaseException as error:
            turn.fail(error)
            raise
        finally:
            self._is_running = False
            _ENCLOSING.reset(token)
        return result

    @contextlib.contextmanager
    def _as_caller(self) -> Iterator[None]:
        """Makes an agent that starts here a subagent, even if a history processor or a validator runs it."""
        token = RUNNING_CALL.set(RUNNING_CALL.get() or new_id())
        try:
            with (CURRENT_RUN.get() or self._turn.run).active():
                yield
        finally:
            RUNNING_CALL.reset(token)

    def get_wrapper_model(self, model: Model) -> Model:
        return GuardedPydanticModel(model, lambda: self._turn, self._tools)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return GuardedToolset(toolset, lambda: self._turn, self._tools, self._can_pause, self._trusts_approvals)

    async def on_tool_validate_error(
        self, ctx: RunContext[Any], *, call: ToolCallPart, error: Exception, **_: Any
    ) -> dict[str, Any]:
        """Such a call never reaches the toolset, and a check of what the model tried must still see it."""
        if call.tool_name in self._tools:
            invalid = f"{call.tool_name} cannot take these arguments."
            fields = {"tool_name": call.tool_name, "call_id": new_id(), "arguments": as_plain(arguments_of(call))}
            await self._turn.aside(lambda: self._turn.run.emit("pre_tool_use", invalid=invalid, **fields))
        raise error

    async def wrap_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any, handler: Any
    ) -> Any:
        """The model calls an output function as it calls a tool, and that is also how an agent hands off."""
        name = output_context.function_name
        if not (output_context.has_function and output_context.tool_call and name) or ctx.partial_output:
            return await handler(output)
        turn, arguments = self._turn, as_plain(output_context.tool_call.args_as_dict())

        async def invoke(given: dict[str, Any]) -> Any:
            if given != arguments:
                raise ModelRetry(f"A person approved {name} with other arguments. Call it with these: {given}")
            return await handler(output)

        turn.run.declare_tools([name])
        call = SdkCall(turn.run, Tool(print, name, ToolSpec(tier="read"), schema={}), arguments, new_id())
        result = await turn.aside(call.admit) or await call.execute(invoke)
        if error := tool_fault(result):
            raise error
        if result.is_withheld or result.error or result.status not in ("ok", "not_found"):
            raise ModelRetry(result.text)
        return result.value


def enclosing_policy() -> PolicyCapability | None:
    """That of the guarded run in which this code runs. An agent that a hook or a check asks is no part of it."""
    outer = _ENCLOSING.get()
    return outer if outer and outer._is_running and not is_policy_code() else None


def _text_of(prompt: Any) -> str | None:
    if prompt is None or isinstance(prompt, str):
        return prompt
    texts = (getattr(part, "content", part) for part in prompt)
    return "\n".join(text for text in texts if isinstance(text, str))
