import sys
from collections.abc import Callable

import click

from goppi.cli.agent_output import agent_at_work
from goppi.cli.common import json_option, open_harness, print_json, print_table, say
from goppi.core.errors import UsageError
from goppi.engine.engine import Engine
from goppi.workflows.loading import load_workflows
from goppi.workflows.running import resume_workflow, run_workflow
from goppi.workflows.status import StepStatus, WorkflowStatus, workflow_status

_COLOURS = {"passed": "green", "failed": "red"}

_runtime_option = click.option("--runtime", help="What runs the agent steps. By default, as in harness.yaml.")
_model_option = click.option("--model", help="The model for the agent steps.")


@click.group()
def command() -> None:
    """Run agent and command steps in order, with a contract checked between each two."""


@command.command("run")
@click.argument("workflow_id", metavar="ID")
@_runtime_option
@_model_option
@json_option
def run_command(workflow_id: str, runtime: str | None, model: str | None, as_json: bool) -> None:
    """Run a workflow. Exit codes: 0 passed, 1 failed, 3 unverified or waiting for a person."""
    engine = open_harness(trust=True, needs_project=True).engine
    _execute(lambda: run_workflow(engine, workflow_id, runtime=runtime, model=model, progress=_progress), as_json)


@command.command("resume")
@click.argument("run_id")
@_runtime_option
@_model_option
@json_option
def resume_command(run_id: str, runtime: str | None, model: str | None, as_json: bool) -> None:
    """Continue a run.

    It redoes only the steps that did not pass or whose inputs changed.
    """
    resume(open_harness(trust=True, needs_project=True).engine, run_id, as_json, runtime=runtime, model=model)


@command.command("status")
@click.argument("run_id")
@json_option
def status_command(run_id: str, as_json: bool) -> None:
    """Show where a run stands."""
    if (status := workflow_status(open_harness(needs_project=True).engine, run_id)) is None:
        raise UsageError(f"There is no workflow run '{run_id}'.")
    _show(status, as_json)


@command.command("list")
@json_option
def list_command(as_json: bool) -> None:
    """List the workflows."""
    workflows = load_workflows(open_harness(needs_project=True).policy).values()
    steps = {each.id: [step.id for step in each.steps] for each in workflows}
    if as_json:
        print_json([{"id": each.id, "description": each.description, "steps": steps[each.id]} for each in workflows])
    else:
        print_table(["workflow", "steps"], ([name, ", ".join(ids)] for name, ids in steps.items()))


def resume(engine: Engine, run_id: str, as_json: bool, *, runtime: str | None = None, model: str | None = None) -> None:
    """Also what `goppi resume` does with a workflow's run."""
    _execute(lambda: resume_workflow(engine, run_id, runtime=runtime, model=model, progress=_progress), as_json)


def _progress(step_id: str, attempt: int) -> None:
    if sys.stderr.isatty():
        say(f"running {step_id}" + f" (attempt {attempt})" * (attempt > 1), err=True, dim=True)


def _execute(work: Callable[[], "WorkflowStatus"], as_json: bool) -> None:
    with agent_at_work(is_one_run=True):
        status = work()
    _show(status, as_json)
    raise SystemExit(status.exit_code)


def _show(status: WorkflowStatus, as_json: bool) -> None:
    if as_json:
        print_json(status)
        return
    print_table(["step", "status", "attempts", "seconds", "checks"], map(_row, status.steps))
    code = f" ({status.code})" if status.code and status.code != status.status else ""
    say(
        f"\nWorkflow {status.workflow} {status.status}{code}. Run {status.run_id}",
        fg=_COLOURS.get(status.status, "yellow"),
    )
    if status.status != "passed":
        say(status.reason or "")
        needed = status.stop_report.needed if status.stop_report else ""
        way_on = "" if "goppi resume" in needed else f"Continue with `goppi resume {status.run_id}`."
        say("\n" + f"{needed} {way_on}".strip())


def _row(step: StepStatus) -> list[object]:
    checks = [f"{verdict.evaluator}: {verdict.verdict}" for verdict in step.checks]
    checks += [f"contract: {step.code}"] if step.findings else []
    return [
        step.id,
        step.status + " (unchanged)" * step.reused,
        step.attempts or "",
        f"{step.seconds:.1f}" * bool(step.attempts),
        ", ".join(checks),
    ]
