"""The stricter loop rules that a hook may set for single tools."""

from msgspec import Struct

from goppi.controls.outcomes import outcome_of, query_digest, result_text, says_nothing_found
from goppi.core.decisions import Vote
from goppi.core.events import Event
from goppi.core.matching import tool_names
from goppi.core.patterns import name_matcher
from goppi.core.records import Facts, Record
from goppi.core.reliability import ToolLoopSettings
from goppi.core.state import RunState


def stop_vote(finding: str, event: Event) -> Vote:
    advice = "Every further tool call is refused. Report what you tried, what blocks you and what you need."
    is_subagent = event.agent_id is not None
    return Vote("stop_and_report", f"{finding} {advice}", "stuck_loop", until_prompt=True, agent_only=is_subagent)


class _Use(Struct):
    in_a_row: dict[str | None, tuple[str | None, int]] = {}
    """By agent: the tool last called, and how many times."""
    fruitless: int = 0
    queries: set[str] = set()
    results: set[str] = set()


class ToolRules:
    """The rules for the tools that one name or glob matches, and the fold that they need."""

    def __init__(self, hook_id: str, tool: str, rules: ToolLoopSettings) -> None:
        self._key = f"{hook_id}/{tool}"
        self._is_tool = name_matcher([tool])
        self._rules = rules

    def note(self, event: Event, facts: Facts, state: RunState) -> None:
        if self._applies(event):
            facts.notes[self._key] = list(map(state.hashes.keyed, self._digests(event, facts)))

    def vote(self, event: Event, facts: Facts, state: RunState) -> Vote | None:
        if not self._applies(event):
            return None
        rules, use = self._rules, state.of(self)
        query, found = self._digests(event, facts)
        if event.event == "post_tool_use":
            if rules.fruitless and use.fruitless + 1 >= rules.fruitless and (not found or found in use.results):
                return stop_vote(f"{use.fruitless + 1} {event.tool_name} calls in a row have found nothing new.", event)
        elif rules.consecutive and (count := _count_with(event, use)) >= rules.consecutive:
            return stop_vote(f"This would be call {count} in a row to {event.tool_name}.", event)
        elif rules.never_repeat and query in use.queries:
            reason = f"This run has made the same {event.tool_name} call already. Use its result, or ask differently."
            return Vote("block", reason, "stuck_loop")
        return None

    def start(self) -> _Use:
        return _Use()

    def fold(self, memory: _Use, record: Record, state: RunState) -> _Use:
        if record.event in ("on_user_prompt", "on_stop_lifted"):
            return _Use(queries=memory.queries, results=memory.results)
        if record.is_new_call:
            memory.in_a_row[record.agent_id] = (record.tool_name, _count_with(record, memory))
            if self._rules.never_repeat and self._applies(record):
                memory.queries.add(self._digests(record, record.facts)[0])
        elif record.event == "post_tool_use" and not record.facts.repeat and self._applies(record):
            query, found = self._digests(record, record.facts)
            if record.status == "error":
                memory.queries.discard(query)  # It got no answer, so it may be tried again.
            memory.fruitless = 0 if found and found not in memory.results else memory.fruitless + 1
            memory.results.add(found)
        return memory

    def _applies(self, event: Event) -> bool:
        return any(map(self._is_tool, tool_names(event)))

    def _digests(self, event: Event, facts: Facts) -> list[str]:
        """Of the query, and of what it found, which is empty if it found nothing."""
        noted: list[str] | None = facts.notes.get(self._key)
        return noted or [query_digest(event), self._found(event, facts) if event.event == "post_tool_use" else ""]

    def _found(self, event: Event, facts: Facts) -> str:
        outcome, text = outcome_of(event, facts), result_text(event)
        if self._rules.finds:
            is_find = any(pattern.found_in(text) for pattern in self._rules.finds)
        else:
            is_find = not says_nothing_found(text)
        return (outcome.result or query_digest(event)) if is_find and outcome.kind != "failure" else ""


def _count_with(event: Event, use: _Use) -> int:
    tool, count = use.in_a_row.get(event.agent_id, (None, 0))
    return count + 1 if tool == event.tool_name else 1
