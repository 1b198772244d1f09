"""`goppi import promptfoo`."""

from collections.abc import Sequence
from pathlib import Path

from goppi.cli.common import named_workspace, print_json, say, short_path
from goppi.core.errors import UsageError
from goppi.core.wording import counted
from goppi.promptfoo.importing import LeftBehind, import_promptfoo
from goppi.workspace import places

_PLACES_SHOWN = 3


def import_config(files: Sequence[Path], as_json: bool) -> None:
    if len(files) > 1:
        raise UsageError("Give one promptfoo configuration at a time.")
    found = sorted(files[0].glob("promptfooconfig.*")) if files[0].is_dir() else []
    place = places.locate(named_workspace())
    workspace = place.folder if place.is_project else Path(places.WORKSPACE_NAME).absolute()
    report = import_promptfoo(found[-1] if found else files[0], workspace)
    if as_json:
        print_json(report)
        return
    say(f"Wrote {counted(report.cases, 'case')}: {', '.join(map(short_path, report.files))}")
    _print_list("Not carried over:", report.not_carried)
    _print_list("Notes:", report.notes)
    if report.unverified_cases:
        say(
            f"\n{counted(report.unverified_cases, 'case')} cannot pass yet. "
            "Give each an 'expected'. Where it has 'unchecked', write a check for each line, or delete the line.",
            fg="yellow",
        )
    say("\nRun them with:")
    for command in report.commands:
        say(f"  {command}", bold=True)


def _print_list(title: str, entries: list[LeftBehind]) -> None:
    if entries:
        say(f"\n{title}", bold=True)
    for entry in entries:
        more = len(entry.places) - _PLACES_SHOWN
        say(f"  - {entry.what}")
        say(f"    {'; '.join(entry.places[:_PLACES_SHOWN])}{f'; and {more:,} more' * (more > 0)}", dim=True)
