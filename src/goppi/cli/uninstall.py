from typing import TYPE_CHECKING

import click

from goppi.cli.common import json_option, named_workspace
from goppi.cli.hook import HOST_NAME
from goppi.cli.install import carry_out, dry_run_option, scope_option

if TYPE_CHECKING:
    from goppi.hosts.target import Scope


@click.command()
@click.argument("host", type=HOST_NAME)
@scope_option
@click.option("--agent", metavar="NAME", help="Remove only the hooks in this agent's frontmatter.")
@dry_run_option
@json_option
def command(host: str, scope: "Scope", agent: str | None, dry_run: bool, as_json: bool) -> None:
    """Take out of HOST's settings all that `goppi install` put there. The traces stay."""
    from goppi.api.hosts import plan_uninstalling

    plan = plan_uninstalling(host, scope, named_workspace(), agent=agent)
    carry_out(plan, dry_run, as_json, f"goppi is not installed in the {scope} scope.", "Uninstalled.")
