"""A hook that answers one fixed decision whenever its condition holds."""

from datetime import datetime

from goppi.controls.control import Control
from goppi.core.decisions import DecisionName, Vote
from goppi.core.events import Event
from goppi.core.hooks import Hook
from goppi.core.policy import Policy
from goppi.core.records import Facts
from goppi.core.state import RunState

_DEFAULT_REASONS: dict[DecisionName, str] = {
    "allow": "Hook '{}' allows this.",
    "warn": "Hook '{}' warns about this. Go on with care.",
    "summarize_remaining_plan": "Hook '{}' asks for a summary of your remaining plan. Give one, then go on.",
    "require_approval": "Hook '{}' requires a person's approval for this.",
    "require_human_review": "Hook '{}' requires a person's review of this.",
    "rewrite": "Hook '{}' sends this back. Try it another way.",
    "block": "Hook '{}' blocks this. Do the task without it, or say what blocks you.",
    "stop_and_report": "Hook '{}' stops this run. Report what was done and what remains.",
}
_UNTOLD_PUSH = "goppi cannot tell which branches this would reach. Name the branch, as in `git push origin my-branch`."


def default_reason(hook: Hook, decision: DecisionName) -> str:
    return hook.reason or _DEFAULT_REASONS[decision].format(hook.id)


class RuleControl(Control):
    def __init__(self, hook: Hook, policy: Policy) -> None:
        super().__init__(hook, policy)
        assert hook.decision and hook.decision.always
        self._decision = hook.decision.always
        self._reason = default_reason(hook, self._decision)
        self._is_on_pushes = bool(hook.when and any(when.pushes_to for when in hook.when.walk()))

    def vote(self, event: Event, facts: Facts, state: RunState, now: datetime) -> Vote:
        if self._is_on_pushes and any("*" in branch for branch in facts.pushes_to):
            return Vote(self._decision, f"{self._reason} {_UNTOLD_PUSH}")
        return Vote(self._decision, self._reason)
