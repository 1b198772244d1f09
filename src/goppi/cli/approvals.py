import textwrap
from datetime import UTC, datetime, timedelta

import click

from goppi.cli.common import json_object, json_option, open_for_answering, open_harness, print_json, print_table, say
from goppi.core.masking import shorten
from goppi.core.matching import as_text
from goppi.core.text import differing_lines, one_line, printable
from goppi.core.tickets import Ticket
from goppi.engine.approvals import Approvals
from goppi.reports.audit_entries import AuditEntry, audit_entries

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
    approvals = _approvals()
    tickets = approvals.list(pending_only=not everything, run_id=run_id)
    listed, recently = {ticket.id for ticket in tickets}, datetime.now(UTC) - timedelta(days=1)
    failures = [
        each for each in approvals.failed_notices(run_id) if everything or each.ticket in listed or each.at > recently
    ]
    if as_json:
        print_json({"tickets": tickets} | ({"failed_notices": failures} if failures else {}))
        return
    if not tickets:
        say("Nothing waits for a person.")
    else:
        rows = [[each.id, each.kind, _standing(each), each.run_id, one_line(each.summary, 70)] for each in tickets]
        print_table(["ticket", "kind", "status", "run", "action"], rows)
    _section("Failed notices", "\n".join(map(str, failures)))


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
    _section("Failed notices", "\n".join(map(str, ticket.failed_notices)))
    _section("Answer", ticket.response)
    _section("Change", "\n".join(filter(None, (ticket.diff, *ticket.no_diff))))
    _section("The agent had asked for this change", ticket.diff_before_edit)
    _section("The call ran and failed", ticket.failure)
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
        options = [verbs[option] for option in ticket.options]
        if ticket.preapprove and "approve" in ticket.options:
            options.append(f"approve {ticket.id} --for-session")
        _section("Options", "\n".join(f"goppi approvals {option}" for option in options))


@command.command()
@ticket_argument
@click.option("--for-session", is_flag=True, help="Also stop asking about such calls in this run.")
@by_option
@reason_option
@json_option
def approve(ticket_id: str, for_session: bool, by: str | None, reason: str | None, as_json: bool) -> None:
    """Let exactly this call run, once."""
    ticket = open_for_answering().approvals.approve(ticket_id, by=by, reason=reason, for_session=for_session)
    _report(ticket, as_json)
    if for_session and not as_json:
        _section(f"Preapproved for the rest of run {one_line(ticket.run_id)}", ticket.preapprove)


@command.command()
@click.argument("run_id", metavar="RUN")
@click.option("--command", "commands", multiple=True, metavar="WORDS", help="Shell commands that start like this.")
@click.option("--tool", metavar="NAME", help="The tool. With --command, the shell.")
@click.option("--when", metavar="JSON", help="A condition, as under `preapproved` in tools.yaml.")
@by_option
@reason_option
@json_option
def preapprove(
    run_id: str,
    commands: tuple[str, ...],
    tool: str | None,
    when: str | None,
    by: str | None,
    reason: str | None,
    as_json: bool,
) -> None:
    """Stop asking about some calls for the rest of one session. What a hook blocks or holds stays so."""
    if (commands and when) or not (commands or tool):
        raise click.UsageError("Give --command WORDS, or --tool NAME with an optional --when JSON.")
    condition = json_object(when) if when else {"command": list(commands)} if commands else {"tool_name": tool}
    waiver = open_for_answering().approvals.preapprove(run_id, tool or "shell", condition, by=by, reason=reason)
    if as_json:
        print_json({"run_id": run_id, "preapproved": waiver})
    else:
        say(one_line(f"Preapproved for the rest of run {run_id}: {waiver}", 1000))


@command.command("test-notify")
def send_test_notice() -> None:
    """Send a test notice to every address of `notify`, and say which fail."""
    from goppi.engine.notice_sending import send_test

    engine = open_harness().engine
    if not engine.notifications:
        raise click.UsageError("No `notify` is in force. Add one to harness.yaml; `goppi check` says if it is ignored.")
    failures = send_test(engine.notifications, engine.policy)
    for failure in failures:
        say(one_line(f"{failure.written_at}: {failure.error}", 400))
    if failures:
        raise SystemExit(1)
    say("Every notice was delivered.")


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
            f"{record.timestamp:%Y-%m-%d %H:%M:%S}",
            record.by,
            entry.verb,
            record.ticket,
            entry.subject,
            _details(entry),
            record.reason,
        ]
        for entry in audit_entries(records)
        for record in [entry.record]
    ]
    print_table(["time (UTC)", "by", "answer", "ticket", "what", "arguments", "reason"], rows)


def _details(entry: AuditEntry) -> str:
    """For an edit, only what it changed."""
    record = entry.record
    if record.preapproved:
        return f"for run {record.run_id}: {record.preapproved}"
    changed = ("{}: {} -> {}".format(name, *differing_lines(*pair)) for name, pair in entry.changes.items())
    return ", ".join(changed) or one_line(
        ", ".join(f"{name}={as_text(value)}" for name, value in entry.values.items()), 70
    )


def _standing(ticket: Ticket) -> str:
    if ticket.status != "pending":
        return "failed" if ticket.failure else ticket.status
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
