"""What waits for a person, and their answer."""

from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Response

from goppi.core.errors import Refused, UsageError
from goppi.core.tickets import Ticket
from goppi.engine.hindsight import with_hindsight
from goppi.reports.audit_entries import audit_entries
from goppi.web.rendering import Paged, address, as_json, visible
from goppi.web.resuming import resume_target
from goppi.web.views import moments_of
from goppi.web.visits import Approver, Visit, decode_json, json_response, see, status_of

router = APIRouter()

_TICKETS_ON_A_PAGE = 50
_RECENT = 10
_STEPS_SHOWN = 8


@router.get("/")
def inbox(visit: Approver, page: int = 1) -> Response:
    tickets = visit.harness.approvals.list(pending_only=False)
    waiting = Paged.of([each for each in tickets if each.status == "pending"], page, _TICKETS_ON_A_PAGE)
    settled = [each for each in tickets if each.status != "pending"]
    settled.sort(key=lambda ticket: ticket.answered_at or ticket.created_at, reverse=True)
    return visit.page("inbox.html", waiting=waiting, settled=settled[:_RECENT])


@router.get("/waiting")
def count_waiting(visit: Approver) -> Response:
    return json_response(len(visit.harness.approvals.list()))


@router.get("/audit")
def audit_log(visit: Approver, page: int = 1) -> Response:
    entries = audit_entries(visit.harness.approvals.audit_log())[::-1]
    return visit.page("audit.html", entries=Paged.of(entries, page, 100))


@router.get("/tickets/{ticket_id}")
def show_ticket(visit: Approver, ticket_id: str) -> Response:
    return _ticket_page(visit, visit.find_ticket(ticket_id))


@router.post("/tickets/{ticket_id}")
def answer_ticket(visit: Approver, ticket_id: str) -> Response:
    ticket = visit.find_ticket(ticket_id)
    try:
        if visit.form.get("view") == "json":
            edited = _edited(ticket.arguments or {}, visit.form)
            visit.form["arguments"] = as_json(ticket.arguments if edited is None else edited)
            return _ticket_page(visit, ticket)
        _answer(visit, ticket)
    except (Refused, UsageError) as error:
        return _ticket_page(visit, visit.find_ticket(ticket_id), status_of(error), str(error))
    if visit.form.get("resume"):
        visit.resume_if_suspended(ticket.run_id)
    return see(address("tickets", ticket_id))


def _answer(visit: Visit, ticket: Ticket) -> None:
    approvals, form = visit.harness.approvals, visit.form
    answer, reason = form.get("answer"), form.get("reason", "").strip() or None
    if answer == "reject":
        if reason is None and ticket.status == "pending":
            raise UsageError("Say why you reject it, so that the agent can do better.")
        approvals.reject(ticket.id, by=visit.name, reason=reason)
    elif answer != "approve":
        raise UsageError("Choose to approve or to reject.")
    elif (edited := _edited(ticket.arguments or {}, form)) is not None:
        if form.get("for_session"):
            raise UsageError("An edited call is approved once. Untick the box for the session, or take the edit back.")
        approvals.edit(ticket.id, edited, by=visit.name, reason=reason)
    elif ticket.kind == "question" and reason is None and ticket.status == "pending":
        raise UsageError("Write your answer first.")
    else:
        approvals.approve(ticket.id, by=visit.name, reason=reason, for_session=bool(form.get("for_session")))


def _fields(arguments: Mapping[str, Any]) -> list[tuple[str, str, bool]]:
    """Each argument's name, its text in the form, and whether that text is JSON.

    A string is edited as it is, unless it holds something that a text field would lose or hide.
    """
    return [
        (name, value, False) if isinstance(value, str) and visible(value) == value else (name, as_json(value), True)
        for name, value in arguments.items()
    ]


def _edited(arguments: Mapping[str, Any], form: Mapping[str, str]) -> dict[str, Any] | None:
    """None if the person changed nothing."""
    edited = dict(arguments)
    if "arguments" in form:
        edited = decode_json(form["arguments"], dict[str, Any], "The arguments")
    for number, (name, _, is_json) in enumerate(_fields(arguments)):
        if (text := form.get(f"argument-{number}")) is not None:
            edited[name] = decode_json(text, object, f"'{name}'") if is_json else text
    return None if as_json(edited) == as_json(arguments) else edited  # As text, because Python takes 1 for true.


def _ticket_page(visit: Visit, ticket: Ticket, status: int = 200, problem: str | None = None) -> Response:
    records = with_hindsight(visit.engine.store, visit.engine.records(ticket.run_id))
    asked = next((number for number, record in enumerate(records) if record.ticket == ticket.id), -1)
    steps = moments_of(records[: asked + 1])[-_STEPS_SHOWN:] if asked >= 0 else []  # The run may have been pruned.
    others = [] if ticket.status == "pending" else visit.harness.approvals.list()
    return visit.page(
        "ticket.html",
        status,
        ticket=ticket,
        fields=_fields(ticket.arguments or {}),
        steps=steps,
        target=resume_target(visit.engine, ticket.run_id),
        resumer=visit.site.resumer,
        is_stopped=visit.engine.state(ticket.run_id).stop is not None,
        others=others,
        problem=problem,
        form=visit.form,
    )
