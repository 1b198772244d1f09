import textwrap
from datetime import UTC, datetime

import click

from goppi.cli.common import json_object, json_option, open_for_answering, open_harness, print_json, print_table, say
from goppi.core.masking import shorten
from goppi.core.matching import as_text
from goppi.core.records import Record
from goppi.core.text import one_line, printable
from goppi.core.tickets import Ticket
from goppi.engine.approvals import Approvals

ticket_argument = click.argument("ticket_id", metavar="TICKET")
by_option = click.option("--by", metavar="NAME", help="Who answers, for the audit log. By default, your login.")
reason_option = click.option("--reason", help="Why. The agent and the audit log get it.")


def _approvals() -> Approvals:
    return open_harness(strict=False).approvals


@click.group()
def command() -> None:
    """List and answer the actions, answers and questions that wait for a person."""


@command.command("list")
@click.option("--all", "everything", is_flag=True, help="Also those that are answered or expired.")
@click.option("--run", "run_id", help="Only this run's.")
@json_option
def list_(everything: bool, run_id: str | None, as_json: bool) -> None:
    """List the tickets that wait."""
    tickets = _approvals().list(pending_only=not everything, run_id=run_id)
    if as_json:
        print_json({"tickets": tickets})
    elif not tickets:
        say("Nothing waits for a person.")
    else:
        rows = [[each.id, each.kind, _standing(each), each.run_id, one_line(each.summary, 70)] for each in tickets]
        print_table(["ticket", "kind", "status", "run", "action"], rows)


@command.command()
@ticket_argument
@json_option
def show(ticket_id: str, as_json: bool) -> None:
    """Show a ticket's packet."""
    ticket = _approvals().get(ticket_id)
    if as_json:
        print_json(ticket)
        return
    say(f"{ticket.id}: {ticket.kind} of {ticket.action}, {_standing(ticket)}", bold=True)
    facts = {"run": ticket.run_id, "agent": ticket.agent_type, "directory": ticket.cwd, "risk": ticket.risk}
    facts |= {"hook": ticket.hook_id, "answered by": ticket.by, "note": ticket.note}
    for name, value in facts.items():
        if value:
            say(f"  {name:<12}{one_line(value, 400)}")
    _section("Reason", ticket.reason)
    for title, arguments in (("Arguments", ticket.arguments), ("Edited arguments", ticket.edited_arguments)):
        _section(title, "\n".join(f"{name}: {as_text(value)}" for name, value in (arguments or {}).items()))
    _section("Answer", ticket.response)
    _section("Change", ticket.diff)
    for evidence in ticket.evidence:
        _section(
            f"Evidence: {evidence.path}", "(missing)" if evidence.missing else shorten(evidence.content or " ", 4000)
        )
    if ticket.status == "pending":
        _section("To stop being asked about such calls, add to tools.yaml", ticket.preapprove)
        verbs = {"approve": f'answer {ticket.id} "TEXT"' if ticket.kind == "question" else f"approve {ticket.id}"}
        verbs |= {
            "reject": f'reject {ticket.id} --reason "WHY"',
            "edit_and_resume": f"edit {ticket.id} --arguments JSON",
        }
        _section("Options", "\n".join(f"goppi approvals {verbs[option]}" for option in ticket.options))


@command.command()
@ticket_argument
@by_option
@reason_option
@json_option
def approve(ticket_id: str, by: str | None, reason: str | None, as_json: bool) -> None:
    """Let exactly this call run, once."""
    _report(open_for_answering().approvals.approve(ticket_id, by=by, reason=reason), as_json)


@command.command()
@ticket_argument
@by_option
@reason_option
@json_option
def reject(ticket_id: str, by: str | None, reason: str | None, as_json: bool) -> None:
    """Refuse the call. The agent is told why."""
    _report(open_for_answering().approvals.reject(ticket_id, by=by, reason=reason), as_json)


@command.command()
@ticket_argument
@click.option("--arguments", required=True, metavar="JSON", help="All the arguments that the call runs with.")
@by_option
@reason_option
@json_option
def edit(ticket_id: str, arguments: str, by: str | None, reason: str | None, as_json: bool) -> None:
    """Approve the call with other arguments. They pass through the policy again."""
    _report(open_for_answering().approvals.edit(ticket_id, json_object(arguments), by=by, reason=reason), as_json)


@command.command()
@ticket_argument
@click.argument("text")
@by_option
@json_option
def answer(ticket_id: str, text: str, by: str | None, as_json: bool) -> None:
    """Answer the agent's question."""
    _report(open_for_answering().approvals.answer(ticket_id, text, by=by), as_json)


@command.command()
@json_option
def log(as_json: bool) -> None:
    """Show who answered what, when and why."""
    records = _approvals().audit_log()
    if as_json:
        print_json({"entries": records})
        return
    rows = [
        [
            f"{each.timestamp:%Y-%m-%d %H:%M:%S}",
            each.by,
            each.answer or "lift",
            each.ticket,
            each.tool_name,
            _arguments_answered(each),
            each.reason,
        ]
        for each in records
    ]
    print_table(["time (UTC)", "by", "answer", "ticket", "tool", "arguments", "reason"], rows)


def _arguments_answered(record: Record) -> str:
    """For an edit, only what it changed."""
    before, after = record.arguments or {}, record.edited_arguments
    if after is None:
        return one_line(", ".join(f"{name}={as_text(value)}" for name, value in before.items()), 70)
    changed = [name for name in before | after if name not in before.keys() & after or before[name] != after[name]]
    shown = [[one_line(side.get(name, "(none)"), 40) for side in (before, after)] for name in changed]
    return "edited " + ", ".join(f"{name}: {old} -> {new}" for name, (old, new) in zip(changed, shown, strict=True))


def _standing(ticket: Ticket) -> str:
    if ticket.status != "pending":
        return ticket.status
    minutes = int((ticket.expires_at - datetime.now(UTC)).total_seconds() // 60)
    return f"pending, {f'{minutes // 60} h' if minutes >= 120 else f'{minutes} min'} left"


def _section(title: str, text: str | None) -> None:
    if text:
        say(f"\n{title}", bold=True)
        say(textwrap.indent(printable(text), "  "))


def _report(ticket: Ticket, as_json: bool) -> None:
    if as_json:
        print_json(ticket)
        return
    what = (
        f"{ticket.action}, edited to {as_text(ticket.edited_arguments)}" if ticket.edited_arguments else ticket.summary
    )
    say(f"{ticket.id} is {'rejected' if ticket.status == 'rejected' else 'approved'}: {one_line(what)}")
    say(f"A live agent goes on when it asks again. A suspended run needs: goppi resume {ticket.checkpoint}")
