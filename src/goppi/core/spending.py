"""What a run, or a part of one, has used."""

from datetime import datetime

from msgspec import Struct

from goppi.core.decisions import HOLDING
from goppi.core.events import Event, Usage
from goppi.core.records import Record

_AFTER_A_PERSON = frozenset({"on_user_prompt", "on_run_start", "on_approval", "on_stop_lifted"})


class Spending(Struct):
    known_cost: float = 0.0
    has_cost: bool = False
    unpriced: str | None = None
    """The first model whose cost could not be worked out."""
    usage: Usage = Usage()
    tool_calls: int = 0
    announced_model_calls: int = 0
    reported_model_calls: int = 0
    model_seconds: float = 0.0
    seconds: float = 0.0
    """Wall time, less the time spent waiting for a person."""
    working_since: datetime | None = None

    @property
    def cost(self) -> float | None:
        """USD. None unless something was priced and nothing was left unpriced."""
        return round(self.known_cost, 10) if self.has_cost and self.unpriced is None else None

    @property
    def model_calls(self) -> int:
        """Some runtimes announce a call, some report it afterwards, and some do both."""
        return max(self.announced_model_calls, self.reported_model_calls)

    def seconds_at(self, event: Event, now: datetime) -> float:
        if self.working_since is None or event.event in _AFTER_A_PERSON:
            return self.seconds
        return self.seconds + max((now - self.working_since).total_seconds(), 0)

    def mind_the_clock(self, record: Record) -> None:
        """For a record that belongs to others: it starts no clock here, but a wait for a person still stops it."""
        if record.event in _AFTER_A_PERSON or _waits_for_a_person(record):
            self.working_since = None

    def add(self, record: Record) -> None:
        self.seconds = self.seconds_at(record, record.timestamp)
        self.working_since = None if _waits_for_a_person(record) else record.timestamp
        for verdicts in record.facts.verdicts.values():
            for verdict in verdicts:
                self._pay(verdict.cost, verdict.usage, "the judge" if verdict.usage else None)
        if record.facts.repeat:
            return
        if record.event == "on_cost_update":
            self._pay(record.cost, record.usage, record.model or "an unnamed model")
            self.reported_model_calls += record.reports_model_call
            self.model_seconds += record.seconds or 0
        elif record.event == "post_tool_use":
            self._pay(record.cost, None, None)
        elif record.is_new_call:
            self.tool_calls += 1
            self._pay(record.cost, None, None)
        elif record.event == "pre_model_call" and record.went_ahead:
            self.announced_model_calls += 1

    def _pay(self, cost: float | None, usage: Usage | None, model: str | None) -> None:
        if usage:
            self.usage += usage
        if cost is not None:
            self.known_cost += cost
            self.has_cost = True
        else:
            self.unpriced = self.unpriced or model


def _waits_for_a_person(record: Record) -> bool:
    if record.decision in HOLDING or record.decision == "stop_and_report":
        return True
    if record.event == "pre_response":
        return record.agent_id is None and record.decision != "rewrite"
    return record.event in ("on_approval", "on_stop_lifted", "on_run_end")
