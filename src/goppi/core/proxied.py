"""The calls that the proxy has reported, so that one which the agent reports too is counted once."""

from msgspec import Struct

from goppi.core.events import Event
from goppi.core.records import Facts, Record


class ProxiedReports(Struct):
    model_calls: int = 0
    replies: list[int] = []
    """The output tokens of each model call that only the proxy has reported."""
    calls: dict[str, str | None] = {}
    """The `call_key` of each tool call that only the proxy has reported, and that has no result yet, by its id."""

    def has(self, event: Event, facts: Facts) -> bool:
        """Whether the event is the agent's own report of one of these."""
        if event.by_proxy or not self.model_calls:
            return False
        if event.event == "pre_tool_use":
            return facts.call_key in self.calls.values()
        return event.event == "on_cost_update" and event.reports_model_call and self._reply_of(event) is not None

    def add(self, record: Record) -> None:
        if not record.by_proxy:
            if record.facts.repeat and self.has(record, record.facts):
                self._take(record)
        elif record.event == "on_cost_update" and record.reports_model_call:
            self.model_calls += 1
            self.replies.append(record.usage.output_tokens if record.usage else 0)
        elif record.is_new_call:
            self.calls[record.call_id or ""] = record.facts.call_key
        elif record.event == "post_tool_use":
            self.calls.pop(record.call_id or "", None)

    def _take(self, record: Record) -> None:
        if record.event == "on_cost_update":
            del self.replies[self._reply_of(record) or 0]
        elif record.went_ahead:
            del self.calls[next(name for name, key in self.calls.items() if key == record.facts.call_key)]

    def _reply_of(self, report: Event) -> int | None:
        """An agent that did not ask for a stream's usage has none to report."""
        written = report.usage.output_tokens if report.usage else 0
        return next((place for place, tokens in enumerate(self.replies) if written in (0, tokens)), None)
