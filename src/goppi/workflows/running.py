"""Runs a workflow, or takes one up again."""

from typing import Any

from goppi.calls.run import Run
from goppi.core.callers import Caller
from goppi.core.errors import UsageError
from goppi.core.names import new_id
from goppi.core.spec import fingerprint
from goppi.engine.engine import DEFAULT_CALLER, Engine
from goppi.runs.result_files import store_outcome
from goppi.runs.results import Evaluation
from goppi.runs.status import UNFINISHED, RunOutcome
from goppi.system.process_scopes import ProcessOwner
from goppi.workflows.agents import AgentSteps
from goppi.workflows.execution import Progress, WorkflowExecution
from goppi.workflows.loading import load_plan
from goppi.workflows.status import WorkflowStatus, is_workflow_run, latest_start, workflow_status


def run_workflow(
    engine: Engine,
    workflow_id: str,
    *,
    runtime: str | None = None,
    model: str | None = None,
    run_id: str | None = None,
    caller: Caller = DEFAULT_CALLER,
    progress: Progress = lambda step_id, attempt: None,
) -> WorkflowStatus:
    """Raises `UsageError` before anything runs if the workflow or its agent is not set up."""
    plan = load_plan(engine, workflow_id)
    run = Run(engine, run_id or new_id(), None, caller)
    agents = AgentSteps(run, plan, runtime, model)
    name = f"workflow-{fingerprint([workflow_id, str(engine.policy.root)])}"
    with engine.store.exclusive(name, wait=False) as is_ours:
        if not is_ours:
            raise UsageError(f"The workflow '{workflow_id}' is running already in this project. Wait for it to end.")
        if engine.store.has_run(run.run_id):  # A resume that dies must not leave the earlier result standing.
            _store_result(run, UNFINISHED)
        with (owner := ProcessOwner(name)).sole_copy():
            WorkflowExecution(run, plan, agents, progress).execute(runtime, model, owner)
        status = workflow_status(engine, run.run_id)
        if status is None or status.status == "running":
            raise UsageError(f"Run {run.run_id} could not be recorded. Check that the store can be written.")
        _store_result(run, RunOutcome(status.status, status.reason or "", status.code, status.ticket))
    return status


def _store_result(run: Run, outcome: RunOutcome) -> None:
    evaluation = Evaluation(run_id=run.run_id, case_id="", trial=0, status=outcome.status)
    store_outcome(run, evaluation, outcome, run.state)


def resume_workflow(engine: Engine, run_id: str, **options: Any) -> WorkflowStatus:
    """Redoes only the steps that did not pass or whose inputs have changed. `options` are those of `run_workflow`."""
    if not is_workflow_run(engine, run_id):
        raise UsageError(f"There is no workflow run '{run_id}'.")
    records = engine.records(run_id)
    if (root := engine.state(run_id).root) != str(engine.policy.root):
        raise UsageError(f"Run {run_id} works on the files in {root}. Resume it there.")
    _, begun = latest_start(records)
    options |= {"runtime": options.get("runtime") or begun.runtime, "model": options.get("model") or begun.model}
    return run_workflow(engine, begun.id, run_id=run_id, **options)
