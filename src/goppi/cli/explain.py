import os
import shlex

import click

from goppi.api.explaining import explain
from goppi.cli.common import json_object, json_option, open_harness, print_json, say, short_path

_COLOURS = {"allow": "green", "warn": "yellow", "summarize_remaining_plan": "yellow", "require_approval": "yellow"}


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, metavar="COMMAND")
@click.option("--tool", help="Explain a call to this tool in place of a shell command.")
@click.option("--arguments", metavar="JSON", help="That tool's arguments.")
@click.option("--agent-type", "--agent", help="As if this subagent made the call.")
@click.option("--skill", help="As if this skill were loaded.")
@json_option
def command(
    words: tuple[str, ...],
    tool: str | None,
    arguments: str | None,
    agent_type: str | None,
    skill: str | None,
    as_json: bool,
) -> None:
    """Say what a shell COMMAND would do, which hook decides on it, and why. The command is not run."""
    if bool(words) == bool(tool):
        raise click.UsageError('Give a command, as in goppi explain "git push --force", or else --tool NAME.')
    given = json_object(arguments or "{}") if tool else {"command": words[0] if len(words) == 1 else shlex.join(words)}
    policy = open_harness().policy
    found = explain(policy, tool or "shell", given, os.getcwd(), agent_type, skill)
    if as_json:
        print_json(found)
        return
    say(
        f"{found.decision} (tier {found.tier}, risk {found.risk_level})",
        bold=True,
        fg=_COLOURS.get(found.decision, "red"),
    )
    say(found.reason)
    if hosts := ", ".join(found.observing_hosts):
        say(f"In {hosts}, goppi is installed with --observe, so only a locked hook can stop a call.", fg="yellow")
    if found.effects:
        say("\nEffects", bold=True)
    for effect in found.effects:
        target = f"  [{effect.path}]" if effect.path else ""
        say(f"  {effect.tier:<12}  {effect.kind:<6}  {effect.summary}{target}")
    if found.votes:
        say("\nHooks", bold=True)
    for vote in found.votes:
        decision = f"{vote.decision} (only observes)" if vote.observed else vote.decision
        file = f"built-in {os.path.basename(vote.file)}" if policy.scope_of(vote.file) == "default" else vote.file
        where = f"{short_path(file)}:{vote.line}"
        say(f"  {vote.hook_id}: {decision}  ({where})")
    if found.preapproved:
        say("\ntools.yaml preapproves this call. It stays irreversible and audited.")
    elif found.preapprove:
        say("\nTo let it run without asking, add to tools.yaml:", bold=True)
        say(found.preapprove)
