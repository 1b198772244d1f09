"""A refund agent. Run this file to talk to it, or `goppi run` to measure it."""

import os
import sys
from pathlib import Path

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
from stand_in import stand_in_model

import goppi
from goppi.pydantic_ai import guard

HERE = Path(__file__).parent
ORDERS = {"A1": 40, "B2": 250}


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


agent = Agent(
    os.environ.get("MODEL") or stand_in_model,
    instructions="Look an order up before you refund it, and refund it in full. Ask for a missing order number.",
    tools=[find_order, refund],
    output_type=[str, DeferredToolRequests],
)
agent = guard(agent, goppi.Harness.load(HERE / "agent-harness"))

if __name__ == "__main__":
    result = agent.run_sync(" ".join(sys.argv[1:]) or "Refund order B2.")
    while isinstance(result.output, DeferredToolRequests):
        answers = DeferredToolResults()
        for call in result.output.approvals:
            answers.approvals[call.tool_call_id] = input(f"Allow {call.tool_name} {call.args}? [y/N] ").lower() == "y"
        result = agent.run_sync(message_history=result.all_messages(), deferred_tool_results=answers)
    print(result.output)
