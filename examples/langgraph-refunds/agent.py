"""A refund agent. Run this file to talk to it, or `goppi run` to measure it."""

import os
import sys
import uuid
from pathlib import Path

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from stand_in import StandInModel

import goppi
from goppi.langgraph import HarnessMiddleware

HERE = Path(__file__).parent
ORDERS = {"A1": 40, "B2": 250, "C3": 100}


def find_order(order_no: str) -> str:
    """Says what an order cost. It changes nothing."""
    if order_no not in ORDERS:
        raise goppi.NotFound(f"order {order_no}")
    return f"Order {order_no} cost ${ORDERS[order_no]}."


def refund(order_no: str, amount: float) -> str:
    """Pays money back. Not for looking an order up: use find_order."""
    with (HERE / "refunds.log").open("a") as ledger:
        print(order_no, amount, file=ledger)
    return "The refund is on its way."


harness = goppi.Harness.load(HERE / "agent-harness")
agent = create_agent(
    os.environ.get("MODEL") or StandInModel(),
    [find_order, refund],
    system_prompt="Look an order up before you refund it, and refund it in full. Ask for a missing order number.",
    middleware=[HarnessMiddleware(harness)],
    checkpointer=InMemorySaver(),
)


def answer(task: goppi.Task) -> str:
    """One turn of a trial."""
    state = agent.invoke({"messages": [task.feedback or task.request]}, {"configurable": {"thread_id": task.thread_id}})
    return state["messages"][-1].text


if __name__ == "__main__":
    thread = {"configurable": {"thread_id": str(uuid.uuid4())}}
    state = agent.invoke({"messages": [" ".join(sys.argv[1:]) or "Please refund order B2."]}, thread)
    while "__interrupt__" in state:
        pause = state["__interrupt__"][0]
        said = input(f"Allow {pause.value['tool_name']} {pause.value['arguments']}? [y/N] ")
        verdict = {"ticket": pause.value["ticket"], "answer": "approve" if said.lower() == "y" else "reject"}
        state = agent.invoke(Command(resume={pause.id: verdict}), thread)
    print(state["messages"][-1].text)
