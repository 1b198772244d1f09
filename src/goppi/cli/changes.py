import contextlib
from datetime import datetime

import click

from goppi.api.call_changes import ChangedItem, changed_item, masked_diff, masker_of
from goppi.api.undoing import calls_of, snapshots_of
from goppi.cli.common import json_option, open_harness, print_json, say
from goppi.core.masking import Masker
from goppi.core.policy import Policy
from goppi.core.text import one_line
from goppi.files.restoring import Contents
from goppi.files.versions import KeptCall


def _changes_of(policy: Policy, call: KeptCall, masker: Masker | None) -> list[ChangedItem]:
    """With a `masker`, each file has its diff."""
    with snapshots_of(policy, call) as project, contextlib.ExitStack() as stack:
        contents, items = Contents(project, stack), []
        for change in project.vault.alterations(call):
            items.append(item := changed_item(call, change, project.vault))
            if masker and change.kind == "file":
                item.diff = masked_diff(change, item.path, contents, masker)
        return items


@click.command()
@click.argument("run", required=False)
@click.option("--diff", "with_diff", is_flag=True, help="Show the changed lines, with secrets masked.")
@json_option
def command(run: str | None, with_diff: bool, as_json: bool) -> None:
    """List what each call of RUN changed. By default, of the run that last changed something here."""
    engine = open_harness(strict=False).engine
    calls = calls_of(engine.policy, run)
    masker = masker_of(engine, calls[0].run_id) if calls and with_diff else None
    listed = [_changes_of(engine.policy, call, masker) for call in calls]
    if as_json:
        rows = [
            {"id": call.id, "turn": call.turn, "summary": call.summary, "changes": each}
            for call, each in zip(calls, listed, strict=True)
        ]
        print_json({"run_id": calls[0].run_id if calls else run, "calls": rows})
        return
    say(f"Run {one_line(calls[0].run_id)}" if calls else "No call has changed anything.", bold=bool(calls))
    for call, changes in zip(calls, listed, strict=True):
        started = datetime.fromtimestamp(call.started).astimezone()
        say(
            f"\n{one_line(call.id)}  turn {call.turn}, {started:%b %d %H:%M}  {call.summary}",
            bold=True,
        )
        for change in changes:
            say(f"  {change.action:9}{change.path}" + (f"  ({', '.join(change.marks)})" if change.marks else ""))
            if change.diff:
                say(change.diff)
