"""What a run, or a part of one, has used."""

from datetime import datetime

from msgspec import Struct

from goppi.core.decisions import HOLDING
from goppi.core.events import ACTIONS, Event, Usage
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
    reported_model_seconds: float = 0.0
    observed_model_seconds: float = 0.0
    counters: dict[str, float] = {}
    seconds: float = 0.0
    """Wall time, less the time spent waiting for a person."""
    working_since: datetime | None = None
    has_started_call: bool = False
    """The last record was the start of a tool call."""
    asking_since: dict[str | None, datetime] = {}
    """By agent: when the model call that it waits for began."""

    @property
    def cost(self) -> float | None:
        """USD. None unless something was priced and nothing was left unpriced."""
        return round(self.known_cost, 10) if self.has_cost and self.unpriced is None else None

    @property
    def model_calls(self) -> int:
        """Some runtimes announce a call, some report it afterwards, and some do both."""
        return max(self.announced_model_calls, self.reported_model_calls)

    def seconds_at(self, event: Event, now: datetime) -> float:
        if self.working_since is None or _follows_a_person(event):
            return self.seconds
        passed = max(_between(self.working_since, now) - (event.waited or 0), 0)
        if self.has_started_call and event.event == "post_tool_use" and event.seconds is not None:
            passed = min(passed, event.seconds)  # For the rest, the host's own permission prompt waited for a person.
        return self.seconds + passed

    def model_seconds_at(self, event: Event, now: datetime) -> float:
        """Where the runtime times no model call, one lasts until the agent's next event."""
        reported = self.reported_model_seconds + ((event.seconds or 0) if event.event == "on_cost_update" else 0)
        return reported or self.observed_model_seconds + self._asked_for(event, now)

    def _asked_for(self, event: Event, now: datetime) -> float:
        since = None if _follows_a_person(event) else self.asking_since.get(event.agent_id)
        return _between(since, now) if since else 0

    def mind_the_clock(self, record: Record) -> None:
        """For a record that belongs to others: it starts no clock here, but a wait for a person still stops it."""
        if _follows_a_person(record) or _waits_for_a_person(record):
            self.working_since = None

    def add(self, record: Record) -> None:
        self.seconds = self.seconds_at(record, record.timestamp)
        self.working_since = None if _waits_for_a_person(record) else record.timestamp
        self.has_started_call = record.event == "pre_tool_use"
        self.observed_model_seconds += self._asked_for(record, record.timestamp)
        self.asking_since.pop(record.agent_id, None)
        for verdicts in record.facts.verdicts.values():
            for verdict in verdicts:
                self._pay(verdict.cost, verdict.usage, "the judge" if verdict.usage else None)
        if record.facts.repeat:
            return
        if record.counters and (record.went_ahead or record.event not in ACTIONS):
            self.counters |= {name: self.counters.get(name, 0) + amount for name, amount in record.counters.items()}
        if record.event == "on_cost_update":
            unnamed = None if record.counters and not record.usage else "an unnamed model"
            self._pay(record.cost, record.usage, record.model or unnamed)
            if record.status == "partial":  # Its reporter does not see every call, so the sum would be too low.
                self.unpriced = self.unpriced or "the model calls that goppi does not see"
            self.reported_model_calls += record.reports_model_call
            self.reported_model_seconds += record.seconds or 0
        elif record.event == "post_tool_use":
            self._pay(record.cost, None, None)
        elif record.is_new_call:
            self.tool_calls += 1
            self._pay(record.cost, None, None)
        elif record.event == "pre_model_call" and record.went_ahead:
            self.announced_model_calls += 1
            self.asking_since[record.agent_id] = record.timestamp

    def _pay(self, cost: float | None, usage: Usage | None, model: str | None) -> None:
        if usage:
            self.usage += usage
        if cost is not None:
            self.known_cost += cost
            self.has_cost = True
        else:
            self.unpriced = self.unpriced or model


def _between(start: datetime, end: datetime) -> float:
    return max((end - start).total_seconds(), 0)


def _follows_a_person(event: Event) -> bool:
    return event.event in _AFTER_A_PERSON and not event.only_names_tools


def _waits_for_a_person(record: Record) -> bool:
    if record.decision in HOLDING or record.decision == "stop_and_report":
        return True
    if record.event in ("pre_response", "on_interrupt"):
        return record.agent_id is None and record.decision != "rewrite"
    return record.event in ("on_approval", "on_stop_lifted", "on_run_end")
