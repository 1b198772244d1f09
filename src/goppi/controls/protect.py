"""Keeps an agent from changing the files that a hook names."""

from datetime import datetime

from goppi.controls.control import Control
from goppi.core.decisions import Vote
from goppi.core.events import Event
from goppi.core.patterns import path_matcher, relative_to
from goppi.core.records import Facts
from goppi.core.state import RunState


class ProtectControl(Control):
    def vote(self, event: Event, facts: Facts, state: RunState, now: datetime) -> Vote | None:
        is_protected, root = path_matcher(self.hook.protect or []), facts.worktree or state.root
        for effect in facts.effects:
            if effect.kind in ("write", "delete") and effect.path and is_protected(effect.path, root):
                if not (self.hook.allow_new and (effect.origin == "new" or effect.path in state.created)):
                    return Vote("block", self.hook.reason or f"{relative_to(effect.path, root)} is protected.")
        return None
