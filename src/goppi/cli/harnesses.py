"""What `goppi policy --workspaces` prints."""

from collections.abc import Sequence

from goppi.cli.common import policy_as_written, print_json, print_table, say, short_path
from goppi.core.errors import UsageError
from goppi.workflows.harnesses import compare_harnesses


def show(workspaces: Sequence[str], as_json: bool) -> None:
    if len(set(workspaces)) < 2:
        raise UsageError("Name at least two workspaces: goppi policy --workspaces A B")
    # Read as written, since `extends` and `disable` are what is compared.
    comparison = compare_harnesses({name: policy_as_written(name) for name in workspaces})
    if as_json:
        print_json(comparison)
        return
    rows = ([row.id, row.kind, *row.workspaces.values()] for row in comparison.controls)
    print_table(["control", "kind", *comparison.workspaces], rows)
    sections = {
        "Repeated, so they belong in a pack": [
            f"{each.kind} {' = '.join(each.ids)}: {', '.join(map(short_path, each.files))}"
            for each in comparison.repeated
        ],
        "Disagreements": [f"{each.kind} {each.subject}: {each.message}" for each in comparison.disagreements],
        "Not checked": comparison.not_checked,
    }
    for title, lines in sections.items():
        if lines:
            say(f"\n{title}", bold=True)
            say("\n".join(f"  {line}" for line in lines))
