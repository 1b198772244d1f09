"""The options that `run` and `resume` share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from goppi.cli.common import json_option


class Number(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)


junit_option = click.option(
    "--junit", metavar="FILE", type=click.Path(dir_okay=False, path_type=Path), help="Write JUnit XML too."
)
export_option = click.option(
    "--export",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a row for each trial to this .csv or .jsonl file too.",
)


def listed(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return list(values)


def load_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option(
            "--concurrency",
            metavar="N",
            type=click.IntRange(1, 1024),
            help="Trials at once.  [default: adapts with the runner, else 4, or 32 with --temporal]",
        ),
        click.option(
            "--timeout",
            metavar="SECONDS",
            type=Number(0, 1e6, min_open=True),
            help="The agent's time for one trial.  [default: 600]",
        ),
        click.option(
            "--workers",
            metavar="N",
            type=click.IntRange(1, 1024),
            help="Processes for a python: agent.  [default: one for each trial at once, up to 4 or the cores]",
        ),
        click.option("--max-cost", metavar="USD", type=Number(0), help="Start no trial that this would not cover."),
        click.option(
            "--retry-errors",
            metavar="N",
            type=click.IntRange(0),
            help="Rerun a trial that ended in `error`, up to N times.",
        ),
        click.option("--temporal", metavar="ADDRESS", help="Hand the trials to `goppi worker` processes."),
        click.option("--task-queue", metavar="NAME", help="The workers' task queue.  [default: goppi]"),
        junit_option,
        export_option,
        json_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not False and value != []}
