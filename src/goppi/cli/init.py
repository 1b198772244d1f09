from pathlib import Path

import click
from msgspec import structs

from goppi.cli.common import json_option, named_workspace, print_json, print_problems, say, short_path
from goppi.core.text import one_line
from goppi.core.wording import counted
from goppi.drafting.drafts import Drafts, draft_policy
from goppi.workspace.places import WORKSPACE_NAME
from goppi.workspace.scaffold import DRAFTED_HOOKS, example_files, scaffold

_RULES_SHOWN = 25


@click.command()
@click.argument("project", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option("--example", is_flag=True, help="Write a sample skill with cases instead, for trying `goppi run`.")
@click.option("--dry-run", is_flag=True, help="Print the files and every rule that was left, and write nothing.")
@json_option
def command(project: Path | None, example: bool, dry_run: bool, as_json: bool) -> None:
    """Create agent-harness/ in PROJECT (here by default), with hooks that fit the repository.

    It drafts them from the tests, branches and folders, and from the rules in files such as AGENTS.md.
    Nothing is overwritten.
    """
    folder = Path(named_workspace() or (project or Path()) / WORKSPACE_NAME).absolute()
    drafts, files = (Drafts(), example_files()) if example else draft_policy(folder.parent)
    print_problems([structs.replace(each, severity="warning") for each in drafts.unreadable], err=True)
    if dry_run:
        _print_unwritten(files, drafts, as_json)
        return
    result = scaffold(folder, files)
    is_drafted = str(folder / DRAFTED_HOOKS) in result.created
    if as_json:
        print_json(structs.asdict(result) | structs.asdict(drafts if is_drafted else Drafts()))
        return
    for path in result.created:
        say(f"created {short_path(path)}")
    if result.kept:
        say(f"What {short_path(folder)} already held is left as it is.")
    if outer := next((each for root in folder.parents[1:] if (each := root / WORKSPACE_NAME).is_dir()), None):
        say(f"Commands run in {folder.parent} now use this workspace, and no longer {outer}.", fg="yellow")
    if is_drafted:
        _print_hooks(drafts, short_path(folder / DRAFTED_HOOKS))
        _print_left(drafts, _RULES_SHOWN)
    elif not example:
        say("To see what goppi would draft for this repository, run: goppi init --dry-run")
    say("\nNext:", bold=True)
    if example:
        say("  goppi run                    measure the sample skill, on a simulated model")
    elif is_drafted and drafts.checks:
        say("  goppi verify                 run the tests as goppi will")
    say('  goppi explain "rm -rf src"   see what the policy says to a command')
    say("  goppi install                enforce it in your coding agent")


def _print_unwritten(files: dict[str, bytes], drafts: Drafts, as_json: bool) -> None:
    texts = {name: content.decode() for name, content in files.items()}
    if as_json:
        print_json({"files": texts} | structs.asdict(drafts))
        return
    for name, text in texts.items():
        say(f"{WORKSPACE_NAME}/{name}", bold=True)
        say(text)
    _print_left(drafts, len(drafts.rules))


def _print_hooks(drafts: Drafts, file: str) -> None:
    width = max((len(hook.id) for hook in drafts.hooks), default=0)
    for observes, title in (
        (False, "Rules to enforce:"),
        (True, f"Only observed. To turn one on, delete its `mode: observe` in {file}:"),
    ):
        if hooks := [hook for hook in drafts.hooks if hook.observes == observes]:
            say(f"\n{title}", bold=True)
            for hook in hooks:
                say(f"  {hook.id:<{width}}  {one_line(hook.says, 100)} ({one_line(hook.source, 80)})")
    if built_in := [rule for rule in drafts.rules if rule.hook == "secrets"]:
        say(f"\nThe built-in hook `secrets` covers the rule at {one_line(built_in[0].source, 80)}.")
    for note in drafts.notes:
        say(f"\n{one_line(note, 300)}", fg="yellow")


def _print_left(drafts: Drafts, most: int) -> None:
    if not (left := [rule for rule in drafts.rules if rule.hook is None]):
        return
    say(f"\nNo hook could be drafted for {counted(len(left), 'rule')}, which nothing enforces:", bold=True)
    for rule in left[:most]:
        say(f"  {one_line(rule.source, 80)}: {one_line(rule.text, 110)}")
    if len(left) > most:
        say(f"  … and {len(left) - most} more. `goppi init --dry-run` lists them all.")
