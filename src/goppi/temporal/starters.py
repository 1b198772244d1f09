"""Finds the trial whose `command:` agent started a workflow, on a machine that runs both the suite and the worker.

Temporal's SDKs sign a workflow's start with `PID@HOST`, in every language.
"""

import asyncio
import re
import socket

from temporalio.client import Client

from goppi.calls.trial_processes import is_any_suite_running, trial_of_process

_IDENTITY = re.compile(r"(\d+)@([^@]+)@?")
_REMEMBERED = 4096


class Starters:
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
