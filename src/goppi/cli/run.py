import os
from typing import Any

import click

from goppi.api.suites import run_suite
from goppi.cli.agent_output import agent_at_work
from goppi.cli.common import named_workspace, open_harness
from goppi.cli.matrix_view import deliver
from goppi.cli.progress import TerminalWatcher
from goppi.cli.suite_options import Number, given, listed, load_options
from goppi.hosts.registry import HOSTS
from goppi.suites.plan import SuiteOptions

_FOR_ONE_RUN = frozenset({"skill_id", "runtime", "model", "base_url", "timeout", "without_skill"})


def _names(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",") if name.strip()]


def _folder(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    if value == "":  # Such as an unset variable in CI. The run would be a live one.
        raise click.BadParameter("it is empty. Name a folder.")
    return value


@click.command()
@click.argument("skill_id", metavar="[SKILL]", required=False)
@click.option("--case", "cases", metavar="ID", multiple=True, callback=_names, help="Only these cases; globs work.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, callback=listed, help="Only cases with such a tag.")
@click.option("--limit", metavar="N", type=click.IntRange(1), help="Only the first N cases.")
@click.option("--failed", metavar="SUITE", help="Only cases that did not always pass in this suite, or `latest`.")
@click.option(
    "--repeat", metavar="N", type=click.IntRange(1), help="Trials of each case.  [default: the case's, a hook's, or 5]"
)
@click.option(
    "--runtime",
    metavar="NAME",
    multiple=True,
    callback=listed,
    help=f"runner, {', '.join(HOSTS)}, python:FILE:FUNCTION, command:COMMAND or http:URL. Repeat it to compare.",
)
@click.option(
    "--model",
    metavar="NAME",
    multiple=True,
    callback=listed,
    help="The model, in place of the one in harness.yaml. Repeat it to compare.",
)
@click.option(
    "--variant",
    metavar="NAME=PATH",
    multiple=True,
    callback=listed,
    help="The version of the skill in this folder. Repeat it to compare.",
)
@click.option("--lift", is_flag=True, help="Run with and without the skill, and give the difference.")
@click.option("--base-url", metavar="URL", help="An OpenAI-compatible server for --model.")
@click.option("--judge", metavar="MODEL", help="The judge, in place of the one in harness.yaml.")
@click.option("--prompt", metavar="TEXT", help="Do one real run of this in the project, and no suite.")
@click.option("--min-success-rate", metavar="RATE", type=Number(0, 1), help="The gate.  [default: a hook's, or 1]")
@click.option("--min-case-success-rate", metavar="RATE", type=Number(0, 1), help="A gate for each case by itself.")
@click.option("--early-stop", is_flag=True, help="Stop once an anytime-valid test has settled the gate.")
@click.option("--baseline", metavar="FILE", help="Fail on a regression from this saved report or suite.")
@click.option("--without-skill", is_flag=True, help="Take the skill away, to see whether it helps.")
@click.option("--live-tools", metavar="NAMES", multiple=True, callback=_names, help="Let these have real side effects.")
@click.option("--keep-workdirs", is_flag=True, help="Keep each trial's work directory.")
@click.option("--no-sandbox", is_flag=True, help="Run the agent's commands and the checks with your own rights.")
@click.option("--proxy", is_flag=True, help="See an unchanged agent's calls and cost in its model requests.")
@click.option("--record", metavar="DIR", callback=_folder, help="Keep each trial's model replies in this folder.")
@click.option("--replay", metavar="DIR", callback=_folder, help="Serve the replies recorded there, and call no model.")
@load_options
def command(prompt: str | None, as_json: bool, **chosen: Any) -> None:
    """Run the fixtures of SKILL, or of every skill, repeatedly under the hooks, and say how reliable the agent is.

    SKILL is a name, or the path of a skill's own folder. That runs its evals/evals.json, and needs no workspace.

    Exits with 0 if the gate is met, 1 if it is missed, and 3 if trials with no result could decide it.
    Several runtimes, models or variants, or --lift, make a matrix: a suite for each, one cost cap and one table.
    """
    chosen = given(chosen)
    if prompt is not None:
        _run_once(prompt, chosen, as_json)
    with agent_at_work():
        report = run_suite(**chosen, workspace=named_workspace(), watcher=TerminalWatcher())
    deliver(report, as_json)


def _run_once(prompt: str, chosen: dict[str, Any], as_json: bool) -> None:
    from goppi.cli.report_view import deliver_run
    from goppi.runs.report import run_report
    from goppi.suites.single_runs import run_prompt

    if for_suites := chosen.keys() - _FOR_ONE_RUN:
        name = min(for_suites).replace("_", "-").replace("cases", "case").replace("tags", "tag")
        raise click.UsageError(f"--{name} is for suites, and --prompt is one run. Leave one of them out.")
    for name in chosen.keys() & {"runtime", "model"}:
        chosen[name], *others = chosen[name]
        if others:
            raise click.UsageError(f"--prompt is one run, so it takes one --{name}.")
    options = SuiteOptions(**chosen, cwd=os.getcwd())
    if not prompt.strip():
        raise click.UsageError("--prompt is empty. Say what the agent is to do.")
    with agent_at_work(is_one_run=True):
        engine = open_harness(trust=True).engine
        run_id = run_prompt(engine, prompt, options)
    deliver_run(run_report(engine, run_id), as_json)
