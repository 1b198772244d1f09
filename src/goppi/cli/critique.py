from pathlib import Path
from typing import Any

import click

from goppi.cli.common import json_option, open_harness, print_json, print_table, say
from goppi.core.errors import UsageError
from goppi.core.wording import counted, dollars
from goppi.critique.agents import model_reviewer, runtime_fixer, runtime_reviewer
from goppi.critique.history import keep_critique
from goppi.critique.rounds import Critic, Critique, Round
from goppi.critique.subject import ReviewedWork
from goppi.hosts.registry import JUDGES

_COLOURS = {"CRITICAL": "red", "HIGH": "yellow"}
_ENDINGS = {
    "clean": "CLEAN: nothing CRITICAL or HIGH was found.",
    "findings": "Not clean. Fix the findings, or let an agent do it with --fixer RUNTIME.",
    "round_limit": "Not clean: the round limit was reached.",
    "cost_limit": "Not clean: the cost limit was reached, or a model has no price to keep it by.",
    "no_change": "Not clean: the fixer changed nothing.",
    "review_failed": "Not clean: the review did not finish.",
    "fix_failed": "Not clean: the fixer did not finish.",
}


@click.command("critique")
@click.argument("paths", nargs=-1, type=Path)
@click.option("--since", metavar="COMMIT", help="Review what has changed since this commit.")
@click.option("--model", metavar="NAME", help=f"The reviewer: a model, {JUDGES}. By default the judge.")
@click.option("--runtime", metavar="RUNTIME", help="Review with an agent runtime instead.")
@click.option("--focus", multiple=True, metavar="TEXT", help="What to check above all. May be repeated.")
@click.option("--fixer", metavar="RUNTIME", help="The runtime that fixes the findings, in place, after each round.")
@click.option("--fixer-model", metavar="NAME", help="The fixer's model.")
@click.option("--max-rounds", type=click.IntRange(1), default=5, show_default=True, help="Reviews at most.")
@click.option(
    "--max-cost", type=click.FloatRange(0, min_open=True), metavar="USD", help="For reviews and fixes together."
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=900,
    show_default=True,
    help="Seconds for each review or fix.",
)
@json_option
def command(
    paths: tuple[Path, ...],
    since: str | None,
    model: str | None,
    runtime: str | None,
    fixer: str | None,
    fixer_model: str | None,
    timeout: float,
    as_json: bool,
    **options: Any,
) -> None:
    """Have a second model look for faults in a change.

    It is told to assume that the work is wrong. Without PATHS it reviews the uncommitted change.
    Exit 0 means CLEAN, 1 that something CRITICAL or HIGH remains, and 3 that the review did not finish.
    """
    if fixer_model and not fixer:
        raise UsageError("--fixer-model goes with --fixer RUNTIME, such as --fixer runner.")
    engine = open_harness(trust=True).engine
    subject = ReviewedWork(engine.policy.root, paths, since)
    if runtime:
        reviewer = runtime_reviewer(engine, runtime, model, timeout)
    else:
        reviewer = model_reviewer(engine, model, timeout, needs_price=options["max_cost"] is not None)
    fix = runtime_fixer(engine, fixer, fixer_model, timeout) if fixer else None
    critic = Critic(subject, reviewer, fix, **options)
    critique = critic.run() if as_json else critic.run(_show_round)
    keep_critique(engine, critique)
    (print_json if as_json else _show_ending)(critique)
    raise SystemExit(critique.exit_code)


def _show_round(current: Round) -> None:
    say(f"Round {current.round}: {current.status} ({counted(len(current.files), 'file')})", bold=True)
    for finding in current.findings:
        say(f"  {finding}", fg=_COLOURS.get(finding.severity))
    if current.skipped:
        say(f"  Not reviewed, as they are links or binary files: {', '.join(current.skipped)}")
    if current.error:
        say(f"  {current.error}", fg="red")


def _show_ending(critique: Critique) -> None:
    say()
    fix = critique.rounds[-1].fix
    if len(critique.rounds) > 1 or fix:
        rows = [(each.round, *each.counts.values(), each.fix and each.fix.run_id) for each in critique.rounds]
        print_table(("round", *critique.rounds[0].counts, "fixer's run"), rows)
    cost = "" if critique.total_cost is None else f" It cost {dollars(critique.total_cost)}."
    say(_ENDINGS[critique.ended] + cost, fg="green" if critique.clean else "red")
    if fix and fix.error:
        say(fix.error)
