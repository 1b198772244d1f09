import os
from pathlib import Path

import click

from goppi.cli.common import FAILED, INCOMPLETE, json_option, open_harness, print_json, print_table, say
from goppi.core.text import one_line
from goppi.models.client import choose_model
from goppi.qualify.meters import Resources
from goppi.qualify.plan import MAX_CONCURRENCY, find_plan, load_plan
from goppi.qualify.qualification import Qualification, qualify
from goppi.qualify.tool_calling import ToolCalling

_MISSES_SHOWN = 5
_RESOURCES = {
    "cpu_percent": "CPU, mean %",
    "memory_mb": "Memory, peak MiB",
    "gpu_percent": "GPU, peak %",
    "gpu_memory_mb": "GPU memory, peak MiB",
}
_ENDINGS = {
    "passed": ("Qualified: every threshold is met.", "green", 0),
    "failed": ("Not qualified: a threshold is missed.", "red", FAILED),
    "incomplete": ("Not qualified: a threshold could not be measured.", "yellow", INCOMPLETE),
}


def _levels(context: click.Context, option: click.Parameter, text: str | None) -> list[int] | None:
    level = click.IntRange(1, MAX_CONCURRENCY)
    return None if text is None else [level(part, option, context) for part in text.split(",")]


@click.command()
@click.option("--model", metavar="NAME", help="By default, the workspace's model.")
@click.option("--base-url", metavar="URL", help="The server, such as http://localhost:8000/v1.")
@click.option("--api-key-env", metavar="VARIABLE", help="The environment variable that holds its key.")
@click.option(
    "--thresholds",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Thresholds, load and cases. By default, the workspace's qualify.yaml.",
)
@click.option("--concurrency", metavar="N,N,...", callback=_levels, help="The levels of load. By default 1,2,4,8.")
@click.option("--requests", type=click.IntRange(1), metavar="N", help="Requests at each level. By default 20.")
@click.option("--timeout", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="For one request.")
@click.option("--pid", type=click.IntRange(1), metavar="N", help="The server's process, for CPU, memory and GPU.")
@click.option("--metrics-url", metavar="URL", help="Prometheus metrics. By default, /metrics on the server.")
@json_option
def command(
    model: str | None,
    base_url: str | None,
    api_key_env: str | None,
    thresholds: Path | None,
    pid: int | None,
    metrics_url: str | None,
    as_json: bool,
    **load: object,
) -> None:
    """Measure a model server's tool calling, latency, throughput and use of resources against thresholds.

    Exits with 1 if a threshold is missed, and with 3 if one could not be measured.
    """
    policy = open_harness(trust=True).policy
    result = qualify(
        choose_model(model, policy.settings.model, base_url=base_url, api_key_env=api_key_env),
        load_plan(thresholds or find_plan(policy.folder), **load),
        os.environ,
        policy.folder,
        policy.root,
        pid=pid,
        metrics_url=metrics_url,
        on_stage=lambda stage: None if as_json else say(stage, err=True, dim=True),
    )
    (print_json if as_json else _print)(result)
    raise SystemExit(_ENDINGS[result.status][2])


def _print(result: Qualification) -> None:
    say(f"{result.model} at {result.base_url}\n", bold=True)
    if result.error:
        say(f"Nothing was measured: {result.error}")
    else:
        _print_tool_calling(result.tool_calling)
        _print_load(result)
        _print_resources(result.resources)
    say()
    rows = (
        (check.name, _figure(check.threshold), _figure(check.value, "-"), check.status.replace("_", " "), check.note)
        for check in result.checks
    )
    print_table(["Threshold", "Limit", "Measured", "Result", ""], rows)
    sentence, colour, _ = _ENDINGS[result.status]
    say(f"\n{sentence}", fg=colour, bold=True)


def _print_tool_calling(tools: ToolCalling) -> None:
    interval = f" (95% interval {_share(tools.interval[0])} to {_share(tools.interval[1])})" if tools.interval else ""
    say(f"Tool calling, {tools.requests} requests: {_share(tools.accuracy)}{interval}")
    say(
        f"  right tool {_share(tools.right_tool)}, with valid arguments {_share(tools.valid_arguments)}, "
        f"no call when none is needed {_share(tools.no_call)}"
    )
    for miss in tools.misses[:_MISSES_SHOWN]:
        say(f"  {miss.mistake.replace('_', ' ')}: {one_line(miss.prompt, 50)} -> {one_line(miss.detail, 160)}")
    if len(tools.misses) > _MISSES_SHOWN:
        say(f"  and {len(tools.misses) - _MISSES_SHOWN} more, which --json lists")


def _print_load(result: Qualification) -> None:
    say()
    header = ["At once", "Errors", "First token p50 s", "p95 s", "Answer p50 s", "p95 s", "Requests/s", "Tokens/s"]
    rows = []
    for level in result.levels:
        times = (level.first_token_p50_seconds, level.first_token_p95_seconds, level.p50_seconds, level.p95_seconds)
        figures = map(_figure, (*times, level.requests_per_second, level.tokens_per_second))
        rows.append([str(level.concurrency), f"{level.errors}/{level.requests}", *figures])
    print_table(header, rows)
    for error in dict.fromkeys(level.first_error for level in result.levels if level.first_error):
        say(f"  {error}")


def _print_resources(used: Resources) -> None:
    say()
    rows = [(label, _figure(getattr(used, name)), used.sources.get(name)) for name, label in _RESOURCES.items()]
    rows += [(f"{name}, peak", _figure(value), used.sources[name]) for name, value in used.metrics.items()]
    print_table(["Resource", "Under load", "Source"], rows)


def _share(value: float | None) -> str:
    return "not measured" if value is None else f"{value:.0%}"


def _figure(value: float | None, absent: str = "not measured") -> str:
    return absent if value is None else f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
