import sys
from typing import get_args

import click

from goppi.cli.common import json_option, open_harness, print_json, say, short_path
from goppi.core.masking import Masker
from goppi.workspace.memory import MemoryKind, memory_text, read_memory, remember


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Record and list what every later session should know. With no command, list it."""
    if context.invoked_subcommand is None:
        context.invoke(list_command, as_json=as_json)


@command.command("list")
@json_option
def list_command(as_json: bool) -> None:
    """List the project's context, decisions and failure patterns."""
    folder = open_harness(needs_project=True).policy.folder
    if as_json:
        print_json(read_memory(folder))
    else:
        say(memory_text(folder, sys.maxsize) or 'The memory is empty. Add to it with: goppi memory add "TEXT"')


@command.command("add")
@click.argument("text")
@click.option("--kind", type=click.Choice(get_args(MemoryKind)), default="decision", show_default=True)
@click.option("--reason", help="Why.")
@click.option("--run", "run_id", metavar="ID", help="The run that it came from.")
@json_option
def add_command(text: str, kind: MemoryKind, reason: str | None, run_id: str | None, as_json: bool) -> None:
    """Record a decision, a piece of context or a failure pattern. Secrets are masked."""
    folder, mask = open_harness(needs_project=True).policy.folder, Masker().text
    path = remember(folder, kind, mask(text), reason=reason and mask(reason), run_id=run_id)
    if as_json:
        print_json({"kind": kind, "file": path})
    else:
        say(f"Added to {short_path(path)}")
