"""A refund agent. Run this file to talk to it, or `goppi run` to measure it."""

import os
import sys
from pathlib import Path

from agents import Agent, Runner, function_tool, set_tracing_disabled
from stand_in import StandInModel

import goppi
from goppi.openai_agents import guard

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


set_tracing_disabled(True)  # The SDK would send its own traces to OpenAI.
agent = Agent(
    name="refunds",
    model=os.environ.get("MODEL") or StandInModel(),
    instructions="Look an order up before you refund it, and refund it in full. Ask for a missing order number.",
    tools=[function_tool(find_order), function_tool(refund)],
)
agent = guard(agent, goppi.Harness.load(HERE / "agent-harness"))

if __name__ == "__main__":
    result = Runner.run_sync(agent, " ".join(sys.argv[1:]) or "Refund order B2.")
    while result.interruptions:
        state = result.to_state()
        for call in result.interruptions:
            if input(f"Allow {call.name} {call.arguments}? [y/N] ").lower() == "y":
                state.approve(call)
            else:
                state.reject(call)
        result = Runner.run_sync(agent, state)
    print(result.final_output)
