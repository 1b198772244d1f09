import contextlib
import difflib
import os
from datetime import datetime

import click

from goppi.api.undoing import calls_of, snapshots_of
from goppi.cli.common import json_option, open_harness, print_json, say
from goppi.core.masking import Masker
from goppi.core.patterns import relative_to
from goppi.core.text import one_line
from goppi.files import kinds
from goppi.files.restoring import Contents
from goppi.files.undo_plan import split_item
from goppi.files.versions import Alteration, ItemKind, KeptCall

_MOST_SHOWN_BYTES = 1 << 20


def item_name(path: str, kind: ItemKind, root: bytes) -> str:
    name = relative_to(path, os.fsdecode(root))
    if kind == "folder":
        name += "/"
    elif kind != "file":
        part = split_item(path)[1].removeprefix("refs/").partition("/")[2]
        name = {"head": "HEAD", "stash": f"stash {part[:8]}", "remote": f"remote branch {part}"}.get(
            kind, f"{kind} {part}"
        )
    return one_line(os.fsencode(name).decode(errors="backslashreplace"), 1000)


def _diff(change: Alteration, name: str, contents: Contents) -> str:
    if kinds.LOCAL_SECRETS.search(change.path) or change.path.endswith("/.env"):
        return "(a file of secrets, so it is not shown)"
    if max(change.before.size, change.after.size) > _MOST_SHOWN_BYTES:
        return "(too large to show)"
    old, new = contents.of(change.path, change.before), contents.of(change.path, change.after)
    if old is None or new is None or b"\0" in old + new:
        return "(no copy)" if old is None or new is None else "(not text)"
    # Masked whole, since a key is known by its first line, which a diff may leave out.
    masker = Masker()
    before, after = (masker.text(content.decode(errors="replace")).splitlines() for content in (old, new))
    return masker.text("\n".join(difflib.unified_diff(before, after, name, name, lineterm="")))


def _described(call: KeptCall, change: Alteration, contents: Contents | None) -> dict[str, object]:
    name = item_name(change.path, change.kind, call.root)
    return {
        "path": name,
        "kind": change.kind,
        "action": "replaced" if change.kind == "remote" else change.action,
        "owner": ("run" if change.before.owner else "person") if change.before.is_unsaved else None,
        "uncertain": change.certainty != "named" and change.kind == "file",
        "copy_kept": change.before.is_kept or not change.before.is_unsaved,
    } | ({"diff": _diff(change, name, contents)} if contents and change.kind == "file" else {})


@click.command()
@click.argument("run", required=False)
@click.option("--diff", "with_diff", is_flag=True, help="Show the changed lines, with secrets masked.")
@json_option
def command(run: str | None, with_diff: bool, as_json: bool) -> None:
    """List what each call of RUN changed. By default, of the run that last changed something here."""
    policy = open_harness(strict=False).policy
    calls, listed = calls_of(policy, run), []
    for call in calls:
        with snapshots_of(policy, call) as project, contextlib.ExitStack() as stack:
            contents = Contents(project, stack) if with_diff else None
            listed.append([_described(call, each, contents) for each in project.vault.alterations(call)])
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
            marks = ["held your unsaved work"] * (change["owner"] == "person") + ["uncertain"] * bool(
                change["uncertain"]
            )
            marks += ["no copy"] * (not change["copy_kept"])
            say(f"  {change['action']:9}{change['path']}" + (f"  ({', '.join(marks)})" if marks else ""))
            if change.get("diff"):
                say(change["diff"])
