"""`--proxy`: a `python:` or `command:` agent whose model requests go through goppi."""

import os
from collections.abc import Collection
from pathlib import Path

from msgspec import structs

from goppi.calls.run import Run
from goppi.calls.task import Task
from goppi.core.policy import Policy
from goppi.models.upstreams import proxy_variables
from goppi.proxy.server import Listener
from goppi.proxy.trial_proxy import TrialProxy
from goppi.proxy.upstream import Forwarder
from goppi.runtimes.command import CommandRuntime
from goppi.runtimes.own_process import OwnProcessRuntime


class ProxiedRuntime:
    model: str | None = None
    simulated = False

    def __init__(self, agent: CommandRuntime | OwnProcessRuntime, policy: Policy, replays: bool) -> None:
        self._agent, self.name, self.capabilities = agent, agent.name, agent.capabilities
        folders = {Path.cwd(), policy.root, *(file.parent for file in agent.code_files())}
        self._forwarder = None if replays else Forwarder(os.environ, folders)
        self._trials: dict[str, tuple[TrialProxy, Listener]] = {}

    def versions(self) -> dict[str, str]:
        return self._agent.versions()

    def code_files(self) -> set[Path]:
        return self._agent.code_files()

    def seen_tools(self, stubbed: Collection[str] = ()) -> None:
        return None

    def answer(self, task: Task) -> str:
        run = task.run
        if run.run_id not in self._trials:
            proxy = TrialProxy(run, self._forwarder)
            self._trials[run.run_id] = proxy, Listener(proxy.answer)
        proxy, listener = self._trials[run.run_id]
        proxy.deadline = task.deadline
        variables = proxy_variables(listener.addresses, run.caller.environ, replays=self._forwarder is None)
        caller = structs.replace(run.caller, environ={**run.caller.environ, **variables})
        try:
            return self._agent.answer(structs.replace(task, run=Run(run.engine, run.run_id, run.skill_id, caller)))
        finally:
            proxy.calls.declare_offered()
            if trouble := proxy.trouble:  # The agent may have caught it, and answered all the same.
                raise trouble

    def end_trial(self, run_id: str) -> bool:
        """Whether the agent was asked, and never sent a model request here."""
        if isinstance(self._agent, OwnProcessRuntime):
            self._agent.end_trial(run_id)
        if not (trial := self._trials.pop(run_id, None)):
            return False
        proxy, listener = trial
        listener.close()
        proxy.close()
        return not proxy.has_requests
