"""Holds what cannot be undone, and refuses what is forbidden."""

from datetime import datetime

from goppi.controls.control import Control
from goppi.core.decisions import Vote
from goppi.core.events import Event
from goppi.core.records import Facts
from goppi.core.state import RunState


class TiersControl(Control):
    def vote(self, event: Event, facts: Facts, state: RunState, now: datetime) -> Vote | None:
        if facts.tier == "forbidden":
            return Vote("block", f"{facts.risk_reason} Do the task without it, or say that you cannot.", "forbidden")
        if facts.tier == "irreversible" and not facts.preapproved:
            return Vote("require_approval", facts.risk_reason or "", "irreversible")
        return None
