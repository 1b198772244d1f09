"""Tells the agent and the person when a call has taken the person's work. The engine takes the snapshots."""

from collections.abc import Sequence
from datetime import datetime
from typing import ClassVar

from goppi.controls.control import Control
from goppi.core.decisions import Vote
from goppi.core.events import Event, EventName
from goppi.core.hooks import Hook
from goppi.core.policy import Policy
from goppi.core.records import Facts, Record
from goppi.core.state import RunState


class SnapshotsControl(Control):
    default_events: ClassVar[Sequence[EventName]] = ("pre_tool_use", "post_tool_use", "on_user_prompt")

    def __init__(self, hook: Hook, policy: Policy) -> None:
        super().__init__(hook, policy)
        self.trackers.append(self)

    def vote(self, event: Event, facts: Facts, state: RunState, now: datetime) -> Vote | None:
        return facts.answers.get(self.hook.id)

    def start(self) -> int:
        """The number of the turn."""
        return 0

    def fold(self, memory: int, record: Record, state: RunState) -> int:
        return memory + record.begins_turn
