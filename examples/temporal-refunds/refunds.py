"""A workflow whose refund waits for a person above $100. Usage: python refunds.py ORDER AMOUNT"""

import asyncio
import os
import sys
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    import goppi
    from goppi.temporal import HarnessInterceptor


@activity.defn
async def refund(order_no: str, amount: float) -> str:
    return f"Refunded ${amount:g} on {order_no}."


@workflow.defn
class Refund:
    @workflow.run
    async def run(self, order_no: str, amount: float) -> str:
        return await workflow.execute_activity(
            refund, args=[order_no, amount], start_to_close_timeout=timedelta(seconds=10)
        )


async def main(order_no: str, amount: str) -> None:
    client = await Client.connect(os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233"))
    guard = HarnessInterceptor(goppi.Harness.load())
    async with Worker(client, task_queue="refunds", workflows=[Refund], activities=[refund], interceptors=[guard]):
        result = await client.execute_workflow(
            Refund.run,
            args=[order_no, float(amount)],
            id=f"refund-{order_no}",
            task_queue="refunds",
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        )
    print(result)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
