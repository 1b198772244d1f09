"""A workflow that runs the activities that it is told to, for tests. The sandbox imports this file again."""

import asyncio
import os
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError


@workflow.defn
class Steps:
    @workflow.run
    async def run(self, steps: list[list[Any]], options: dict[str, Any]) -> list[Any]:
        if options.pop("as_child", False):
            return await workflow.execute_child_workflow(Steps.run, args=[steps, options])
        if options.get("together"):
            return list(await asyncio.gather(*(run_step(step, options) for step in steps)))
        results = [await run_step(step, options) for step in steps]
        with workflow.unsafe.sandbox_unrestricted():
            if (mark := options.get("crash_unless")) and not os.access(mark, os.F_OK):
                os.mkdir(mark)
                raise RuntimeError("This fails the workflow task, which loses what its local activities did.")
        return results


@workflow.defn
class Conversation:
    """Takes turns by signal, each a list of steps that run together, and never ends."""

    def __init__(self) -> None:
        self.turns: list[list[list[Any]]] = []
        self.results: list[Any] = []

    @workflow.run
    async def run(self) -> None:
        while True:
            await workflow.wait_condition(lambda: len(self.turns) > len(self.results))
            self.results.append(await asyncio.gather(*(run_step(step, {}) for step in self.turns[len(self.results)])))

    @workflow.signal
    def add(self, turns: list[list[list[Any]]]) -> None:
        self.turns += turns

    @workflow.query
    def so_far(self) -> list[Any]:
        return self.results


async def run_step(step, options):
    execute = workflow.execute_local_activity if options.get("local") else workflow.execute_activity
    timeout = timedelta(seconds=60)
    retries = RetryPolicy(timedelta(milliseconds=20), maximum_attempts=5)
    more = {"cancellation_type": workflow.ActivityCancellationType[options.get("on_cancel", "TRY_CANCEL")]}
    more["activity_id"] = options.get("activity_id")
    try:
        return await execute(step[0], args=step[1:], start_to_close_timeout=timeout, retry_policy=retries, **more)
    except (ActivityError, ApplicationError) as error:
        cause = error.cause if isinstance(error, ActivityError) else error
        if not isinstance(cause, ApplicationError):
            raise
        return {"error": cause.type, "message": cause.message, "details": list(cause.details)}
