"""Makes an agent show the SDK guarded tools, hand-offs and models. Outside a guarded run they act as before."""

import copy
from typing import Any, TypeVar

from agents import Agent, Handoff, RunContextWrapper, handoff
from agents import Tool as SdkTool

from goppi.calls.sdk_call import SdkCall, tool_fault
from goppi.calls.tools import ToolFailure
from goppi.core.matching import as_text
from goppi.core.names import new_id
from goppi.openai_agents.model import guarded_model
from goppi.openai_agents.tools import ToolGate, agent_behind, arguments_in, delegating_tool
from goppi.openai_agents.turn import CURRENT_TURN, turn_of

AgentT = TypeVar("AgentT", bound=Agent[Any])


class _Adopted(Agent[Any]):
    """Mixed into the agent's class, so that what is added to the agent later, and its clones, are covered too."""

    async def get_all_tools(self: Any, run_context: RunContextWrapper[Any]) -> list[SdkTool]:
        tools = await super().get_all_tools(run_context)
        gates = {key: gate for key, gate in vars(self).get("_goppi_gates", {}).items() if gate.is_current()}
        gates = vars(self)["_goppi_gates"] = {id(tool): gates.get(id(tool)) or ToolGate(self, tool) for tool in tools}
        for inner in _agents_as_tools(tools):
            adopt(inner)
        if turn := CURRENT_TURN.get():
            turn.tools = {gate.tool.name: gate.tool for gate in gates.values() if gate.guarded is not gate.original}
        return [gates[id(tool)].guarded for tool in tools]

    async def get_system_prompt(self: Any, run_context: RunContextWrapper[Any]) -> Any:
        turn_of(self)
        return await super().get_system_prompt(run_context)

    @property
    def model(self) -> Any:
        model = vars(self)["model"]
        if not CURRENT_TURN.get():
            return model
        known = vars(self)["_goppi_model"] = guarded_model(model, vars(self).get("_goppi_model"))
        return known

    @model.setter
    def model(self, value: Any) -> None:
        vars(self)["model"] = value

    @property
    def handoffs(self) -> Any:
        listed = vars(self)["handoffs"]
        for at, each in enumerate(listed if isinstance(listed, list) else ()):
            if isinstance(each, Agent | Handoff) and not hasattr(each, "goppi_target"):
                listed[at] = _guarded_handoff(each)
        return listed

    @handoffs.setter
    def handoffs(self, value: Any) -> None:
        vars(self)["handoffs"] = value


def adopt(agent: AgentT, **members: Any) -> AgentT:
    kind = type(agent)
    if members or not isinstance(agent, _Adopted):
        bases = (kind,) if isinstance(agent, _Adopted) else (_Adopted, kind)
        agent.__class__ = type(kind.__name__, bases, {"__module__": kind.__module__, **members})
    return agent


def reachable(first: Agent[Any]) -> list[Agent[Any]]:
    """Adopts them all, which a paused run needs before another process can read it."""
    found, waiting = dict[int, Agent[Any]](), [first]
    while waiting:
        if id(agent := adopt(waiting.pop())) not in found:
            found[id(agent)] = agent
            targets = (getattr(each, "goppi_target", None) for each in agent.handoffs)
            waiting += [*filter(None, targets), *_agents_as_tools(agent.tools)]
    return list(found.values())


def _agents_as_tools(tools: list[SdkTool]) -> list[Agent[Any]]:
    return [agent for tool in tools if (agent := agent_behind(tool))]


def _guarded_handoff(given: Agent[Any] | Handoff[Any, Any]) -> Handoff[Any, Any]:
    """A hand-off is a call of its tool. The SDK cannot pause there, so the model is told if one is held."""
    original = handoff(given) if isinstance(given, Agent) else given
    tool = delegating_tool(original.tool_name)

    async def invoke(context: RunContextWrapper[Any], text: str) -> Any:
        if not (turn := CURRENT_TURN.get()):
            return await original.on_invoke_handoff(context, text)
        arguments, targets = arguments_in(text), list[Agent[Any]]()

        async def transfer(edited: dict[str, Any]) -> str:
            targets.append(await original.on_invoke_handoff(context, text if edited == arguments else as_text(edited)))
            return f"Handed to {targets[-1].name}."

        call = SdkCall(turn.run, tool, arguments, new_id(), retries=False)
        result = await turn.aside(call.admit) or await call.execute(transfer)
        if not targets or result.is_error:
            raise tool_fault(result) or ToolFailure(result.text)
        await turn.aside(turn.hand_to, targets[-1].name)
        return adopt(targets[-1])

    def on_failure(context: RunContextWrapper[Any], error: Exception) -> Any:
        if isinstance(error, ToolFailure):
            return str(error)
        if original.failure_error_function is None:
            raise error
        return original.failure_error_function(context, error)

    guarded = copy.copy(original)
    guarded.on_invoke_handoff, guarded.failure_error_function = invoke, on_failure
    target = original._agent_ref() if original._agent_ref else None
    vars(guarded)["goppi_target"] = adopt(target) if isinstance(target, Agent) else None
    return guarded
