"""The options with which a command chooses among the stored runs."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import click

from goppi.cli.common import INCOMPLETE, say
from goppi.runs.index import RunFilter
from goppi.runs.periods import Period


def run_filter_options(command: Callable[..., None]) -> Callable[..., None]:
    """Passes them on as `chosen`."""

    @click.option("--since", metavar="WHEN", help="An age (12h, 30d, 4w) or a date (2026-05-01).")
    @click.option("--until", metavar="WHEN", help="Likewise.")
    @click.option("--skill", metavar="ID", help="Only the runs of this skill.")
    @functools.wraps(command)
    def choosing(since: str | None, until: str | None, skill: str | None, **others: Any) -> None:
        command(chosen=RunFilter(period=Period.between(since, until), skill_id=skill), **others)

    return choosing


def exit_if_unreadable(unreadable: Mapping[str, object]) -> None:
    for run_id, cause in unreadable.items():
        say(f"goppi: run {run_id} was left out. {cause}", err=True)
    if unreadable:
        raise SystemExit(INCOMPLETE)
