"""Holds what cannot be undone, and refuses what is forbidden."""

from datetime import datetime

from goppi.controls.control import Control
from goppi.core.decisions import Vote
from goppi.core.events import Event
from goppi.core.hooks import Hook
from goppi.core.policy import Policy
from goppi.core.records import Facts, Record
from goppi.core.state import RunState
from goppi.core.tickets import MAY_HAVE_RUN


class TiersControl(Control):
    def __init__(self, hook: Hook, policy: Policy) -> None:
        super().__init__(hook, policy)
        self.trackers.append(self)

    def vote(self, event: Event, facts: Facts, state: RunState, now: datetime) -> Vote | None:
        if facts.tier == "forbidden":
            return Vote("block", f"{facts.risk_reason} Do the task without it, or say that you cannot.", "forbidden")
        if facts.tier == "irreversible" and facts.call_key in state.of(self):  # No waiver covers doing it twice.
            return Vote("require_approval", MAY_HAVE_RUN, "outcome_unknown")
        if facts.tier == "irreversible" and not facts.preapproved:
            return Vote("require_approval", facts.risk_reason or "", "irreversible")
        return None

    def start(self) -> set[str | None]:
        """The calls whose outcome is unknown, by `call_key`."""
        return set()

    def fold(self, memory: set[str | None], record: Record, state: RunState) -> set[str | None]:
        if record.code == "outcome_unknown" or record.outcome_unknown:
            memory.add(record.facts.call_key)
        elif memory and record.event == "pre_tool_use" and record.went_ahead:
            memory.discard(record.facts.call_key)
        return memory
