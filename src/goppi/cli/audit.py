import shlex
import textwrap
from collections import defaultdict
from itertools import groupby
from pathlib import Path
from typing import Any

import click

from goppi.audit.auditing import Audit, run_audit
from goppi.audit.findings import Finding
from goppi.audit.tool_checks import DEFAULT_MAX_PARAMETERS
from goppi.cli.common import FAILED, json_option, named_workspace, print_json, say
from goppi.core.text import one_line
from goppi.core.wording import counted, some

_WIDTH = 118
_GROUPS_SHOWN = 3
_SEVERITIES = ("high", "medium", "low")
_COLOURS = {"high": "red", "medium": "yellow", "not_met": "red", "met": "green"}


@click.command()
@click.argument("path", default=".", type=click.Path(path_type=Path))
@click.option(
    "--mcp", "servers", multiple=True, metavar="COMMAND", help="Start this stdio MCP server to list its tools."
)
@click.option(
    "--mcp-tools", "tool_lists", multiple=True, metavar="FILE", type=Path, help="A saved answer to tools/list."
)
@click.option(
    "--max-parameters", type=click.IntRange(0), default=DEFAULT_MAX_PARAMETERS, show_default=True, help="For one tool."
)
@click.option("--all", "shows_all", is_flag=True, help="List every finding.")
@click.option("--fail-on", type=click.Choice(_SEVERITIES), help="Exit with 1 on a finding this severe, for CI.")
@json_option
def command(path: Path, shows_all: bool, fail_on: str | None, as_json: bool, **options: Any) -> None:
    """Review the agents, skills, rules, tools and hooks in a project, a home directory or a folder, or transcripts.

    It needs no workspace and no key, and never runs a command that it finds.
    """
    audit = run_audit(path, workspace=named_workspace(), **options)
    if as_json:
        print_json(audit)
    else:
        _print_audit(audit, shows_all)
    failing = _SEVERITIES[: _SEVERITIES.index(fail_on) + 1] if fail_on else ()
    if any(finding.severity in failing for finding in audit.findings):
        raise SystemExit(FAILED)


def _print_audit(audit: Audit, shows_all: bool) -> None:
    totals = {"agent": audit.agents.total, "skill": audit.skills.total, "tool": audit.tools.total}
    say(f"{audit.path}: {', '.join(counted(number, noun) for noun, number in totals.items())}", bold=True)
    if files := audit.instructions.files:
        rules = audit.instructions.rules
        backed = sum(rule.backed_by is not None for rule in rules)
        names = some(list(dict.fromkeys(Path(file).name for file in files)))
        say(f"{counted(len(rules), 'rule')} in {one_line(names, 80)}, of which a hook backs {backed}.")
    if audit.sessions.total:
        _print_sessions(audit)
    elif not any(totals.values()) and not audit.findings and not files:
        say("Nothing to audit here. Name a project, your home (~), or a folder of definitions or transcripts.")
        return
    if audit.agents.total:
        _print_adoption(audit)
    if not audit.sessions.total:
        say("\nTool checklist", bold=True)
    for point in () if audit.sessions.total else audit.checklist:
        detail = point.reason
        if point.file:
            detail = f"{counted(point.findings, 'finding')}, first at {Path(point.file).name}:{point.line}"
        line = f"  {point.point} {point.title:<42} {point.status.replace('_', ' '):<12} "
        say(line + one_line(detail, 400 if shows_all else _WIDTH - len(line)), fg=_COLOURS.get(point.status))
    groups: dict[str, list[Finding]] = defaultdict(list)
    for finding in audit.findings:
        groups[finding.code].append(finding)
    say(f"\n{counted(len(audit.findings), 'finding')}", bold=True)
    (_print_every_finding if shows_all else _print_worst_findings)(list(groups.values()), audit.path)


def _print_sessions(audit: Audit) -> None:
    sessions = audit.sessions
    stopped = sum(effect.blocked + effect.held for effect in sessions.hooks.values())
    say(f"{counted(sessions.total, 'session')} in transcripts, with {counted(sessions.tool_calls, 'tool call')}.")
    say(f"The policy would have held or blocked {stopped}.")
    if sessions.files_left_out:
        say(f"{counted(sessions.files_left_out, 'older file')} left out.")
    for host in sessions.hosts:
        say(f"To keep them as runs for `goppi stats` and `goppi replay`: goppi import {host} {shlex.quote(audit.path)}")


def _print_adoption(audit: Audit) -> None:
    say("\nHook adoption", bold=True)
    for name, adoption in audit.adoption.items():
        say(f"  {name.replace('_', ' '):<17} {f'{adoption.covered} / {adoption.total}':<10} {adoption.meaning}")
    riskiest = [agent for agent in audit.agents.items if agent.risk and not agent.is_gated][:3]
    for number, agent in enumerate(riskiest):
        told = f"{agent.name} ({', '.join(agent.risk_reasons)})"
        say(f"  {'' if number else 'cover first':<17} {one_line(told, _WIDTH - 20)}")


def _print_worst_findings(groups: list[list[Finding]], root: str) -> None:
    for group in groups[:_GROUPS_SHOWN]:
        first = group[0]
        say(f"  {first.severity}: {first.title} ({len(group)})", fg=_COLOURS.get(first.severity))
        for finding in group[: 3 if first.code == "unreadable" else 1]:
            say(f"    {one_line(finding.message, _WIDTH - 4)}")
        say(f"    {_place(first, root)}", dim=True)
        say(f"    Fix: {one_line(first.fix, _WIDTH - 9)}", dim=True)
    if rest := ", ".join(f"{group[0].code.replace('_', ' ')} ({len(group)})" for group in groups[_GROUPS_SHOWN:]):
        say(textwrap.fill(f"Also: {rest}", _WIDTH, initial_indent="  ", subsequent_indent="  "))
    if groups:
        say("Use --all for every finding, or --json.", dim=True)


def _print_every_finding(groups: list[list[Finding]], root: str) -> None:
    for group in groups:
        say(f"  {group[0].severity}: {group[0].title} ({len(group)})", fg=_COLOURS.get(group[0].severity))
        for fix, findings in groupby(group, key=lambda finding: finding.fix):
            for finding in findings:
                say(f"    {_place(finding, root)}: {one_line(finding.message, 400)}")
            say(f"    Fix: {one_line(fix, 400)}", dim=True)


def _place(finding: Finding, root: str) -> str:
    shown = Path(root).name if finding.file == root else finding.file.removeprefix(f"{root}/")
    return f"{one_line(shown, 200)}:{finding.line}"
