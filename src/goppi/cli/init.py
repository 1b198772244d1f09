from pathlib import Path

import click

from goppi.cli.common import json_option, named_workspace, print_json, say, short_path
from goppi.workspace.places import WORKSPACE_NAME
from goppi.workspace.scaffold import example_files, scaffold


@click.command()
@click.argument("project", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option("--example", is_flag=True, help="Write a sample skill with cases, for trying `goppi run`.")
@json_option
def command(project: Path | None, example: bool, as_json: bool) -> None:
    """Create agent-harness/ in PROJECT (here by default). Nothing is overwritten."""
    folder = Path(named_workspace() or (project or Path()) / WORKSPACE_NAME).absolute()
    result = scaffold(folder, example_files() if example else {})
    if as_json:
        print_json(result)
        return
    for path in result.created:
        say(f"created {short_path(path)}")
    if result.kept:
        say(f"What {short_path(folder)} already held is left as it is.")
    if outer := next((each for root in folder.parents[1:] if (each := root / WORKSPACE_NAME).is_dir()), None):
        say(f"Commands run in {folder.parent} now use this workspace, and no longer {outer}.", fg="yellow")
    say("\nNext:", bold=True)
    if example:
        say("  goppi run                    measure the starter skill, on a simulated model")
    say('  goppi explain "rm -rf src"   see what the policy says to a command')
    say("  goppi install                enforce it in your coding agent")
