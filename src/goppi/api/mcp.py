"""Runs the MCP gateway on this process's standard input and output."""

import os
import signal
import sys
from collections.abc import Sequence

from goppi.api.harness import Harness
from goppi.calls.run import Run
from goppi.calls.trial_processes import Ancestors
from goppi.core.errors import GoppiError, ProviderError, UsageError
from goppi.engine.engine import Engine
from goppi.mcp.gateway import Gateway
from goppi.mcp.prefixed_names import for_server
from goppi.system.streams import protected_stdout


def serve(
    workspace: str | None, command: Sequence[str], run_id: str | None, skill_id: str | None, name: str | None = None
) -> None:
    """One session is one run. Raises `ProviderError` if the server is lost."""
    with protected_stdout() as replies:  # Whatever a custom hook prints must not reach the client.
        session = _Session(workspace, run_id, skill_id, name)
        gateway = Gateway(command, replies, session.current_run)
        # Many clients say goodbye so. An exception from the handler could strike while the server starts or is ended.
        signal.signal(signal.SIGTERM, lambda *_: gateway.dismiss())
        failure = None
        try:
            # Not `sys.stdin`, whose lock a thread that is still reading would hold while Python exits.
            if lost := gateway.serve(os.fdopen(os.dup(0), "rb")):
                raise ProviderError(lost)
        except GoppiError as error:
            failure = str(error)
            raise
        finally:
            session.end(failure)


class _Session:
    def __init__(self, workspace: str | None, run_id: str | None, skill_id: str | None, name: str | None) -> None:
        self._name = name
        self._ancestors = Ancestors()
        self._harness = Harness.load(workspace, environ={**self._ancestors.trial_variables(), **os.environ})
        self._run = self._harness.start_run(run_id, skill_id=skill_id)
        self._use(self._run.engine)
        print(f"goppi: run {self._run.run_id}, under the policy in {self._run.engine.policy.folder}", file=sys.stderr)

    def current_run(self) -> Run:
        """Under the policy as it is now. A trial keeps the policy that it began with."""
        if self._run.joined:
            return self._run
        if self._ancestors.host_trials():
            raise UsageError(
                "This gateway runs under a suite but belongs to none of its trials, so no stub would apply. "
                "Start it inside the agent's function, once for each trial, or give it GOPPI_RUN_ID=task.run.id."
            )
        self._harness = self._harness.refreshed()
        if self._harness.engine is not self._source:
            self._use(self._harness.engine)
        return self._run

    def _use(self, engine: Engine) -> None:
        policy = for_server(engine.policy, self._name)
        is_same = policy is engine.policy
        self._run.engine = engine if is_same else Engine(policy, engine.store, write_result=engine.write_result)
        self._source = engine
        if not (is_same or self._name):
            print(
                "goppi: this server has no name, so the policy's limits on any mcp__SERVER__TOOL hold for it. "
                "Give its name in the client with `goppi mcp --name SERVER`.",
                file=sys.stderr,
            )

    def end(self, failure: str | None) -> None:
        if not self._run.joined:
            self._run.end("error" if failure else None, failure)
