from typing import Any

import click

from goppi.api.suites import run_suite
from goppi.cli.agent_output import agent_at_work
from goppi.cli.common import open_harness
from goppi.cli.matrix_view import deliver
from goppi.cli.progress import TerminalWatcher
from goppi.cli.report_view import deliver_run
from goppi.cli.suite_options import given, listed, load_options
from goppi.cli.workflow import resume as resume_workflow
from goppi.runs.report import find_records, run_report
from goppi.suites.matrix_report import resolve_matrix
from goppi.suites.reading import resolve_suite
from goppi.suites.single_runs import resume_run
from goppi.workflows.status import is_workflow_run


@click.command()
@click.argument("name", metavar="ID")
@click.option(
    "--runtime", metavar="NAME", multiple=True, callback=listed, help="The suite's runtime again, if it held a secret."
)
@click.option("--base-url", metavar="URL", help="Where the suite's model is served now.")
@load_options
def command(name: str, as_json: bool, **changes: Any) -> None:
    """Continue a suite, a matrix, a run that waited for a person, or a workflow. ID may be `latest`.

    A suite runs exactly its missing trials and those whose ticket has been answered, and keeps its earlier cost.
    """
    engine = (harness := open_harness(trust=True)).engine
    if is_workflow_run(engine, name):
        if given(changes):
            raise click.UsageError(f"{name} is a workflow's run, and every option but --json is for suites.")
        resume_workflow(engine, name, as_json)
    suite_id = resolve_matrix(engine, name) or resolve_suite(engine, name)
    if suite_id is None and (trial := find_records(engine, name)[0].trial):
        suite_id = trial.suite_id
    if suite_id:
        with agent_at_work():
            report = run_suite(resume=suite_id, watcher=TerminalWatcher(harness), **given(changes))
        deliver(report, as_json)
    if given(changes):
        raise click.UsageError(f"{name} is one run, and every option but --json is for suites.")
    with agent_at_work(is_one_run=True):
        resume_run(engine, name)
    deliver_run(run_report(engine, name), as_json)
