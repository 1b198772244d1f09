"""Stops an agent that repeats itself without learning anything new."""

from collections import deque
from datetime import datetime
from typing import NamedTuple

from goppi.controls.control import Control, Gathering
from goppi.controls.loop_tools import ToolRules, stop_vote
from goppi.controls.outcomes import Outcome, call_digest, outcome_of
from goppi.core.decisions import Vote
from goppi.core.events import Event
from goppi.core.hooks import Hook
from goppi.core.matching import tool_names
from goppi.core.patterns import name_matcher
from goppi.core.policy import Policy
from goppi.core.records import Facts, Record
from goppi.core.reliability import LoopSettings
from goppi.core.state import RunState

_MOST_CALLS_IN_A_REPLY = 12
_REMEMBERED_AGENTS = 256


class _Entry(NamedTuple):
    outcome: Outcome
    batch: int
    reply: int


class _Window:
    """One agent's recent calls. Calls that overlap share a `batch`; those of one model reply share a `reply`."""

    __slots__ = ("batch", "calls_in_reply", "changes", "entries", "has_result", "reply", "running")

    def __init__(self, size: int) -> None:
        self.entries: deque[_Entry] = deque(maxlen=size)
        self.changes: deque[str] = deque(maxlen=size)
        """The latest edits and programs run. Making one of them again is no progress."""
        self.batch = self.reply = self.running = 0
        self.has_result = False
        self.calls_in_reply = _MOST_CALLS_IN_A_REPLY
        """At its limit while the runtime has not said where a reply starts."""

    def place(self, starts_batch: bool) -> tuple[int, int]:
        if not starts_batch:
            return self.batch, self.reply
        return self.batch + 1, self.reply + (self.calls_in_reply >= _MOST_CALLS_IN_A_REPLY)

    def announce(self) -> None:
        if self.has_result:
            self.batch, self.reply = self.place(True)
            self.has_result = False

    def finish(self) -> None:
        self.batch, self.reply = self.place(not self.running)
        self.running = max(self.running - 1, 0)
        self.calls_in_reply += 1
        self.has_result = True

    def start_reply(self) -> None:
        if not self.running or self.has_result:
            self.batch += 1
            self.reply += 1
        self.calls_in_reply = 0

    def keep(self, *kinds: str) -> None:
        self.entries = deque((entry for entry in self.entries if entry.outcome.kind in kinds), self.entries.maxlen)

    def is_progress(self, outcome: Outcome) -> bool:
        if outcome.kind not in ("edit", "change") or outcome.call in self.changes:
            return False
        is_silent = outcome.kind == "edit" or not outcome.result
        return is_silent or all(entry.outcome.result != outcome.result for entry in self.entries)


_Windows = dict[str | None, _Window]


class LoopControl(Control):
    default_events = ("pre_tool_use", "post_tool_use")

    def __init__(self, hook: Hook, policy: Policy) -> None:
        super().__init__(hook, policy)
        if hook.event and "post_tool_use" not in hook.event:
            raise ValueError("a loop shows in the results of calls. Remove 'event', or add post_tool_use to it.")
        self._settings = hook.loop or LoopSettings()
        self._is_ignored = name_matcher(self._settings.ignore) if self._settings.ignore else None
        self._tool_rules = [ToolRules(hook.id, tool, rules) for tool, rules in self._settings.tools.items()]
        self.trackers += [self, *self._tool_rules]

    def gather(self, event: Event, facts: Facts, state: RunState, using: Gathering) -> None:
        # The record holds the result masked and cut short, so it is compared by what is noted here.
        if event.event == "post_tool_use":
            facts.notes[self.hook.id] = ":".join(self._outcome(event, facts))
        for rules in self._tool_rules:
            rules.note(event, facts)

    def vote(self, event: Event, facts: Facts, state: RunState, now: datetime) -> Vote | None:
        if facts.repeat:
            return None
        for rules in self._tool_rules:
            if vote := rules.vote(event, facts, state):
                return vote
        window = state.of(self).get(event.agent_id)
        if window is None or not window.entries:
            return None
        if event.event == "post_tool_use":
            return self._judge(event, self._outcome(event, facts), window, window.place(not window.running))
        if facts.answers and any(
            vote.code == "path_not_found" and vote.decision == "block" for vote in facts.answers.values()
        ):
            return self._judge(event, _wrong_guess(event), window, window.place(window.has_result))
        return None

    def _judge(self, event: Event, outcome: Outcome, window: _Window, place: tuple[int, int]) -> Vote | None:
        alike = [entry for entry in window.entries if entry.outcome.result == outcome.result]
        if not alike or outcome.kind in ("ignored", "wait") or window.is_progress(outcome):
            return None
        if len(window.entries) == window.entries.maxlen and alike[0] is window.entries[0]:
            del alike[0]  # This call pushes it out of the window.
        settings, failed = self._settings, outcome.kind == "failure"
        identical = len({entry.batch for entry in alike if entry.outcome.call == outcome.call} | {place[0]})
        left = (settings.identical_failures if failed else settings.identical_successes) - identical
        what = f"The same {event.tool_name} call has {'failed the same way' if failed else 'given the same result'}"
        found = f"{what} {identical} times"
        if outcome.kind not in ("reading", "edit") and outcome.result:
            varied = len({entry.reply for entry in alike} | {place[1]})
            if (varied_left := (settings.same_failures if failed else settings.same_successes) - varied) < left:
                left, identical = varied_left, varied
                found = f"{varied} {event.tool_name} calls have given the same {'failure' if failed else 'result'}"
        if left <= 0:
            return stop_vote(f"{found}, with no new evidence.")
        if left > 1 or identical == 1:
            return None
        advice = "Change your approach, or say what blocks you: once more and the run stops."
        return Vote("warn", f"{found}. {advice}", "stuck_loop")

    def _outcome(self, event: Event, facts: Facts) -> Outcome:
        if noted := facts.notes.get(self.hook.id):
            return Outcome(*noted.split(":"))
        if self._is_ignored and any(map(self._is_ignored, tool_names(event))):
            return Outcome("ignored")
        return outcome_of(event, facts)

    def start(self) -> _Windows:
        return {}

    def fold(self, memory: _Windows, record: Record, state: RunState) -> _Windows:
        name = record.event
        if record.facts.repeat:
            return memory
        if name == "on_stop_lifted" or (name == "on_user_prompt" and state.stop):
            return {}
        if name in ("on_user_prompt", "on_compact"):
            # After either, reading the same thing again is reasonable. Failing the same way again is not.
            for window in memory.values():
                window.keep("failure")
                window.changes.clear()
                window.calls_in_reply, window.running, window.has_result = _MOST_CALLS_IN_A_REPLY, 0, True
        elif name == "on_agent_stop" and record.agent_id:
            memory.pop(record.agent_id, None)
        elif name == "pre_model_call" or (name == "on_cost_update" and record.usage):
            self._window(memory, record).start_reply()
        elif name == "pre_tool_use":
            self._fold_call(self._window(memory, record), record)
        elif name == "post_tool_use":
            self._fold_result(memory, self._window(memory, record), self._outcome(record, record.facts))
        return memory

    def _window(self, memory: _Windows, record: Record) -> _Window:
        if record.agent_id not in memory:
            if len(memory) >= _REMEMBERED_AGENTS:
                del memory[next(agent for agent in memory if agent)]
            memory[record.agent_id] = _Window(self._settings.window)
        return memory[record.agent_id]

    def _fold_call(self, window: _Window, record: Record) -> None:
        window.announce()
        if record.went_ahead:
            window.running += 1
        elif record.code == "path_not_found":
            window.entries.append(_Entry(_wrong_guess(record), window.batch, window.reply))

    def _fold_result(self, memory: _Windows, window: _Window, outcome: Outcome) -> None:
        window.finish()
        if outcome.kind == "wait" and window.entries:
            window.entries.pop()  # Looking, waiting and looking again is polling.
        if outcome.kind in ("ignored", "wait"):
            return
        if window.is_progress(outcome):
            window.changes.append(outcome.call)
            for each in memory.values():
                each.entries.clear()
        window.entries.append(_Entry(outcome, window.batch, window.reply))


def _wrong_guess(event: Event) -> Outcome:
    """Path grounding refuses the call, so the failure that it would have met never arrives as a result."""
    return Outcome("failure", call_digest(event), "path_not_found")
