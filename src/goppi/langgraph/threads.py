"""A graph's thread: its id, where its steps end the run, and how it waits for a person."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.types import interrupt

from goppi.calls.joining import ending_on_failure
from goppi.calls.run import Run
from goppi.core.errors import GoppiError, UsageError
from goppi.engine.approvals import Approvals


@contextlib.contextmanager
def graph_step(run: Run, is_last: bool = False) -> Iterator[None]:
    """Ends the run after an exception, and after the last step that the graph may take."""
    with ending_on_failure(run, pause=GraphBubbleUp):
        yield
    if is_last and not run.joined:
        run.end("failed", "The graph reached its recursion limit.")


def thread_id() -> str | None:
    thread = get_config().get("configurable", {}).get("thread_id")
    return None if thread is None else str(thread)


def has_checkpointer() -> bool:
    return bool(get_config().get("configurable", {}).get("__pregel_checkpointer"))


def wait_for_person(run: Run, ticket_id: str, call_id: str | None = None) -> bool:
    """Interrupts the graph until the ticket is answered or has expired. False if the graph could never resume."""
    if not has_checkpointer():
        warnings.warn("The graph has no checkpointer, so it cannot wait for a person. Give it one.", stacklevel=2)
        return False
    approvals, problem = Approvals(run.engine), dict[str, str]()
    while (ticket := approvals.get(ticket_id)).status == "pending":
        answer = interrupt({"ticket": ticket_id, "call_id": call_id, **msgspec.to_builtins(ticket), **problem})
        try:
            _pass_on(answer, ticket_id, approvals)
        except GoppiError as error:  # LangGraph replays each resume value, so raising would fail every later one.
            problem = {"error": str(error)}
    return True


def _pass_on(resume: Any, ticket_id: str, approvals: Approvals) -> None:
    """A resume value can reach another call than the one meant, so only one that names the ticket answers it."""
    if not isinstance(resume, Mapping) or resume.get("ticket") != ticket_id:
        raise UsageError(
            f"Ticket {ticket_id} still waits. Run `goppi approvals approve {ticket_id}` first, "
            f'or resume with {{"ticket": "{ticket_id}", "answer": "approve"}}.'
        )
    signed = {key: str(resume[key]) for key in ("by", "reason") if resume.get(key)}
    answer, edit = resume.get("answer"), resume.get("arguments")
    if answer == "reject":
        approvals.reject(ticket_id, **signed)
    elif answer in ("approve", "edit") and isinstance(edit, Mapping):
        approvals.edit(ticket_id, edit, **signed)
    elif answer == "approve" and edit is None:
        approvals.approve(ticket_id, by=signed.get("by"), reason=signed.get("reason"))
    else:
        raise UsageError("'answer' must be approve, reject, or edit with an object as 'arguments'.")
