from collections.abc import Mapping

import click

from goppi.cli.common import json_option, open_harness, print_json, print_table, say
from goppi.cli.run_choice import exit_if_unreadable, run_filter_options
from goppi.core.wording import counted, dollars, duration
from goppi.runs.index import RunFilter
from goppi.runs.stats import CallFigures, Stats, collect_stats

_ROWS_SHOWN = 12
_COLUMNS = ("calls", "failure rate", "streaks", "longest", "p50", "p95", "cost", "blocks", "holds")


@click.command()
@click.option("--all", "shows_all", is_flag=True, help=f"Show every row, not only the busiest {_ROWS_SHOWN}.")
@run_filter_options
@json_option
def command(shows_all: bool, chosen: RunFilter, as_json: bool) -> None:
    """Show calls, failures, streaks, latency, cost, blocks and holds by tool, agent type, skill and hook."""
    harness = open_harness(strict=False)
    stats = collect_stats(harness.store, harness.policy.folder, chosen)
    if as_json:
        print_json(stats)
    elif stats.runs:
        _print_stats(stats, None if shows_all else _ROWS_SHOWN)
    else:
        say("There are no such runs. `goppi import` turns a host's transcripts into runs.")
    exit_if_unreadable(stats.unreadable)


def _print_stats(stats: Stats, most: int | None) -> None:
    statuses = ", ".join(f"{number:,} {status}" for status, number in stats.statuses.items())
    say(
        f"{counted(stats.runs, 'run')} ({statuses}), {stats.total.total_tokens:,} tokens, cost {_cost(stats.total)}",
        bold=True,
    )
    for title, table in (("tool", stats.tools), ("agent type", stats.agent_types), ("skill", stats.skills)):
        _print_rows((title, *_COLUMNS), {name: _cells(figures) for name, figures in table.items()}, most)
    hooks = {
        name: (each.calls, each.blocks, each.approvals, each.warnings, each.would_block, each.would_hold)
        for name, each in stats.hooks.items()
    }
    _print_rows(("hook", "votes", "blocks", "holds", "warnings", "would block", "would hold"), hooks, most)


def _print_rows(header: tuple[str, ...], rows: Mapping[str, tuple[object, ...]], most: int | None) -> None:
    if rows:
        say()
        print_table(header, [(name, *cells) for name, cells in rows.items()][:most])
    if most and len(rows) > most:
        say(f"and {len(rows) - most} more (--all)", dim=True)


def _cells(figures: CallFigures) -> tuple[object, ...]:
    rate = "-" if figures.failure_rate is None else f"{figures.failure_rate:.1%}"
    times = (duration(figures.latency.p50), duration(figures.latency.p95)) if figures.latency else ("-", "-")
    return (
        figures.calls,
        rate,
        figures.streaks,
        figures.longest_streak,
        *times,
        _cost(figures),
        figures.blocks,
        figures.approvals,
    )


def _cost(figures: CallFigures) -> str:
    return "-" if figures.cost is None and not figures.total_tokens else dollars(figures.cost)
