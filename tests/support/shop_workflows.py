"""A workflow that runs the activities that it is told to, for tests. The sandbox imports this file again."""

import asyncio
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError


@workflow.defn
class Steps:
    @workflow.run
    async def run(self, steps: list[list[Any]], options: dict[str, Any]) -> list[Any]:
        if options.get("together"):
            return list(await asyncio.gather(*(run_step(step, options) for step in steps)))
        return [await run_step(step, options) for step in steps]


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
    timeout = timedelta(seconds=options.get("timeout", 60))
    retries = RetryPolicy(timedelta(milliseconds=20), maximum_attempts=5)
    try:
        return await execute(step[0], args=step[1:], start_to_close_timeout=timeout, retry_policy=retries)
    except (ActivityError, ApplicationError) as error:
        cause = error.cause if isinstance(error, ActivityError) else error
        if not isinstance(cause, ApplicationError):
            raise
        return {"error": cause.type, "message": cause.message, "details": list(cause.details)}
