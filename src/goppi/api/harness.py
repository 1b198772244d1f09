"""A loaded workspace with its store and engine."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from goppi.calls.results import as_plain
from goppi.calls.run import Run, current_run, invalid_event
from goppi.calls.tools import routed_names
from goppi.core.callers import Caller
from goppi.core.decisions import Decision
from goppi.core.errors import UsageError, raise_on_errors
from goppi.core.events import read_event
from goppi.core.storage import Store
from goppi.engine.approvals import Approvals
from goppi.engine.engine import Engine
from goppi.hosts.registry import HOSTS
from goppi.store.opening import open_store
from goppi.workspace import places
from goppi.workspace.loading import is_current, load_policy


class Harness:
    """Safe to share among threads and tasks."""

    def __init__(
        self, place: places.Place, environ: Mapping[str, str], trusted: bool | None, store: Store | None = None
    ) -> None:
        self.place, self._environ, self._trusted, self._given_store = place, environ, trusted, store
        self.policy = load_policy(place, hosts=HOSTS, trusted=trusted, environ=environ)
        self.store = store or open_store(self.policy, environ)
        self.engine = Engine(self.policy, self.store, write_result=_write_result)
        self.approvals = Approvals(self.engine, _take_verdict)

    @classmethod
    def load(
        cls,
        workspace: str | Path | None = None,
        *,
        start: str | Path | None = None,
        environ: Mapping[str, str] = os.environ,
        trust: bool = True,
        strict: bool = True,
        store: Store | None = None,
    ) -> "Harness":
        """Loads `workspace`, or else the nearest agent-harness/ at or above `start`, the working directory.

        Loading a project on purpose trusts it. With `trust=False` it only tightens, unless it was trusted before.
        Errors in its files raise `ConfigError`. With `strict=False` they make the engine fail closed instead.
        """
        place = places.locate(workspace, start, environ)
        if trust:
            with contextlib.suppress(OSError):  # With a read-only home it is trusted for this process alone.
                places.trust(place, environ)
        harness = cls(place, environ, trust or None, store)
        if strict:
            raise_on_errors(harness.engine.problems)
        return harness

    def refreshed(self) -> "Harness":
        """This harness, or a new one if a file of its policy has changed."""
        return self if is_current(self.policy) else Harness(self.place, self._environ, self._trusted, self._given_store)

    def start_run(
        self,
        run_id: str | None = None,
        *,
        skill_id: str | None = None,
        root: str | Path | None = None,
        tools: Sequence[str] | None = None,
    ) -> Run:
        """Starts a run, or continues the one with this id. Inside a trial, it joins the trial's run instead.

        `tools` names those whose every call goes through the run, beside the `@goppi.tool` functions.
        """
        run = self.trial_run() or Run.start(
            self.engine, run_id=run_id, skill_id=skill_id, root=root, caller=Caller(environ=self._environ)
        )
        if not run.joined and (routed := routed_names()):
            tools = [*routed, *(tools or ())]
        if tools is not None:
            run.declare_tools(tools)
        return run

    def trial_run(self) -> Run | None:
        """The run of the trial in which this code runs, if any."""
        outer = current_run()
        if outer and outer.state.trial:
            return outer if outer.joined else outer.as_guest()
        if run_id := self._environ.get("GOPPI_RUN_ID"):
            named = self._environ.get("GOPPI_WORKSPACE")
            is_ours = not named or Path(named).resolve() == self.policy.folder
            engine = self.engine if is_ours else Harness.load(named, environ=self._environ).engine
            skills = engine.state(run_id).skills
            return Run(engine, run_id, skills[0] if skills else None, Caller(environ=self._environ), joined=True)
        return None

    def decide(self, event: Mapping[str, Any]) -> Decision:
        """Decides on an event that names its own `run_id`. One that cannot be read is answered with `block`."""
        if trial := self.trial_run():
            return trial.decide(event)
        try:
            return self.engine.decide(read_event(as_plain(event)), Caller(environ=self._environ))
        except UsageError as error:
            return invalid_event(error, self._environ)


def _write_result(engine: Engine, run_id: str) -> None:
    from goppi.runs.result_files import write_result

    write_result(engine, run_id)


def _take_verdict(engine: Engine, run_id: str) -> None:
    if trial := engine.state(run_id).trial:
        from goppi.suites.upkeep import take_verdicts

        take_verdicts(engine, trial.suite_id, run_id)
