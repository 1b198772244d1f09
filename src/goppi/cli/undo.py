import shlex
import sys

import click

from goppi.api import undoing
from goppi.api.call_changes import calls_taken_back, masker_of, planned_step
from goppi.cli.common import FAILED, json_option, open_harness, print_json, say
from goppi.core.errors import UsageError
from goppi.core.text import one_line
from goppi.engine.approvals import login
from goppi.files.undo_plan import Restoration, UndoPlan
from goppi.files.versions import KeptCall


def _show(plan: UndoPlan) -> None:
    calls = calls_taken_back(plan)
    what = f"`{calls[0].summary}`" if len(calls) == 1 else f"{len(calls)} calls"
    say(f"Taking back {what} of run {one_line(calls[0].run_id)}:", bold=True)
    _show_steps(plan.steps + plan.left, plan)


def _show_steps(steps: list[Restoration], plan: UndoPlan) -> None:
    for step in (planned_step(each, plan) for each in steps):
        remark = f"  ({one_line(step.remark)})" if step.remark else ""
        say(f"  {step.action:9}{step.path}{remark}", fg="yellow" if step.action == "leave" else None)


def _report(plans: list[UndoPlan], undos: list[KeptCall], *, as_json: bool) -> None:
    commands = [command for plan in plans for command in plan.commands]
    left = [{"path": planned_step(step, plan).path, "why": step.left_because} for plan in plans for step in plan.left]
    if as_json:
        planned = (planned_step(step, plan) for plan in plans for step in plan.steps)
        steps = [{"path": each.path, "action": each.action, "uncertain": each.uncertain} for each in planned]
        print_json({"steps": steps, "left": left, "commands": commands, "undos": [call.id for call in undos]})
    else:
        for call in undos:
            say(f"Done. To take this back: {shlex.join(['goppi', 'undo', call.run_id, '--call', call.id])}")
        if not (left or commands or any(plan.steps for plan in plans)):
            say("There is nothing to undo.")
        if any(step.yields_to_force for plan in plans for step in plan.left):
            say("--force replaces what someone else has changed, and keeps a copy of that too.")
        if commands:
            say("goppi moves no HEAD and touches no remote. To take that back too:")
            say("\n".join(f"  {command}" for command in commands))


@click.command()
@click.argument("run", required=False)
@click.option("--call", "call_id", metavar="ID", help="Only this call, as `goppi changes` lists it.")
@click.option("--path", "globs", multiple=True, metavar="GLOB", help="Only these files.")
@click.option("--all", "everything", is_flag=True, help="The whole run.")
@click.option("--force", is_flag=True, help="Also files that someone else has changed since, and open databases.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--dry-run", is_flag=True, help="Only show the plan.")
@json_option
def command(
    run: str | None,
    call_id: str | None,
    globs: tuple[str, ...],
    everything: bool,
    force: bool,
    yes: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Take back the last turn of RUN. By default, of the run that last changed something here."""
    if call_id and everything:
        raise click.UsageError("Give --call or --all, not both.")
    engine = open_harness(strict=False).engine
    policy = engine.policy
    if not (calls := undoing.calls_of(policy, run, call_id)) and run:
        raise UsageError(f"There is no snapshot of run '{run}': it has changed nothing, or its snapshots have expired.")
    plans = (
        undoing.plan(policy, calls, call_id=call_id, globs=globs, everything=everything, force=force) if calls else []
    )
    for plan in plans if not as_json else ():
        _show(plan) if plan.steps or plan.left else None
    goes_on = any(plan.steps for plan in plans) and not dry_run
    if goes_on and not yes:
        print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            say("Nothing was changed. With --yes, goppi does not ask.", err=True)
            raise SystemExit(FAILED)
    undos = []
    for plan in (plan for plan in plans if plan.steps and goes_on):
        known = len(plan.left)
        undos.append(undoing.undo(engine, plan, login(), masker_of(engine, plan.calls[0].run_id)))
        _show_steps([] if as_json else plan.left[known:], plan)
    _report(plans, undos, as_json=as_json)
    if any(plan.left for plan in plans) and not dry_run:
        raise SystemExit(FAILED)
