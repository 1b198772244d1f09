"""The workflow that turns a suite's orders into activities. `goppi run` hosts it, and keeps the journal and purse."""

import asyncio
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

RUN_TRIAL = "goppi-trial"
REPORT = "goppi-report"
REFUSED = "WorkspaceRefused"
FAULT = "WorkerFault"

HEARTBEAT_SECONDS = 10
HISTORY_EVENTS = 5000
"""Temporal warns at 10,240 events and ends a workflow at 51,200. A trial takes about a dozen."""
_MOST_AT_ONCE = 200
"""Temporal allows 2,000 pending activities, and these also have to finish before a new history begins."""


@dataclass
class Dispatch:
    task_queue: str
    history_events: int = HISTORY_EVENTS
    waiting: list[dict[str, Any]] = field(default_factory=list)
    """Orders that have not started. There are never more than the suite's concurrency."""


@dataclass
class TrialOutcome:
    run_id: str
    result: dict[str, Any] | None = None
    failure: str | None = None
    """`REFUSED` or `FAULT`. With neither this nor a result, the worker was lost."""
    message: str = ""


@workflow.defn(name="GoppiSuite", sandboxed=False)
class SuiteWorkflow:
    @workflow.init
    def __init__(self, dispatch: Dispatch) -> None:
        self._dispatch = dispatch
        self._running: list[asyncio.Task[None]] = []
        self._is_closed = False

    @workflow.signal
    def add(self, assignment: dict[str, Any]) -> None:
        self._dispatch.waiting.append(assignment)

    @workflow.signal
    def close(self) -> None:
        self._is_closed = True

    @workflow.run
    async def run(self, dispatch: Dispatch) -> None:
        waiting = self._dispatch.waiting
        while True:
            await workflow.wait_condition(lambda: self._is_closed or (bool(waiting) and self._has_room()))
            if self._is_closed:
                return
            self._running.append(asyncio.create_task(self._run_trial(waiting.pop(0))))
            info = workflow.info()
            if info.get_current_history_length() > dispatch.history_events or info.is_continue_as_new_suggested():
                await asyncio.gather(*self._running)
                if not self._is_closed:
                    workflow.continue_as_new(replace(dispatch, waiting=waiting))

    def _has_room(self) -> bool:
        self._running = [task for task in self._running if not task.done()]
        return len(self._running) < _MOST_AT_ONCE

    async def _run_trial(self, assignment: dict[str, Any]) -> None:
        outcome = TrialOutcome(assignment["order"]["run_id"])
        try:
            outcome.result = await workflow.execute_activity(
                RUN_TRIAL,
                assignment,
                task_queue=self._dispatch.task_queue,
                summary=outcome.run_id[:150],
                start_to_close_timeout=timedelta(days=7),  # The worker keeps the trial's own time-out.
                heartbeat_timeout=timedelta(seconds=HEARTBEAT_SECONDS),
                # A second attempt costs money, so only the scheduler, which has the purse, may order one.
                retry_policy=RetryPolicy(maximum_attempts=1),
            )
        except ActivityError as error:
            if isinstance(error.cause, ApplicationError) and error.cause.type in (REFUSED, FAULT):
                outcome.failure, outcome.message = error.cause.type, error.cause.message
        await workflow.execute_local_activity(REPORT, outcome, start_to_close_timeout=timedelta(minutes=1))
