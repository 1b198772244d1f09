import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from goppi.cli.common import json_option, named_workspace, print_json, say, short_path, trust_project
from goppi.cli.hook import HOST_NAME
from goppi.core.errors import UsageError
from goppi.hosts.registry import HOSTS

if TYPE_CHECKING:
    from goppi.hosts.installing import Plan
    from goppi.hosts.target import Scope

scope_option = click.option(
    "--scope",
    type=click.Choice(["project", "user"]),
    default="project",
    show_default=True,
    help="This project's settings, or yours for every project.",
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the whole change and make none.")

_SHOWN_LINES = 14
_COLOURS = {"+": "green", "-": "red"}


@click.command()
@click.argument("host", type=HOST_NAME, required=False)
@scope_option
@click.option("--observe", is_flag=True, help="Record what the hooks would decide, and let it all go on.")
@click.option("--optional", is_flag=True, help="Give a teammate without goppi a notice in place of refusals.")
@click.option(
    "--lock-protected",
    "locks",
    is_flag=True,
    help="Also write `protect` hooks into HOST's own deny rules and sandbox. That stops a pull and `allow_new` too.",
)
@click.option("--source", metavar="URL", help="What a teammate gives to pip to get goppi. By default, your own source.")
@click.option("--agent", metavar="NAME", help="Put the hooks in this agent's frontmatter alone, where HOST allows.")
@click.option("--yes", is_flag=True, help="With no HOST: install into every one that is found, without asking.")
@dry_run_option
@json_option
def command(
    host: str | None,
    scope: "Scope",
    observe: bool,
    optional: bool,
    locks: bool,
    source: str | None,
    agent: str | None,
    yes: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Add goppi's hooks to HOST's settings, keeping everything else in them.

    With no HOST, it finds those on this machine and offers each.
    """
    from goppi.api.hosts import plan_installing

    if not host and (agent or as_json):
        raise click.UsageError("--agent and --json are for one host. Name it.")
    if locks and (observe or agent or scope == "user"):
        raise click.UsageError(
            "--lock-protected enforces for a whole project. Leave out --observe, --agent and --scope."
        )
    if agent and optional:
        raise click.UsageError("--optional is for the whole installation. Leave --agent out.")
    for name in [host] if host else _chosen_hosts(asks=not (yes or dry_run)):
        if scope == "project" and not dry_run:
            trust_project(named_workspace())
        plan = plan_installing(
            name, scope, named_workspace(), observe=observe, optional=optional, locks=locks, agent=agent, source=source
        )
        carry_out(plan, dry_run, as_json, "Already installed.", f"Installed. `goppi doctor {name}` tests it.")


def _chosen_hosts(asks: bool) -> Iterator[str]:
    found = [host for host in HOSTS.values() if host.is_present(os.environ)]
    if not found:
        raise UsageError(f"No coding agent was found on PATH or in your home folder. Name one of: {', '.join(HOSTS)}.")
    say(f"Found {', '.join(host.title for host in found)}.")
    for host in found:
        try:
            if not asks or click.confirm(f"Install goppi's hooks into {host.title}?", default=True):
                yield host.name
        except click.Abort:
            commands = " or ".join(f"`goppi install {each.name}`" for each in found)
            raise UsageError(f"There was no answer. Run {commands}, or add --yes for all of them.") from None


def carry_out(plan: "Plan", dry_run: bool, as_json: bool, unchanged: str, done: str) -> None:
    if not dry_run:
        plan.apply()
    if as_json:
        changes = [{"path": change.path, "action": change.action, "diff": plan.diff(change)} for change in plan.changes]
        target = plan.setup.target
        print_json(
            {
                "host": target.host.name,
                "scope": target.scope,
                "dry_run": dry_run,
                "changes": changes,
                "notes": plan.notes,
            }
        )
        return
    for change in plan.changes:
        say(f"{change.action} {short_path(change.path)}", bold=True)
        lines = plan.diff(change, brief=not dry_run).splitlines() if plan.is_users(change) else []
        shown = lines if dry_run else lines[:_SHOWN_LINES]
        for line in shown:
            say(f"  {line}", fg=_COLOURS.get(line[0]))
        if len(shown) < len(lines):
            say(f"  … and {len(lines) - len(shown)} more lines")
    if not plan.changes:
        say(f"{unchanged} Nothing was changed.")
    else:
        say("Nothing was changed (--dry-run)." if dry_run else done)
    for note in plan.notes:
        say(note, fg="yellow")
