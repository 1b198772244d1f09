"""An agent that keeps no session starts its turn again after a wait. What it did before is not done twice."""

import contextlib
from collections import Counter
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
"""A journal for each run that is starting over: how many records it had, then the key of each call answered."""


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
    records = engine.originals.restore(event.run_id, engine.records(event.run_id)[: int(start)])
    stubs = _results_of(key, records, state)
    with journal.locked():
        answered = Counter(journal.lines())[key.encode()]
        if answered >= len(stubs):
            return None
        journal.append(key.encode())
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
            stub |= {"raises": as_text(record.result)} if record.status == "error" else {"returns": record.result}
    return stubs
