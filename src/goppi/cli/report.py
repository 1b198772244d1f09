from collections import Counter
from datetime import UTC
from pathlib import Path

import click

from goppi.cli.common import json_option, open_harness, print_json, print_table, say
from goppi.cli.matrix_view import show_matrix
from goppi.cli.report_view import show_run, show_suite
from goppi.cli.suite_options import export_option, junit_option
from goppi.core.text import one_line
from goppi.core.wording import counted, dollars, percent
from goppi.engine.engine import Engine
from goppi.engine.notifications import failed_notices
from goppi.reports.ci import matrix_markdown, suite_markdown
from goppi.reports.files import write_junit, write_trials
from goppi.reports.sentences import progress
from goppi.runs.periods import Period
from goppi.runs.report import find_records, run_report
from goppi.runs.result_files import result_markdown
from goppi.runs.sessions import SessionPage, list_sessions
from goppi.suites.matrix_report import MatrixReport, Report, find_suite_or_matrix, resolve_matrix
from goppi.suites.reading import list_suites, resolve_suite
from goppi.suites.results import SuiteReport

_LISTED = 20


@click.command()
@click.argument("name", metavar="[ID]", required=False)
@click.option("--since", metavar="WHEN", help="List every session since an age (12h, 7d) or a date.")
@click.option("--trials", is_flag=True, help="List every trial with its run id and reason.")
@click.option("--rescore", is_flag=True, help="Grade the stored answers with today's evaluators, into a new report.")
@click.option("--no-sandbox", is_flag=True, help="With --rescore: run the checks with your own rights.")
@click.option("--judge", metavar="MODEL", help="With --rescore: the judge to ask.")
@click.option("--markdown", metavar="[FILE]", is_flag=False, flag_value="-", help="A short summary for a pull request.")
@click.option("--html", metavar="FILE", type=Path, help="Also write one self-contained page, for CI artefacts.")
@junit_option
@export_option
@json_option
def command(
    name: str | None,
    since: str | None,
    trials: bool,
    rescore: bool,
    no_sandbox: bool,
    judge: str | None,
    markdown: str | None,
    html: Path | None,
    junit: Path | None,
    export: Path | None,
    as_json: bool,
) -> None:
    """Show a suite, a matrix or a run. Without ID, list sessions and suites.

    ID may be `latest` or a file saved from --json.
    It exits with 0 whatever it shows, except that --rescore applies the gate as `goppi run` does.
    """
    if (no_sandbox or judge) and not rescore:
        raise click.UsageError(
            f"{'--judge' if judge else '--no-sandbox'} is for --rescore, and a report alone runs nothing."
        )
    if since and name:
        raise click.UsageError("--since chooses from the list, so it takes no ID.")
    engine = open_harness(trust=rescore, strict=rescore).engine
    if name is None:
        if trials or rescore or markdown or html or junit or export:
            raise click.UsageError("Say which suite, by its id or as `latest`.")
        _list_latest(engine, since, as_json)
    elif resolve_suite(engine, name) or resolve_matrix(engine, name) or name.endswith(".json") or Path(name).is_file():
        report = find_suite_or_matrix(engine, name)
        report = _rescored(engine, report, no_sandbox, judge) if rescore else report
        _write_html(html, engine, report)
        if export:
            write_trials(engine, report, export)
        _report_suite(report, trials, markdown, junit, as_json)
        raise SystemExit(report.exit_code if rescore else 0)
    else:
        records = find_records(engine, name)
        if rescore and records[0].trial:
            raise click.UsageError(f"--rescore takes a whole suite: goppi report {records[0].trial.suite_id} --rescore")
        if trials or rescore or junit or export:
            raise click.UsageError(f"{name} is one run, and --trials, --rescore, --junit and --export are for suites.")
        run = run_report(engine, name, records)
        _write_html(html, engine, name)
        if markdown:
            _write(markdown, result_markdown(run))
        if markdown != "-":
            print_json(run) if as_json else show_run(run)


def _rescored(engine: Engine, report: Report, no_sandbox: bool, judge: str | None) -> Report:
    from goppi.suites.rescoring import rescore, rescore_matrix

    if isinstance(report, MatrixReport):
        return rescore_matrix(engine, report.matrix_id, no_sandbox, judge)
    return rescore(engine, report.suite_id, no_sandbox, judge)


def _report_suite(report: Report, trials: bool, markdown: str | None, junit: Path | None, as_json: bool) -> None:
    if junit:
        write_junit(report, junit)
    if markdown:
        _write(markdown, matrix_markdown(report) if isinstance(report, MatrixReport) else suite_markdown(report))
    if as_json and markdown != "-":
        print_json(report)
    elif trials:
        rows = [
            (case.case_id, each.run_id or "", each.status, each.reason)
            for suite in (report.suites if isinstance(report, MatrixReport) else [report])
            for case in suite.cases
            for each in case.trials
        ]
        print_table(("Case", "Run", "Status", "Reason"), rows)
    elif markdown != "-":
        show_matrix(report) if isinstance(report, MatrixReport) else show_suite(report, every_case=True)


def _write(path: str, text: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with click.open_file(path, "w", encoding="utf-8") as file:
        file.write(text)


def _write_html(path: Path | None, engine: Engine, subject: Report | str) -> None:
    if path:
        from goppi.web.export import write_html

        write_html(path, engine, subject)


def _list_latest(engine: Engine, since: str | None, as_json: bool) -> None:
    period, limit = Period.between(since, None), None if since else _LISTED
    suites = [each for each in list_suites(engine, limit) if not each.started or period.holds(each.started.timestamp())]
    page = list_sessions(engine.store, engine.policy.folder, period, limit)
    if as_json:
        runs = [each.run_id for each in page.sessions]
        print_json({"suites": suites, "runs": runs, "sessions": page.sessions, "total_sessions": page.total})
        return
    if suites:
        rows = [
            (
                each.suite_id,
                ", ".join(each.skills),
                one_line(each.runtime, 40),
                each.model or "-",
                "without skill" if each.without_skill else each.variant or "-",
                each.planned,
                _rate(each),
                dollars(each.total_cost),
                each.status.capitalize(),
            )
            for each in suites
        ]
        print_table(("Suite", "Skills", "Runtime", "Model", "Variant", "Trials", "Rate", "Cost", "Status"), rows)
        for matrix_id, count in Counter(each.matrix_id for each in suites if each.matrix_id).items():
            say(f"{count} of these in one table: goppi report {matrix_id}")
    if page.sessions:
        if suites:
            say()
        _show_sessions(page)
        if failures := [each for each in failed_notices(engine.store) if period.holds(each.at.timestamp())]:
            say(f"{counted(len(failures), 'notice')} of a hold failed. See `goppi approvals list --all`.")
    elif not suites:
        say(
            "Nothing has run in that time."
            if since
            else "Nothing has run in this workspace yet. Start with `goppi run`."
        )


def _rate(report: SuiteReport) -> str:
    if not report.is_finished:
        return progress(report)
    return percent(report.success_rate) if report.measured else "not measured"


def _show_sessions(page: SessionPage) -> None:
    rows = [
        (
            each.run_id,
            f"{each.updated.astimezone(UTC):%Y-%m-%d %H:%M}",
            each.host or "-",
            one_line(each.branch or "-", 40),
            dollars(each.cost),
            each.files_changed,
            each.holds,
            each.outcome,
            one_line(each.prompt or "", 50),
        )
        for each in page.sessions
    ]
    print_table(("Run", "Last active (UTC)", "Host", "Branch", "Cost", "Files", "Holds", "Outcome", "Prompt"), rows)
    unknown = f" and {page.unpriced} of unknown cost" if 0 < page.unpriced < len(rows) else ""
    totals = f"{counted(len(rows), 'session')}, {counted(page.holds, 'hold')}"
    say(f"\n{totals}. Cost: {dollars(page.known_cost)}{unknown}.")
    if page.total > len(rows):
        say(f"{page.total - len(rows):,} older ones are left out. List more with --since 7d.")
