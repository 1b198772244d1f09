"""One run's report on a terminal."""

from goppi.cli.common import print_json, print_table, say
from goppi.cli.suite_view import COLOURS, decisions_line
from goppi.core.text import one_line
from goppi.runs.report import RunReport
from goppi.runs.result_files import spending_line


def deliver_run(report: RunReport, as_json: bool) -> None:
    """The answer goes to stdout and the rest to stderr, so that the command can be piped."""
    if as_json:
        print_json(report)
    else:
        if report.response is not None and report.status in ("completed", "unverified"):
            say(report.response)
        _show_outcome(report, err=True)
        if report.ticket:
            say(f"Once ticket {report.ticket} is answered: goppi resume {report.run_id}", err=True)
    raise SystemExit(report.exit_code)


def show_run(report: RunReport) -> None:
    _show_outcome(report, err=False)
    say("\nChecks", bold=True)
    for check in report.checks:
        say(f"{check.evaluator} ({check.required_by}): {check.outcome}")
        for detail in check.details():
            say(f"  {one_line(detail, 400)}", dim=True)
    if not report.checks:
        say("No check applies to this run, so nothing was verified.")
    say()
    rows = [
        (use.hook_id, use.kind, use.applied or "never", decisions_line(use.fired) or "never fired")
        for use in sorted(report.controls, key=lambda use: (not use.fired, not use.applied))
    ]
    print_table(("Control", "Kind", "Applied", "Fired"), rows)
    if report.response is not None:
        say("\nAnswer", bold=True)
        say(report.response)


def _show_outcome(report: RunReport, err: bool) -> None:
    colour = COLOURS[{0: "met", 1: "missed"}.get(report.exit_code, "incomplete")]
    say(f"Run {report.run_id}: {report.status.replace('_', ' ')}", fg=colour, bold=True, err=err)
    if report.reason:
        say(report.reason, err=err)
    say(spending_line(report), err=err)
    if report.stop_report:
        say(f"\n{report.stop_report.text()}", err=err)
