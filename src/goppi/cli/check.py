import click

from goppi.api.checking import add_missing_frontmatter, check
from goppi.cli.common import (
    BAD_USAGE,
    FAILED,
    json_option,
    named_workspace,
    print_json,
    print_problems,
    say,
    short_path,
)
from goppi.core.errors import NoWorkspace
from goppi.core.wording import counted
from goppi.workspace.places import locate


@click.command()
@click.option("--add-frontmatter", is_flag=True, help="Give each skill that has none a name and a description.")
@json_option
def command(add_frontmatter: bool, as_json: bool) -> None:
    """Validate every file of the workspace, and run each hook's examples."""
    place = locate(named_workspace())
    if not place.is_project and not place.folder.is_dir():
        raise NoWorkspace
    for path in add_missing_frontmatter(place) if add_frontmatter else ():
        say(f"Added frontmatter to {short_path(path)}. Its description decides when the skill is used.", err=as_json)
    checked = check(place)
    errors = [problem for problem in checked.problems if problem.severity == "error"]
    print_problems(errors, err=True)
    if as_json:
        print_json(checked)
    else:
        print_problems([*checked.problems[len(errors) :], *checked.failed_examples])
        counts = ", ".join(counted(count, name.removesuffix("s")) for name, count in checked.counts.items())
        faults = len(errors) + len(checked.failed_examples)
        say(f"OK: {counts}." if checked.ok else f"{faults} to fix.", bold=True, fg="green" if checked.ok else "red")
    if not checked.ok:
        raise SystemExit(BAD_USAGE if errors else FAILED)
