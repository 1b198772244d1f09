from pathlib import Path

import click

from goppi.cli.common import json_option, open_harness, policy_as_written, print_json, print_table, say
from goppi.cli.run_choice import exit_if_unreadable, run_filter_options
from goppi.core.decisions import HOLDING, PROCEEDING, REFUSING
from goppi.core.text import one_line
from goppi.core.wording import counted
from goppi.learning.replaying import Replay, replay, with_hooks
from goppi.runs.index import RunFilter, choose_runs

_STOPS_SHOWN = 5


@click.command()
@click.argument("runs", nargs=-1)
@click.option("--policy", metavar="DIR", help="A proposed workspace, in place of the current one.")
@click.option("--hook", "hooks", multiple=True, metavar="FILE", type=Path, help="A proposed hook file to add.")
@run_filter_options
@json_option
def command(
    runs: tuple[str, ...], policy: str | None, hooks: tuple[Path, ...], chosen: RunFilter, as_json: bool
) -> None:
    """Show what a policy would block, hold or allow in recorded runs. Nothing is executed or changed.

    RUNS are ids of runs or suites. By default, every run.
    """
    harness = open_harness(strict=policy is None)
    proposed = with_hooks(policy_as_written(policy) if policy else harness.policy, hooks)
    result = replay(proposed, harness.store, choose_runs(harness.store, harness.policy.folder, runs, chosen))
    if as_json:
        print_json(result)
    elif result.runs:
        _print_replay(result)
    else:
        say("There are no runs to replay. `goppi import` turns a host's transcripts into runs.")
    exit_if_unreadable(result.unreadable)


def _print_replay(result: Replay) -> None:
    groups = {"allowed": PROCEEDING, "held": HOLDING, "blocked": REFUSING}
    totals = {label: sum(n for name, n in result.decisions.items() if name in names) for label, names in groups.items()}
    totals["unknown"] = sum(run.unknown for run in result.runs)
    say(f"{counted(len(result.runs), 'run')}: {', '.join(f'{n:,} {label}' for label, n in totals.items())}.", bold=True)
    stricter, looser = sum(run.stricter for run in result.runs), sum(run.looser for run in result.runs)
    say(f"Against what was decided at the time: {stricter:,} stricter, {looser:,} looser.")
    if result.hooks:
        say()
        rows = [
            (
                name + " (observes)" * each.observes,
                each.blocked,
                each.held,
                each.warned,
                each.no_longer,
                each.unknown,
                each.runs,
            )
            for name, each in result.hooks.items()
        ]
        print_table(("hook", "blocked", "held", "warned", "now allowed", "unknown", "runs"), rows)
    for name, effect in result.hooks.items():
        if effect.examples:
            say(f"\n{name}", bold=True)
        for example in effect.examples[:3]:
            say(f"  {example.decision}: {one_line(example.subject, 80)}  (run {one_line(example.run_id)})")
    if stopped := [run for run in result.runs if run.stopped_by]:
        say(f"\n{counted(len(stopped), 'run')} would have been stopped, and every later action in them refused:")
        for run in stopped[:_STOPS_SHOWN]:
            say(f"  {one_line(run.run_id)}: {run.stopped_by}")
    for cause, number in result.unknown.items():
        say(f"Unknown, because {cause}: {number:,}")
