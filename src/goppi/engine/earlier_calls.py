"""An agent that keeps no session starts its turn again after a wait. What it did before is not done twice."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from goppi.core.callers import Caller
from goppi.core.decisions import Decision
from goppi.core.events import Event
from goppi.core.matching import as_text
from goppi.core.records import Facts, Record
from goppi.core.state import RunState

if TYPE_CHECKING:
    from goppi.engine.engine import Engine

_KIND = "restarts"
"""A journal for each run that is starting over: how many records it had, then each event answered."""


@contextlib.contextmanager
def starting_over(engine: "Engine", run_id: str) -> Iterator[None]:
    """Meanwhile, in every process, a call that this turn has made gets its earlier result, once for each time."""
    engine.store.remove_journal(_KIND, run_id)
    journal = engine.store.journal(_KIND, run_id)
    with journal.locked():
        journal.append(b"%d" % len(engine.records(run_id)))
    try:
        yield
    finally:
        engine.store.remove_journal(_KIND, run_id)


def earlier_answer(engine: "Engine", event: Event, facts: Facts, state: RunState, caller: Caller) -> Decision | None:
    """The trace has the call already, so this adds no record."""
    if not state.tickets or state.stop or facts.tier == "read" or (facts.commands and facts.tier != "irreversible"):
        return None
    journal, key = engine.store.journal(_KIND, event.run_id), facts.call_key or ""
    if not (start := next(iter(journal.lines()), None)):
        return None
    if event.event == "post_tool_use" and (event.call_id or key) in state.open_calls:
        return None
    records = engine.originals.restore(event.run_id, engine.records(event.run_id)[: int(start)])
    stubs, line = _results_of(key, records, state), f"{event.event} {key}".encode()
    with journal.locked():
        answered = list(journal.lines()).count(line)
        if answered >= len(stubs):
            return None
        journal.append(line)
    if event.event == "post_tool_use":
        return Decision(decision="allow", reason="The trace has this result already.", code="already_ran")
    return Decision(
        decision="allow" if caller.applies_stubs else "block",
        reason=f"{event.tool_name} ran before the wait, and must not run again. The decision's 'stub' is its result.",
        code="already_ran",
        tier=facts.tier,
        stub=stubs[answered],
    )


def _results_of(key: str, records: Sequence[Record], state: RunState) -> list[dict[str, Any]]:
    """As stubs, one for each time that the last turn made this call."""
    stubs: list[dict[str, Any]] = []
    unanswered: dict[str | None, dict[str, Any]] = {}
    for record in records:
        call = record.call_id or record.facts.call_key
        if record.event == "on_user_prompt":
            stubs = []
        elif record.is_new_call:
            ticket = state.tickets.get(record.ticket or "")
            asked = ticket.asked if ticket and ticket.asked else record  # An approver may have edited it.
            if key in (asked.facts.call_key, record.facts.call_key):
                stubs.append({"returns": None})
                unanswered[call] = stubs[-1]
        elif record.event == "post_tool_use" and (stub := unanswered.pop(call, None)):
            stub.clear()
            if record.decision == "block" and record.hook_id:
                stub["raises"] = "The call ran, and its result is withheld."
            elif record.status == "error":
                stub["raises"] = as_text(record.result)
            else:
                stub["returns"] = record.result
    return stubs
