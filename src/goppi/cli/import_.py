from collections import Counter
from pathlib import Path

import click

from goppi.cli.common import (
    BAD_USAGE,
    INCOMPLETE,
    json_option,
    open_harness,
    print_json,
    print_problems,
    print_table,
    say,
)
from goppi.core.wording import counted, dollars
from goppi.hosts.registry import HOSTS
from goppi.learning.importing import ImportReport, import_transcripts

_RUNS_SHOWN = 20


@click.command()
@click.argument("source", type=click.Choice([*HOSTS, "promptfoo"]))
@click.argument("files", nargs=-1, required=True, type=Path)
@json_option
def command(source: str, files: tuple[Path, ...], as_json: bool) -> None:
    """Turn a host's transcripts into runs, with secrets masked. A session is imported once.

    FILES may be folders, such as the one in which the host keeps a project's sessions.

    `goppi import promptfoo CONFIG` writes fixtures instead, and lists what it could not carry over.
    """
    if source == "promptfoo":
        from goppi.cli.import_promptfoo import import_config

        import_config(files, as_json)
        return
    report = import_transcripts(open_harness().engine, source, files)
    if as_json:
        print_json(report)
    elif report.runs:
        _print_report(report)
    print_problems(report.unreadable, err=True)
    if report.unreadable:
        raise SystemExit(INCOMPLETE if report.runs else BAD_USAGE)


def _print_report(report: ImportReport) -> None:
    rows = [
        (
            run.run_id,
            run.status,
            run.tool_calls,
            f"{run.usage['total_tokens']:,}",
            dollars(run.cost),
        )
        for run in report.runs[:_RUNS_SHOWN]
    ]
    print_table(("run", "status", "tool calls", "tokens", "cost"), rows)
    statuses = Counter(run.status for run in report.runs)
    say(f"\n{counted(len(report.runs), 'run')}: {', '.join(f'{n} {status}' for status, n in statuses.items())}.")
    if statuses["kept"]:
        say("A kept run has records that the transcript lacks, such as a live hook's, so it was left alone.")
    if skipped := sum((Counter(run.skipped) for run in report.runs), Counter[str]()):
        damaged = skipped["unreadable"] + skipped["cut off"] + skipped["malformed"]
        parts = {"damaged or cut off": damaged, "of other types": report.skipped_rows - damaged}
        why = ", ".join(f"{count:,} {kind}" for kind, count in parts.items() if count)
        say(f"Skipped {counted(report.skipped_rows, 'row')}: {why}.")
    say("Next: goppi stats, goppi replay, goppi promote.", dim=True)
