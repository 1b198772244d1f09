"""The HTTP API. Its JSON is that of the commands."""

from typing import Annotated, Any

import anyio
from fastapi import APIRouter, Query, Response
from msgspec import Struct, structs

from goppi.core.decisions import Decision
from goppi.core.errors import UsageError
from goppi.core.events import Event, decode_event
from goppi.core.masking import Masker
from goppi.core.records import Record, SessionWaiver
from goppi.core.tickets import Ticket, TicketStatus
from goppi.runs.index import RunFilter, RunPage, list_runs
from goppi.runs.periods import Period
from goppi.runs.report import RunReport, find_records, run_report
from goppi.runs.stats import Stats, collect_stats
from goppi.suites.results import SuiteReport
from goppi.web.openapi import operation
from goppi.web.visits import Anyone, Approver, Body, Submitter, Visit, decode_json, json_response, or_not_found

router = APIRouter(prefix="/api")

Limit = Annotated[int, Query(ge=1, le=100_000)]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Moment = Annotated[str | None, Query(description="An age (12h, 30d) or a date (2026-05-01).")]


class TicketReply(Struct, kw_only=True, forbid_unknown_fields=True):
    """With `resume`, the server also continues a run that goppi had suspended."""

    reason: str | None = None
    resume: bool = False


class ApprovalReply(TicketReply, kw_only=True):
    """`for_session` also adds the ticket's `preapprove` entry to its run."""

    for_session: bool = False


class Preapproval(Struct, kw_only=True, forbid_unknown_fields=True):
    """`when` is a condition, as under `preapproved` in tools.yaml."""

    tool_name: str
    when: dict[str, Any]
    reason: str | None = None


class EditReply(TicketReply, kw_only=True):
    """`arguments` are all the arguments that the call runs with."""

    arguments: dict[str, Any]


class TextReply(Struct, kw_only=True, forbid_unknown_fields=True):
    """The answer to an agent's question."""

    text: str
    resume: bool = False


class TicketList(Struct):
    tickets: list[Ticket]


class TicketStanding(Struct):
    id: str
    status: TicketStatus


class RunDetail(RunReport, kw_only=True):
    """A run's report, with a part of its trace."""

    record_count: int
    records: list[Record]


class SuiteList(Struct):
    suites: list[SuiteReport]


@router.post("/decide", **operation(Decision, takes=Event, token="submit"))
async def decide(visit: Submitter) -> Response:
    """Decide on an event.

    Act only on `allow`, `warn` or `summarize_remaining_plan`, and then with the decision's `arguments` if it has any.
    A held action has a `ticket`: send the same event again once that is answered. Every error here is also a `block`.
    """
    # Decisions have threads of their own: one may wait minutes for a check, and nothing else should wait with it.
    return await anyio.to_thread.run_sync(_decide, visit, limiter=anyio.CapacityLimiter(1))


def _decide(visit: Visit) -> Response:
    try:
        event = decode_event(visit.body)
    except UsageError as error:
        raise UsageError(Masker(found=set(visit.site.keys.maskable)).text(str(error))) from None
    visit.site.trust()
    visit.engine.log(event.run_id).secrets.update(visit.site.keys.maskable)
    return json_response(visit.engine.decide(event))


@router.get("/tickets", **operation(TicketList))
def list_tickets(
    visit: Approver,
    everything: Annotated[bool, Query(alias="all", description="Also those that are answered or expired.")] = False,
    status: TicketStatus | None = None,
    run_id: str | None = None,
) -> Response:
    """List the tickets that wait, oldest first."""
    tickets = visit.harness.approvals.list(pending_only=not (everything or status), run_id=run_id)
    return json_response(TicketList([ticket for ticket in tickets if status in (None, ticket.status)]))


@router.get("/tickets/{ticket_id}", **operation(Ticket))
def get_ticket(visit: Approver, ticket_id: str) -> Response:
    """Read a ticket's packet."""
    return json_response(visit.find_ticket(ticket_id))


@router.get("/tickets/{ticket_id}/status", **operation(TicketStanding, token="either"))
def get_ticket_status(visit: Anyone, ticket_id: str) -> Response:
    """See whether a ticket has been answered.

    An agent can poll this without adding to its trace. It shows nothing of the packet.
    """
    return json_response(TicketStanding(ticket_id, visit.find_ticket(ticket_id).status))


@router.post("/tickets/{ticket_id}/approve", **operation(Ticket, takes=ApprovalReply))
def approve_ticket(visit: Approver, ticket_id: str) -> Response:
    """Let exactly this call run, once."""
    reply, approvals = _reply(visit, ticket_id, ApprovalReply), visit.harness.approvals
    ticket = approvals.approve(ticket_id, by=visit.name, reason=reply.reason, for_session=reply.for_session)
    return _answered(visit, ticket, reply)


@router.post("/tickets/{ticket_id}/reject", **operation(Ticket, takes=TicketReply))
def reject_ticket(visit: Approver, ticket_id: str) -> Response:
    """Refuse the call. The agent is told the reason."""
    reply = _reply(visit, ticket_id, TicketReply)
    return _answered(visit, visit.harness.approvals.reject(ticket_id, by=visit.name, reason=reply.reason), reply)


@router.post("/tickets/{ticket_id}/edit", **operation(Ticket, takes=EditReply))
def edit_ticket(visit: Approver, ticket_id: str) -> Response:
    """Approve the call with other arguments.

    They pass through the policy again. If it refuses them, the answer is 409 and the ticket still waits.
    """
    reply = _reply(visit, ticket_id, EditReply)
    ticket = visit.harness.approvals.edit(ticket_id, reply.arguments, by=visit.name, reason=reply.reason)
    return _answered(visit, ticket, reply)


@router.post("/tickets/{ticket_id}/answer", **operation(Ticket, takes=TextReply))
def answer_ticket(visit: Approver, ticket_id: str) -> Response:
    """Answer the agent's question."""
    reply = _reply(visit, ticket_id, TextReply)
    return _answered(visit, visit.harness.approvals.answer(ticket_id, reply.text, by=visit.name), reply)


@router.post("/runs/{run_id:path}/preapprove", **operation(SessionWaiver, takes=Preapproval))
def preapprove(visit: Approver, run_id: str) -> Response:
    """Stop asking about some calls for the rest of one run. What a hook blocks or holds stays so."""
    with or_not_found():
        find_records(visit.engine, run_id)
    given, approvals = _body(visit, Preapproval), visit.harness.approvals
    return json_response(approvals.preapprove(run_id, given.tool_name, given.when, by=visit.name, reason=given.reason))


@router.get("/runs", **operation(RunPage))
def get_runs(
    visit: Approver,
    status: str | None = None,
    skill_id: str | None = None,
    suite_id: str | None = None,
    since: Moment = None,
    until: Moment = None,
    search: str = "",
    limit: Limit = 50,
    offset: Offset = 0,
) -> Response:
    """List runs, the most recently active first."""
    chosen = RunFilter(
        period=Period.between(since, until), status=status, skill_id=skill_id, suite_id=suite_id, search=search
    )
    return json_response(list_runs(visit.harness.store, visit.harness.policy.folder, chosen, limit, offset))


@router.get("/runs/{run_id:path}", **operation(RunDetail))
def get_run(visit: Approver, run_id: str, limit: Limit = 10_000, offset: Offset = 0) -> Response:
    """Read a run's report and its trace."""
    with or_not_found():
        records = find_records(visit.engine, run_id)
    report = structs.asdict(run_report(visit.engine, run_id, records))
    return json_response(RunDetail(**report, record_count=len(records), records=records[offset : offset + limit]))


@router.get("/suites", **operation(SuiteList))
def get_suites(visit: Approver, limit: Limit = 50) -> Response:
    """List suites without their cases, newest first."""
    return json_response(SuiteList(visit.latest_suites(limit)))


@router.get("/suites/{suite_id}", **operation(SuiteReport))
def get_suite(visit: Approver, suite_id: str) -> Response:
    """Read a suite's report. The id may be `latest`."""
    return json_response(visit.find_suite(suite_id))


@router.get("/stats", **operation(Stats))
def get_stats(visit: Approver, skill_id: str | None = None, since: Moment = None, until: Moment = None) -> Response:
    """Read calls, failures and cost by tool, agent type, skill and hook."""
    chosen = RunFilter(period=Period.between(since, until), skill_id=skill_id)
    return json_response(collect_stats(visit.harness.store, visit.harness.policy.folder, chosen))


def _reply(visit: Visit, ticket_id: str, kind: type[Body]) -> Body:
    visit.find_ticket(ticket_id)
    return _body(visit, kind)


def _body(visit: Visit, kind: type[Body]) -> Body:
    return decode_json(visit.body.removeprefix(b"\xef\xbb\xbf") or b"{}", kind, "The body")


def _answered(visit: Visit, ticket: Ticket, reply: TicketReply | TextReply) -> Response:
    if reply.resume:
        visit.resume_if_suspended(ticket.run_id)
    return json_response(ticket)
