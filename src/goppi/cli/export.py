import contextlib

import click

from goppi.cli.common import json_option, open_harness, print_json, say
from goppi.cli.run_choice import exit_if_unreadable, run_filter_options
from goppi.core.wording import counted
from goppi.runs.index import RunFilter, choose_runs


@click.command()
@click.argument("runs", nargs=-1)
@click.option(
    "--endpoint", metavar="URL", help="A collector's OTLP/HTTP address. By default, OTEL_EXPORTER_OTLP_ENDPOINT."
)
@click.option("-o", "--output", metavar="FILE", help="Write the spans as JSON Lines instead; - is standard output.")
@click.option("--content", is_flag=True, help="Include arguments, results and reasons, masked as in the trace.")
@run_filter_options
@json_option
def command(
    runs: tuple[str, ...], endpoint: str | None, output: str | None, content: bool, chosen: RunFilter, as_json: bool
) -> None:
    """Send runs to OpenTelemetry as spans with the GenAI conventions. Nothing is sent at any other time.

    RUNS are ids of runs or suites. By default, every run.
    """
    from goppi.learning.exporting import export_runs, to_collector, to_stream

    if output and (endpoint or (output == "-" and as_json)):
        raise click.UsageError(f"--output {output} cannot go with {'--endpoint' if endpoint else '--json'}.")
    harness = open_harness()
    run_ids = choose_runs(harness.store, harness.policy.folder, runs, chosen)
    with click.open_file(output, "w", encoding="utf-8") if output else contextlib.nullcontext() as out:
        exporter = to_stream(out) if out else to_collector(endpoint)
        report = export_runs(harness.store, run_ids, exporter, with_content=content)
    if as_json:
        print_json(report)
    else:
        say(f"Exported {counted(report.spans, 'span')} from {counted(report.runs, 'run')}.", err=output == "-")
    exit_if_unreadable(report.unreadable)
