"""Puts every step of a `create_agent` agent before the engine."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NotRequired, TypeVar

from langchain.agents.middleware import AgentMiddleware, AgentState, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, RemoveMessage, ToolMessage
from langgraph.config import get_config
from langgraph.managed.is_last_step import RemainingStepsManager
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from goppi.api.harness import Harness
from goppi.calls import offers
from goppi.calls.current import RUNNING_CALL
from goppi.calls.execution import aside
from goppi.calls.joining import begin_turn, end_turn, reopen, run_of
from goppi.calls.model_step import emit_and_wait
from goppi.calls.offers import Intent, Offer
from goppi.calls.run import Run
from goppi.core.names import new_id
from goppi.langgraph.model_step import GraphModelStep, GraphTurn, Steps, answer_text, notice
from goppi.langgraph.other_model_calls import count_other_model_calls
from goppi.langgraph.threads import graph_step, thread_id, wait_for_person
from goppi.langgraph.tool_calls import GraphCall, GraphTools

_Request = ModelRequest[Any]
_Response = ModelResponse[Any]
_Result = TypeVar("_Result")


class HarnessState(AgentState[Any]):
    goppi: NotRequired[Annotated[GraphTurn, PrivateStateAttr]]
    goppi_steps_left: NotRequired[Annotated[int, PrivateStateAttr, RemainingStepsManager]]


class HarnessMiddleware(AgentMiddleware[HarnessState, Any, Any]):
    """List it last, so that it sees the calls as other middleware has changed them. One thread is one run.

    `intent` picks the tool groups for each request: a chat model, or a function of the request and the groups.
    """

    state_schema = HarnessState

    def __init__(
        self, harness: Harness, *, skill_id: str | None = None, intent: Intent | BaseChatModel | None = None
    ) -> None:
        super().__init__()
        self._harness, self._skill_id, self._intent = harness, skill_id, intent
        self._tools = GraphTools()
        count_other_model_calls(harness)

    def before_agent(self, state: HarnessState, runtime: Any) -> dict[str, Any]:
        last = state["messages"][-1] if state["messages"] else None
        prompt = str(last.text) if isinstance(last, HumanMessage) else None
        name, call_id = get_config().get("metadata", {}).get("lc_agent_name") or "subagent", RUNNING_CALL.get()
        subagent = [name, call_id] if call_id else None
        return {"goppi": begin_turn(self._harness, thread_id() or new_id(), self._skill_id, prompt, subagent)}

    async def abefore_agent(self, state: HarnessState, runtime: Any) -> dict[str, Any]:
        return await self._aside(self.before_agent, state, runtime)

    def wrap_model_call(self, request: _Request, handler: Callable[[_Request], _Response]) -> Any:
        step = self._model_step(request)
        with graph_step(step.run, is_last=request.state.get("goppi_steps_left") == 0):
            steps = step.steps(request)
            outcome = _advance(steps, None)
            while isinstance(outcome, ModelRequest):
                with step.asking():
                    response = handler(outcome)
                outcome = _advance(steps, response)
        return _with_turn(outcome, step.turn, request)

    async def awrap_model_call(self, request: _Request, handler: Callable[[_Request], Awaitable[_Response]]) -> Any:
        step = self._model_step(request)
        with graph_step(step.run, is_last=request.state.get("goppi_steps_left") == 0):
            steps = step.steps(request)
            outcome = await self._aside(_advance, steps, None)
            while isinstance(outcome, ModelRequest):
                with step.asking():
                    response = await handler(outcome)
                outcome = await self._aside(_advance, steps, response)
        return _with_turn(outcome, step.turn, request)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        run = run_of(self._harness, turn := _turn_in(request.state), self._skill_id)
        with graph_step(run, is_last=turn.get("tools_are_last", False)):
            return self._guarded(run, request).run(handler)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        run = run_of(self._harness, turn := _turn_in(request.state), self._skill_id)
        with graph_step(run, is_last=turn.get("tools_are_last", False)):
            return await self._guarded(run, request).arun(handler)

    def after_agent(self, state: HarnessState, runtime: Any) -> dict[str, Any] | None:
        turn = _turn_in(state)
        run = run_of(self._harness, turn, self._skill_id)
        with graph_step(run):
            update = _release_answer(run, turn, state)
        last = (update or state)["messages"][-1]
        refusal = last.response_metadata.get("goppi", {}) if last.type == "ai" else {}
        end_turn(run, turn, str(last.text), is_refused=refusal.get("decision") in ("block", "rewrite"))
        return update

    async def aafter_agent(self, state: HarnessState, runtime: Any) -> dict[str, Any] | None:
        return await self._aside(self.after_agent, state, runtime)

    async def _aside(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        if self._intent:  # It may call a model.
            return await asyncio.to_thread(function, *arguments)
        return await aside(self._harness.engine, function, *arguments)

    def _model_step(self, request: _Request) -> GraphModelStep:
        turn = _turn_in(request.state)
        run = run_of(self._harness, turn, self._skill_id)
        reopen(run)
        # A provider's own tool is given as a mapping, and runs where no hook sees it.
        run.declare_tools(tool.name for tool in request.tools if not isinstance(tool, dict))
        step = GraphModelStep(run, turn, self._tools, self._intent)
        step.turn["tools_are_last"] = request.state.get("goppi_steps_left") == 1
        return step

    def _guarded(self, run: Run, request: ToolCallRequest) -> GraphCall:
        tool, offered = self._tools.called(request), _turn_in(request.state).get("offer")
        offer = Offer(offered["tools"]) if offered else offers.choose(run, [tool])
        return GraphCall(run, tool, offer, request)


def _turn_in(state: Any) -> GraphTurn:
    """A thread that was paused before the middleware was added has none."""
    turn: GraphTurn | None = state.get("goppi")
    return turn or GraphTurn(run_id=thread_id() or new_id(), checks_answer=True)


def _advance(steps: Steps, response: Any) -> _Request | _Response:
    try:
        return steps.send(response)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]


def _with_turn(response: _Response, turn: GraphTurn, request: _Request) -> Any:
    is_same = turn == request.state.get("goppi")
    return response if is_same else ExtendedModelResponse(response, Command(update={"goppi": turn}))


def _release_answer(run: Run, turn: GraphTurn, state: HarnessState) -> dict[str, Any] | None:
    """Settles an answer that waits for review, or one that a `return_direct` tool gave without the model."""
    last = state["messages"][-1]
    if held := turn.get("held"):
        messages, structured = held
    elif turn.get("checks_answer") and isinstance(last, ToolMessage) and state.get("structured_response") is None:
        messages, structured = [last], None
    else:
        return None
    decision = emit_and_wait(run, "pre_response", wait_for_person, response=answer_text(messages[0], structured))
    if not held:
        refused = last.model_copy(update={"content": decision.reason, "artifact": None, "status": "error"})
        return None if decision.proceeds else {"messages": [refused]}
    update = {"messages": [RemoveMessage(last.id or ""), *(messages if decision.proceeds else [notice(decision)])]}
    return update | ({"structured_response": structured} if decision.proceeds and structured is not None else {})
