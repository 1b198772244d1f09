"""Gives an agent one more try at a tool's arguments, and then hands over to a person."""

from datetime import datetime

from goppi.controls.control import Control
from goppi.core.decisions import Vote
from goppi.core.events import Event
from goppi.core.hooks import Hook
from goppi.core.policy import Policy
from goppi.core.records import Facts, Record
from goppi.core.state import RunState

CODE = "invalid_arguments"

_Slips = dict[tuple[str | None, str | None], int]
"""For each agent and tool whose last call was invalid: the model calls made by then."""


class ArgumentsControl(Control):
    def __init__(self, hook: Hook, policy: Policy) -> None:
        super().__init__(hook, policy)
        self.trackers.append(self)

    def vote(self, event: Event, facts: Facts, state: RunState, now: datetime) -> Vote | None:
        if event.invalid is None:
            return None
        told_at = state.of(self).get((event.agent_id, event.tool_name))
        # Two calls in one reply are one try: the model has not seen the first one's error yet.
        if told_at is None or 0 < told_at == state.spent.model_calls:
            return Vote("block", f"{event.invalid} Correct the call and try once more.", CODE)
        reason = f"{event.invalid} That was the second try, so a person has to take over. Say what you meant to do."
        return Vote("stop_and_report", reason, CODE, until_prompt=True)

    def start(self) -> _Slips:
        return {}

    def fold(self, memory: _Slips, record: Record, state: RunState) -> _Slips:
        if record.event in ("on_user_prompt", "on_stop_lifted"):
            memory.clear()
        elif record.event == "pre_tool_use" and record.invalid:
            memory[record.agent_id, record.tool_name] = state.spent.model_calls
        elif record.event == "pre_tool_use" and memory:
            memory.pop((record.agent_id, record.tool_name), None)
        return memory
