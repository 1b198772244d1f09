"""Stands in for whatever a policy that does not load was meant to say."""

from collections.abc import Sequence
from datetime import datetime

from goppi.controls.control import Control
from goppi.core.decisions import Vote
from goppi.core.errors import Problem
from goppi.core.events import Event
from goppi.core.hooks import Hook
from goppi.core.patterns import is_within
from goppi.core.policy import Policy
from goppi.core.records import Facts
from goppi.core.state import RunState
from goppi.core.tiers import Effect

CODE = "policy_error"


class BrokenPolicyControl(Control):
    default_events = ("pre_tool_use", "pre_file_write", "pre_step", "pre_response")

    def __init__(self, policy: Policy, errors: Sequence[Problem]) -> None:
        super().__init__(Hook(id=CODE, locked=True), policy)
        more = f" `goppi check` lists {len(errors) - 1} more." if len(errors) > 1 else ""
        self._cause = f"The goppi policy does not load. {errors[0]}{more}"

    def vote(self, event: Event, facts: Facts, state: RunState, now: datetime) -> Vote | None:
        if event.event == "pre_response":
            return Vote("warn", f"{self._cause} Its checks did not run.", CODE, unverified=True)
        if facts.tier == "read":
            return None
        changes = [effect for effect in facts.effects if effect.tier != "read"]
        if changes and all(_only_checks(effect, facts) for effect in changes):
            return None
        folders = [str(folder) for folder in self.policy.scopes.values()]
        if changes and all(any(is_within(effect.path or "", folder) for folder in folders) for effect in changes):
            return Vote("require_approval", f"{self._cause} This edit may fix it.", CODE)
        return Vote("block", f"{self._cause} Until it is fixed, only reading and editing the policy work.", CODE)


def _only_checks(effect: Effect, facts: Facts) -> bool:
    return not effect.path and effect.command is not None and facts.commands[effect.command][:2] == ["goppi", "check"]
