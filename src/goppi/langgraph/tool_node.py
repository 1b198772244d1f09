"""A tool node for graphs built by hand."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt
from langgraph.func import task
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from goppi.api.direct_calls import announce_tools
from goppi.api.harness import Harness
from goppi.calls import offers
from goppi.calls.execution import aside
from goppi.calls.joining import reopen, run_of
from goppi.calls.run import Run
from goppi.core.names import new_id
from goppi.langgraph.model_step import is_warning
from goppi.langgraph.other_model_calls import count_other_model_calls
from goppi.langgraph.replies import model_of, stop_reason_of, usage_of
from goppi.langgraph.threads import graph_step, has_checkpointer, thread_id
from goppi.langgraph.tool_calls import GraphCall, GraphTools, latest, messages_of


def guarded_tool_node(
    harness: Harness,
    tools: Sequence[BaseTool | Callable[..., Any]],
    *,
    skill_id: str | None = None,
    name: str = "tools",
    messages_key: str = "messages",
) -> Runnable[Any, Any]:
    """Use it in place of `ToolNode(tools)`. It sees prompts, tool calls and what the graph's models cost, no answer."""
    node = _GuardedNode(harness, tools, skill_id, messages_key)
    return RunnableLambda(node.run, node.arun, name=name)


class _GuardedNode:
    def __init__(self, harness: Harness, tools: Sequence[Any], skill_id: str | None, messages_key: str) -> None:
        self._harness, self._skill_id, self._key = harness, skill_id, messages_key
        self._tools = GraphTools()
        count_other_model_calls(harness)
        # Given only the async wrapper, a ToolNode runs its tools unchecked under `invoke`.
        self._inner = ToolNode(tools, messages_key=messages_key, wrap_tool_call=self._wrap, awrap_tool_call=self._awrap)
        # The node never runs for an agent that calls nothing, so it names its tools now.
        announce_tools(self._inner.tools_by_name, str(harness.policy.folder))

    def run(self, state: Any) -> Any:
        @task
        def tool_call(call: Any) -> Any:
            return self._inner.invoke([call])

        if calls := self._apart(state):
            return self._joined([future.exception() or future.result() for future in list(map(tool_call, calls))])
        return self._inner.invoke(state)

    async def arun(self, state: Any) -> Any:
        @task
        async def tool_call(call: Any) -> Any:
            return await self._inner.ainvoke([call])

        if calls := self._apart(state):
            return self._joined(await asyncio.gather(*map(tool_call, calls), return_exceptions=True))
        return await self._inner.ainvoke(state)

    def _apart(self, state: Any) -> list[Any]:
        """A node runs again from its start when it resumes. As a task of its own, a finished call does not."""
        asking = latest(AIMessage, messages_of(state, self._key))
        return asking.tool_calls if asking and len(asking.tool_calls) > 1 and has_checkpointer() else []

    def _joined(self, outputs: list[Any]) -> Any:
        pauses = [each for each in outputs if isinstance(each, GraphInterrupt)]
        if failure := next((each for each in outputs if isinstance(each, BaseException) and each not in pauses), None):
            raise failure
        if pauses:
            raise GraphInterrupt([interrupt for pause in pauses for interrupt in pause.args[0]])
        updates = [each for output in outputs for each in (output if isinstance(output, list) else [output])]
        if any(isinstance(each, Command) for each in updates):
            return [each if isinstance(each, Command) else Command(update=each) for each in updates]
        return {self._key: [message for each in updates for message in each[self._key]]}

    def _wrap(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        run = self._caught_up(request)
        with graph_step(run):
            return self._guarded(run, request).run(handler)

    async def _awrap(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]) -> Any:
        run = await aside(self._harness.engine, self._caught_up, request)
        with graph_step(run):
            return await self._guarded(run, request).arun(handler)

    def _caught_up(self, request: ToolCallRequest) -> Run:
        """The run, told of the prompt and the reply that led to this call. The engine stores each once for its id."""
        messages = messages_of(request.state, self._key)
        first_id = getattr(messages[0], "id", None) if messages else None
        run = run_of(self._harness, {"run_id": thread_id() or first_id or new_id()}, self._skill_id)
        reopen(run)
        prompt = latest(HumanMessage, [each for each in messages if not is_warning(each)])
        reply = latest(AIMessage, messages)
        if prompt and prompt.id and not run.joined:
            run.emit("on_user_prompt", prompt=str(prompt.text), call_id=prompt.id)
        # Whoever announces model calls, as the middleware does, also reports them.
        if reply and reply.id and (usage := usage_of(reply)) and not run.state.spent.announced_model_calls:
            # It counts only if the call itself went unseen, and then others may have too.
            fields: dict[str, Any] = {"model": model_of(reply), "stop_reason": stop_reason_of(reply)}
            run.emit("on_cost_update", usage=usage, call_id=reply.id, status="partial", **fields)
        return run

    def _guarded(self, run: Run, request: ToolCallRequest) -> GraphCall:
        run.declare_tools(self._inner.tools_by_name)
        offer = offers.choose(run, map(self._tools.of, self._inner.tools_by_name.values()))
        return GraphCall(run, self._tools.called(request), offer, request, self._key)
