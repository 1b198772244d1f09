"""Tells an activity's worker which trial, if any, its workflow belongs to."""

import asyncio
import re
import socket
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.worker import (
    StartActivityInput,
    StartChildWorkflowInput,
    StartLocalActivityInput,
    WorkflowOutboundInterceptor,
)

from goppi.calls.trial_processes import is_any_suite_running, trial_of_process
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


class Starters:
    """Finds the trial whose `command:` agent started a workflow, on a machine that runs both the suite and the worker.

    Temporal's SDKs sign a workflow's start with `PID@HOST`, in every language.
    """

    def __init__(self) -> None:
        self._trials: dict[str, str | None] = {}
        """By workflow run. The workflow may outlive the process that started it."""

    async def trial_of(self, client: Client, workflow_id: str, key: str) -> str | None:
        if key not in self._trials and is_any_suite_running():
            start = await anext(client.get_workflow_handle(workflow_id).fetch_history_events(page_size=1))
            signed = _IDENTITY.fullmatch(start.workflow_execution_started_event_attributes.identity)
            trial = None
            if signed and signed[2] == socket.gethostname():
                trial = await asyncio.to_thread(trial_of_process, int(signed[1]), start.event_time.ToSeconds())
            self._trials[key] = trial
            if len(self._trials) > _REMEMBERED:
                del self._trials[next(iter(self._trials))]
        return self._trials.get(key)
