"""A failure of goppi itself during a run. The agent is not to blame for what follows, and nothing vouches for it."""

import contextlib
from typing import TYPE_CHECKING

from goppi.core.callers import Caller
from goppi.core.events import Event
from goppi.core.records import TrialTerms

if TYPE_CHECKING:
    from goppi.engine.engine import Engine

_FILE = "fault.txt"
_KEPT_FIELDS = ("skill_id", "agent_type", "agent_id", "step_id", "tool_name", "call_id", "model", "usage", "cost")


def record_fault(engine: "Engine", event: Event, reason: str, caller: Caller, trial: TrialTerms | None = None) -> None:
    """In the trace, else in a file beside it, and for this process in memory. The store may be what has failed."""
    with contextlib.suppress(Exception):
        engine.log(event.run_id).fault = reason
    bare = Event(event=event.event, run_id=event.run_id, **{name: getattr(event, name) for name in _KEPT_FIELDS})
    bare.status = "error" if event.event == "on_run_end" else None
    try:
        engine.note(bare, caller, decision="block", reason=reason, code="internal_error", trial=trial)
    except Exception:
        with contextlib.suppress(Exception):
            engine.store.write_file(event.run_id, _FILE, reason.encode())


def fault_of(engine: "Engine", run_id: str) -> str | None:
    """The reason of a failure that any process has met in this run."""
    log = engine.log(run_id)
    if recorded := log.current().fault:
        return recorded.reason
    return log.fault or (engine.store.read_file(run_id, _FILE) or b"").decode() or None
