import click

from goppi.cli.common import json_option, open_harness, print_json, say
from goppi.core.decisions import PROCEEDING, REFUSING
from goppi.core.errors import UsageError
from goppi.core.text import one_line
from goppi.engine.handoff import latest_run
from goppi.reports.trace_view import timeline
from goppi.runs.report import find_records, run_report
from goppi.runs.result_files import spending_line
from goppi.suites.reading import LATEST, resolve_suite

_INDENT = " " * 22


@click.command()
@click.argument("run_id", metavar="ID")
@click.option("--full", is_flag=True, help="Show every record, with its whole text.")
@json_option
def command(run_id: str, full: bool, as_json: bool) -> None:
    """Show one run step by step, with each decision and the hook behind it.

    ID may be `latest`, the last run outside a suite.
    """
    engine = open_harness(strict=False).engine
    if run_id == LATEST:
        run_id = latest_run(engine.policy, engine.store) or ""
    if not run_id:
        raise UsageError("There is no run outside a suite. `goppi report latest --trials` lists a suite's runs.")
    if suite_id := resolve_suite(engine, run_id):
        raise UsageError(f"{suite_id} is a suite. `goppi report {suite_id} --trials` lists its runs.")
    records = find_records(engine, run_id)
    if as_json:
        print_json(records)
        return
    for line in timeline(records, full=full):
        agent = f"[{one_line(line.agent)}] " if line.agent else ""
        say(f"{line.seconds:7.2f}s {line.label:<12} {agent}{_fitted(line.text, full, 140)}")
        for decision, remark in line.remarks:
            colour = "red" if decision in REFUSING else "green" if decision == "allow" else "yellow"
            say(f"{_INDENT}{_fitted(remark, full, 400)}", fg=colour, bold=decision not in PROCEEDING)
    report = run_report(engine, run_id, records)
    say(f"\n{report.status.replace('_', ' ').capitalize()}. {spending_line(report)}", bold=True)
    if report.reason:
        say(report.reason)


def _fitted(text: str, full: bool, limit: int) -> str:
    return text.replace("\n", f"\n{_INDENT}") if full else one_line(text, limit)
