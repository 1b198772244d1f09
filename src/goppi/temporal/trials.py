"""Tells an activity's worker which trial, if any, its workflow belongs to."""

import asyncio
import contextlib
import re
import socket
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from msgspec import Struct
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import (
    StartActivityInput,
    StartChildWorkflowInput,
    StartLocalActivityInput,
    WorkflowOutboundInterceptor,
)

from goppi.calls.run import Run
from goppi.calls.trial_processes import is_any_suite_running, trial_of_process
from goppi.core.decisions import Vote
from goppi.core.events import Event
from goppi.engine.faults import record_fault
from goppi.suites.stub_periods import StubPeriod, trials_under_way
from goppi.system.startup.sitecustomize import TRIAL_MEMO

_ROOT = "goppi_root"
_IDENTITY = re.compile(r"(\d+)@([^@]+)@?")
_REMEMBERED = 4096


def trial_of_workflow() -> str | None:
    return workflow.memo_value(TRIAL_MEMO, "", type_hint=str) or None


def origins_in(headers: Mapping[str, Payload]) -> list[str | None]:
    """The run of the trial that started the activity's workflow, and for a child workflow the topmost one's id."""
    return [headers[name].data.decode() if name in headers else None for name in (TRIAL_MEMO, _ROOT)]


class TrialOutbound(WorkflowOutboundInterceptor):
    def start_activity(self, input: StartActivityInput) -> "workflow.ActivityHandle[Any]":
        return self.next.start_activity(replace(input, headers={**input.headers, **_headers()}))

    def start_local_activity(self, input: StartLocalActivityInput) -> "workflow.ActivityHandle[Any]":
        return self.next.start_local_activity(replace(input, headers={**input.headers, **_headers()}))

    async def start_child_workflow(self, input: StartChildWorkflowInput) -> "workflow.ChildWorkflowHandle[Any, Any]":
        if trial := trial_of_workflow():
            input = replace(input, memo={**(input.memo or {}), TRIAL_MEMO: trial})
        return await self.next.start_child_workflow(input)


def _headers() -> dict[str, Payload]:
    root = workflow.info().root
    values = {TRIAL_MEMO: trial_of_workflow(), _ROOT: root.workflow_id if root else None}
    return {name: Payload(data=value.encode()) for name, value in values.items() if value}


class WorkflowStart(Struct, frozen=True):
    at: float
    trial: str | None = None
    is_outside_trials: bool = False
    """The process that started it was found on this machine, and no trial had started that."""


class Starters:
    """Finds out who started a workflow. Temporal's SDKs sign a start with `PID@HOST`, in every language."""

    def __init__(self) -> None:
        self._starts: dict[str, WorkflowStart] = {}
        """By workflow run. The workflow may outlive the process that started it."""

    async def trial_of(self, client: Client, workflow_id: str, key: str) -> str | None:
        """The trial whose `command:` agent started it, on a machine that runs both the suite and the worker."""
        if key in self._starts or is_any_suite_running():
            return (await self.start_of(client, workflow_id, key)).trial
        return None

    async def start_of(self, client: Client, workflow_id: str, key: str) -> WorkflowStart:
        if not (start := self._starts.get(key)):
            start = self._starts[key] = await _read_start(client, workflow_id)
            if len(self._starts) > _REMEMBERED:
                del self._starts[next(iter(self._starts))]
        return start


async def _read_start(client: Client, workflow_id: str) -> WorkflowStart:
    """Of its first run, if it has continued as new and Temporal still has that one."""
    event, run_id = HistoryEvent(), None
    for _ in range(2):
        handle = client.get_workflow_handle(workflow_id, run_id=run_id)
        try:
            event = await anext(handle.fetch_history_events(page_size=1))
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
        started = event.workflow_execution_started_event_attributes
        if not started.continued_execution_run_id:
            break
        run_id = started.first_execution_run_id
    at, signed = event.event_time.ToMilliseconds() / 1000, _IDENTITY.fullmatch(started.identity)
    if signed and signed[2] == socket.gethostname():
        with contextlib.suppress(ProcessLookupError):
            trial = await asyncio.to_thread(trial_of_process, int(signed[1]), at)
            return WorkflowStart(at, trial, is_outside_trials=trial is None)
    return WorkflowStart(at)


def votes_on_origin(run: Run, tool: str, start: WorkflowStart, periods: list[StubPeriod]) -> list[Vote]:
    """Holds an activity that a trial may have asked for. Real work then waits for a person, and is not lost.

    No trial that may have started it can be graded, since its stub did not answer.
    """
    periods = [each for each in periods if each.covers(start.at) and (each.is_served or not start.is_outside_trials)]
    if not periods:
        return []
    reason = (
        f"Workflow {run.run_id} started while suite {periods[0].suite_id} stubbed {tool}, and names no trial. Approve "
        f"it only if it is real work. An agent names its trial in the workflow's memo, as {TRIAL_MEMO}: its run_id."
    )
    for run_id in (each for period in periods for each in trials_under_way(run.engine, period, start.at)):
        record_fault(run.engine, Event(event="pre_tool_use", run_id=run_id, tool_name=tool), reason, run.caller)
    return [Vote("require_approval", reason, "outside_trial", "trials")]
