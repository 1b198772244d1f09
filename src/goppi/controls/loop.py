"""Stops an agent that keeps failing the same way, and warns one that repeats a success."""

from datetime import datetime, timedelta

from goppi.controls.control import Control, Gathering
from goppi.controls.loop_tools import ToolRules, stop_vote
from goppi.controls.loop_window import PastCall, Window
from goppi.controls.outcomes import CallOutcome, call_digest, outcome_of
from goppi.core.decisions import Vote
from goppi.core.events import Event
from goppi.core.hooks import Hook
from goppi.core.matching import tool_names
from goppi.core.patterns import name_matcher
from goppi.core.policy import Policy
from goppi.core.records import Facts, Record
from goppi.core.reliability import LoopSettings
from goppi.core.state import RunState

_REMEMBERED_AGENTS = 256
_PAUSE = timedelta(minutes=15)

_Windows = dict[str | None, Window]


class LoopControl(Control):
    default_events = ("pre_tool_use", "post_tool_use")
    gathers_outside = False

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
            kind, call, result, is_blank = self._outcome(event, facts)
            facts.notes[self.hook.id] = [kind, state.hashes.keyed(call), state.hashes.keyed(result), is_blank]
        for rules in self._tool_rules:
            rules.note(event, facts, state)

    def vote(self, event: Event, facts: Facts, state: RunState, now: datetime) -> Vote | None:
        if facts.repeat:
            return None
        for rules in self._tool_rules:
            if vote := rules.vote(event, facts, state):
                return vote
        window = state.of(self).get(event.agent_id)
        if window is None or not window.calls:
            return None
        if event.event == "post_tool_use":
            call = window.finishing(event.tool_name, self._outcome(event, facts))
        elif any(vote.code == "path_not_found" and vote.decision == "block" for vote in facts.answers.values()):
            call = window.refusing(event.tool_name, _wrong_guess(event))
        else:
            return None
        is_new = all(each.outcome.result != call.outcome.result for each in window.calls)
        if is_new or call.outcome.kind in ("ignored", "wait", "edit"):
            return None
        return (
            self._on_failure(call, window, event) if call.outcome.kind == "failure" else self._on_success(call, window)
        )

    def _on_failure(self, call: PastCall, window: Window, event: Event) -> Vote | None:
        count, varied = window.identical(call), window.varied(call)
        left = self._settings.identical_failures - count
        finding = f"The same {call.tool_name} call has failed the same way {count} times"
        if (varied_left := self._settings.same_failures - varied) < left:
            left, count, finding = varied_left, varied, f"{varied} {call.tool_name} calls have given the same failure"
        if left <= 0:
            return stop_vote(f"{finding}, with no new evidence.", event)
        if left > 1 or count == 1:
            return None
        advice = "Change your approach, or say what blocks you: once more and the run stops."
        return Vote("warn", f"{finding}. {advice}", "stuck_loop")

    def _on_success(self, call: PastCall, window: Window) -> Vote | None:
        """It may be a check for flakiness, polling or a batch, so only the agent can tell whether it is stuck."""
        most_varied = self._settings.same_successes
        is_comparable = call.outcome.kind not in ("reading", "write") and call.outcome.result
        if (count := window.identical(call)) % self._settings.identical_successes == 0:
            finding = f"The same {call.tool_name} call has given the same result {count} times"
        elif most_varied and is_comparable and (count := window.varied(call)) % most_varied == 0:
            finding = f"{count} {call.tool_name} calls have given the same result"
        else:
            return None
        return Vote("warn", f"{finding}. If you mean to repeat it, go on. If not, change your approach.", "stuck_loop")

    def _outcome(self, event: Event, facts: Facts) -> CallOutcome:
        if isinstance(noted := facts.notes.get(self.hook.id), list):
            return CallOutcome(*noted)
        if self._is_ignored and any(map(self._is_ignored, tool_names(event))):
            return CallOutcome("ignored")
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
            for agent_id in state.subagent_stops:
                memory.pop(agent_id, None)
            for window in memory.values():
                window.start_turn()
        elif name == "on_agent_stop" and record.agent_id:
            memory.pop(record.agent_id, None)
        elif name == "pre_model_call" or (name == "on_cost_update" and record.usage):
            self._window(memory, record).start_reply()
        elif name == "pre_tool_use":
            if _follows_a_pause(record, memory.get(record.agent_id), state):
                del memory[record.agent_id]
            self._fold_call(memory, record)
            memory[record.agent_id].last_at = record.timestamp
        elif name == "post_tool_use":
            self._fold_result(memory, record)
            memory[record.agent_id].last_at = record.timestamp
        return memory

    def _window(self, memory: _Windows, record: Record) -> Window:
        if record.agent_id not in memory:
            if len(memory) >= _REMEMBERED_AGENTS:
                del memory[next(agent for agent in memory if agent)]
            memory[record.agent_id] = Window(self._settings.window)
        return memory[record.agent_id]

    def _fold_call(self, memory: _Windows, record: Record) -> None:
        window = self._window(memory, record)
        window.start_call(runs=record.went_ahead)
        if record.code == "path_not_found" and not record.went_ahead:
            window.add(window.refusing(record.tool_name, _wrong_guess(record)))

    def _fold_result(self, memory: _Windows, record: Record) -> None:
        window, outcome = self._window(memory, record), self._outcome(record, record.facts)
        call = window.finishing(record.tool_name, outcome)
        window.finish(call)
        if outcome.kind == "wait" and window.calls:
            window.calls.pop()  # Looking, waiting and looking again is polling.
        if outcome.call and outcome.kind != "failure":
            window.forget_failures_of(outcome.call)
        if window.is_progress(outcome):
            window.note_progress(outcome)
            for each in memory.values():
                each.start_over(outcome)
        if outcome.kind not in ("ignored", "wait", "edit"):
            window.add(call)


def _follows_a_pause(call: Record, window: Window | None, state: RunState) -> bool:
    """A run that is told only of tool calls, as a gateway's is, may span days of unrelated conversations."""
    sees_only_calls = state.prompt is None and not (state.trial or state.models or state.announced_model)
    return bool(sees_only_calls and window and window.last_at and call.timestamp - window.last_at > _PAUSE)


def _wrong_guess(event: Event) -> CallOutcome:
    """Path grounding refuses the call, so the failure that it would have met never arrives as a result."""
    return CallOutcome("failure", call_digest(event), "path_not_found")
