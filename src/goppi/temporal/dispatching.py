"""`goppi run --temporal`: the scheduler's executor, for trials that run on workers."""

import asyncio
import contextlib
import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from datetime import timedelta
from typing import Self

import msgspec
from msgspec import structs
from temporalio import activity
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.exceptions import TemporalError
from temporalio.worker import Worker

from goppi.calls.run import Run
from goppi.core.errors import ProviderError, UsageError
from goppi.core.names import new_id
from goppi.engine.engine import Engine
from goppi.runs.results import TrialResult
from goppi.suites.plan import SuitePlan, TrialOrder
from goppi.suites.upkeep import cut_off, lost_runs, try_lock
from goppi.system.background import wait_for
from goppi.temporal.suite_workflow import FAULT, HISTORY_EVENTS, REPORT, Dispatch, SuiteWorkflow, TrialOutcome
from goppi.temporal.trial_worker import Assignment, connect

_LOOP = "temporal"
_MOST_LOSSES = 3
_REFUSAL_SECONDS = 10
"""How long workers may do nothing but refuse before the suite gives up."""


class TemporalExecutor:
    """A context manager. `notify` gets what the user should know meanwhile."""

    def __init__(
        self, engine: Engine, plan: SuitePlan, notify: Callable[[str], None], *, history_events: int = HISTORY_EVENTS
    ) -> None:
        self._engine, self._plan, self._notify = engine, plan, notify
        self._dispatch = Dispatch(plan.options.task_queue, history_events)
        self._session = new_id()
        self._folder = os.path.relpath(plan.options.cwd, engine.policy.root)
        self._outcomes: dict[str, Future[TrialOutcome]] = {}
        self._losses: Counter[tuple[str, int]] = Counter()
        self._refusals: set[str] = set()
        self._refused_since: float | None = None
        self._noting = threading.Lock()
        self._is_interrupted = False

    def __enter__(self) -> Self:
        # Opening ends the suite's earlier workflow, which must not be one that is still in use.
        with try_lock(self._engine.store, self._plan.suite_id) as is_idle:
            if not is_idle:
                raise UsageError(f"Suite {self._plan.suite_id} is running in another process. Wait for it to end.")
            wait_for(self._open(), loop=_LOOP)
            self._fence_earlier_trials()
        return self

    def __exit__(self, *_: object) -> None:
        wait_for(self._close(), loop=_LOOP)

    def run(self, order: TrialOrder) -> TrialResult | None:
        while not self._is_interrupted:
            outcome = self._hand_over(order)
            if outcome.result is not None:
                self._refused_since = None
                return msgspec.convert(outcome.result, TrialResult)
            if outcome.failure == FAULT:
                raise ProviderError(f"{outcome.message} Go on with `goppi resume {order.suite_id}`.")
            if outcome.failure:
                self._note_refusal(outcome.message)
            elif self._engine.store.has_run(order.run_id):
                return self._after_loss(order)
        return None

    def give_up_overdue(self) -> list[TrialResult]:
        return []  # Each worker keeps the time-outs of its own trials.

    def interrupt(self) -> None:
        self._is_interrupted, running = True, list(self._outcomes)
        with contextlib.suppress(TemporalError, TimeoutError):
            wait_for(self._workflow.terminate(reason="goppi run was interrupted"), 5, loop=_LOOP)
        for run_id in running:
            self._fence(run_id)

    def _hand_over(self, order: TrialOrder) -> TrialOutcome:
        outcome = self._outcomes[order.run_id] = Future()
        assignment = msgspec.to_builtins(Assignment(order=order, session=self._session, folder=self._folder))
        try:
            wait_for(self._workflow.signal(SuiteWorkflow.add, assignment), loop=_LOOP)
            return outcome.result()
        except TemporalError as error:
            raise ProviderError(f"Temporal failed: {error}. Go on with `goppi resume {order.suite_id}`.") from error
        finally:
            del self._outcomes[order.run_id]

    def _after_loss(self, order: TrialOrder) -> TrialResult:
        """What the lost attempt spent is in its trace, so it still counts against the cap."""
        self._fence(order.run_id)
        result, trial = cut_off(self._engine, order), (order.case.name, order.trial)
        self._engine.forget(order.run_id)
        if result.code != "interrupted":
            return result
        self._losses[trial] += 1
        if self._losses[trial] < _MOST_LOSSES:
            return structs.replace(result, code="worker_lost", reason="Its worker was lost.")
        return structs.replace(
            result, status="error", code="machine", reason=f"{_MOST_LOSSES} workers died running it."
        )

    def _fence_earlier_trials(self) -> None:
        """Those that workers are still running for a `goppi run` that was killed. They are about to be run again."""
        for run_id in lost_runs(self._engine, self._plan.suite_id):
            self._fence(run_id)

    def _fence(self, run_id: str) -> None:
        """A worker that is only cut off may still be at work. In a trial that has ended, its actions are refused."""
        state = self._engine.state(run_id)
        if state.start and not state.end:
            Run(self._engine, run_id).end("not_run", "It was cut off before it finished.")

    def _note_refusal(self, message: str) -> None:
        with self._noting:
            if message not in self._refusals:
                self._refusals.add(message)
                self._notify(message)
            since = self._refused_since = self._refused_since or time.monotonic()
            if time.monotonic() - since > _REFUSAL_SECONDS:
                if not any(map(self._engine.store.has_run, list(self._outcomes))):
                    raise UsageError(f"No worker takes this suite. {message}")
                self._refused_since = None

    @activity.defn(name=REPORT)
    async def _report(self, outcome: TrialOutcome) -> None:
        if (waiting := self._outcomes.get(outcome.run_id)) and not waiting.done():
            waiting.set_result(outcome)

    async def _open(self) -> None:
        address, queue = self._plan.options.temporal or "", self._dispatch.task_queue
        client, own_queue = await connect(address), f"goppi-run-{self._session}"
        workers = DescribeTaskQueueRequest(
            namespace=client.namespace,
            task_queue=TaskQueue(name=queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        )
        try:
            if not (await client.workflow_service.describe_task_queue(workers)).pollers:
                self._notify(
                    f"Waiting for a worker. Start one with: goppi worker --temporal {address} --task-queue {queue}"
                )
            self._workflow = await client.start_workflow(
                SuiteWorkflow.run,
                self._dispatch,
                id=f"goppi-suite-{self._plan.suite_id}",
                task_queue=own_queue,
                execution_timeout=timedelta(days=30),  # So that the workflow of a killed `goppi run` ends one day.
                id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING,
            )
        except TemporalError as error:
            raise ProviderError(f"Temporal at {address} refuses the suite: {error}") from error
        self._host = Worker(
            client,
            task_queue=own_queue,
            workflows=[SuiteWorkflow],
            activities=[self._report],
            no_remote_activities=True,
        )
        self._tasks = [asyncio.create_task(self._host.run()), asyncio.create_task(self._workflow.result())]
        for task in self._tasks:
            task.add_done_callback(self._fail_waiting)

    def _fail_waiting(self, ended: "asyncio.Task[None]") -> None:
        cause = None if ended.cancelled() else ended.exception()
        for outcome in list(self._outcomes.values()):
            if not outcome.done():
                outcome.set_exception(TemporalError(f"the suite's workflow has ended ({cause})"))

    async def _close(self) -> None:
        with contextlib.suppress(TemporalError, TimeoutError):
            async with asyncio.timeout(5):
                await self._workflow.signal(SuiteWorkflow.close)
                await self._tasks[1]
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._host.shutdown(), 5)
