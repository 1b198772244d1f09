"""Pydantic AI agents in Temporal workflows. The model makes the prompt's calls, and repeats the results."""

import json

from pydantic_ai import Agent, Tool
from pydantic_ai.durable_exec.temporal import PydanticAIWorkflow, TemporalDurability
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.tools import ToolAnnotations
from pydantic_ai.toolsets import DynamicToolset, FunctionToolset
from temporalio import workflow

import goppi

RAN = []


def model(messages, info):
    if len(messages) > 1:
        return ModelResponse([TextPart(json.dumps([str(part.content) for part in messages[-1].parts]))])
    script = json.loads(messages[0].parts[-1].content)
    return ModelResponse([ToolCallPart(*call) for call in script["calls"]], finish_reason=script.get("ending"))


async def find_order(order_no: str) -> str:
    RAN.append(order_no)
    return "delivered"


async def refund(amount: float) -> float:
    RAN.append(amount)
    return amount


async def drop_database() -> None:
    RAN.append("dropped")


@goppi.tool(tier="forbidden")
async def tidy() -> None:
    RAN.append("tidied")


async def archive() -> None:
    RAN.append("archived")


TOOLS = [find_order, refund, drop_database, tidy, Tool(archive, annotations=ToolAnnotations(destructive=True))]
AGENTS = {
    name: Agent(FunctionModel(model, model_name="scripted"), name=name, capabilities=[TemporalDurability()], **tools)
    for name, tools in {
        "delete_and_refund_desk": {"tools": TOOLS},
        "dynamic": {"toolsets": [DynamicToolset(lambda _: FunctionToolset(TOOLS), id="made")]},
    }.items()
}


@workflow.defn
class Desk(PydanticAIWorkflow):
    __pydantic_ai_agents__ = list(AGENTS.values())

    @workflow.run
    async def run(self, agent: str, prompt: str) -> str:
        return (await AGENTS[agent].run(prompt)).output
