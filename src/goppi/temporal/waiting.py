"""How a workflow hears that its activity did not run. One that is held for approval simply takes longer.

The wait is an activity task of the same type that the interceptor answers itself, by looking at the ticket. It fails
until a person has answered. Retries add nothing to the history, no worker has to stay up, and the approver needs no
access to Temporal.
"""

import asyncio
from collections.abc import Callable
from datetime import timedelta
from typing import Any, cast

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, ApplicationErrorCategory
from temporalio.worker import StartActivityInput, StartLocalActivityInput, WorkflowOutboundInterceptor

from goppi.calls.results import ToolResult

BLOCKED = "HarnessBlocked"
PENDING = "ApprovalPending"
EXPIRED = "ApprovalExpired"
"""The types of `ApplicationError`. The first detail of each is a dict with the decision or the ticket."""

_WAIT_PREFIX = "goppi-wait/"
_POLLING = RetryPolicy(timedelta(seconds=0.5), backoff_coefficient=1.05, maximum_interval=timedelta(seconds=30))


def awaited_ticket(activity_id: str) -> str | None:
    return activity_id.split("/")[1] if activity_id.startswith(_WAIT_PREFIX) else None


class WaitingOutbound(WorkflowOutboundInterceptor):
    _waits = 0

    def start_activity(self, input: StartActivityInput) -> "workflow.ActivityHandle[Any]":
        if awaited_ticket(input.activity_id or ""):
            return self.next.start_activity(input)
        return self._patiently(lambda: self.next.start_activity(input), input.activity, input.task_queue)

    def start_local_activity(self, input: StartLocalActivityInput) -> "workflow.ActivityHandle[Any]":
        return self._patiently(lambda: self.next.start_local_activity(input), input.activity, None)

    def _patiently(
        self, start: Callable[[], "asyncio.Task[Any]"], activity: str, task_queue: str | None
    ) -> "workflow.ActivityHandle[Any]":
        async def until_decided(attempt: "asyncio.Task[Any]") -> Any:
            while True:
                try:
                    return await attempt
                except (ActivityError, ApplicationError) as error:  # A local activity's failure may come unwrapped.
                    cause = error.cause if isinstance(error, ActivityError) else error
                    if not (isinstance(cause, ApplicationError) and cause.type == PENDING):
                        raise
                    ticket = cause.details[0]["ticket"]
                _heed_cancellation()
                await self._wait(ticket, activity, task_queue)
                _heed_cancellation()
                attempt = start()

        first = start()
        handle = asyncio.create_task(until_decided(first))
        handle.add_done_callback(lambda _: first.done() or first.cancel())  # Cancelled before it began to wait.
        return cast("workflow.ActivityHandle[Any]", handle)

    async def _wait(self, ticket: str, activity: str, task_queue: str | None) -> None:
        self._waits += 1
        await workflow.execute_activity(
            activity,
            activity_id=f"{_WAIT_PREFIX}{ticket}/{self._waits}",
            task_queue=task_queue,
            start_to_close_timeout=timedelta(seconds=15),
            retry_policy=_POLLING,
            summary=f"Waits for: goppi approvals approve {ticket}",
        )


def _heed_cancellation() -> None:
    """An activity that ends before it hears of a cancellation swallows it. Nothing more may be started then."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


def refusal(result: ToolResult) -> ApplicationError:
    if result.status == "pending":
        return failure(result.message, PENDING, result.summary())
    # The store may be back for the next attempt, and until then nothing runs.
    return failure(result.message, BLOCKED, result.summary(), is_final=result.decision.code != "internal_error")


def failure(message: str, kind: str, detail: dict[str, Any], is_final: bool = True) -> ApplicationError:
    category = ApplicationErrorCategory.BENIGN if kind == PENDING else ApplicationErrorCategory.UNSPECIFIED
    return ApplicationError(message, detail, type=kind, non_retryable=is_final, category=category)
