"""Binds each hook to the control that enforces it and to the test of when it applies."""

import importlib
from typing import Any

from goppi.controls.broken_policy import BrokenPolicyControl
from goppi.controls.control import Control
from goppi.core.errors import Problem
from goppi.core.events import Event
from goppi.core.matching import Condition, applies_in_turn, applies_to_skill
from goppi.core.policy import Policy
from goppi.core.records import Facts
from goppi.core.state import RunState, Tracker

# By a hook's kind, or its `control`: the module in goppi.controls, and the class. Suite hooks are read by suites.
CONTROLS = {
    "rule": ("rule", "RuleControl"),
    "budget": ("budget", "BudgetControl"),
    "oracle": ("oracle", "OracleControl"),
    "trace": ("trace_copy", "TraceCopyControl"),
    "loop": ("loop", "LoopControl"),
    "paths": ("paths", "PathsControl"),
    "protect": ("protect", "ProtectControl"),
    "custom": ("custom", "CustomControl"),
    "tiers": ("tiers", "TiersControl"),
    "self_protection": ("self_protection", "SelfProtectionControl"),
    "snapshots": ("snapshots", "SnapshotsControl"),
    "secrets": ("secrets", "SecretsControl"),
    "arguments": ("arguments", "ArgumentsControl"),
}


class Binding:
    __slots__ = ("_names_agents", "control", "events", "gathers", "hook", "kind", "rank", "test", "trackers")

    def __init__(self, control: Control, is_default: bool = False) -> None:
        hook = self.hook = control.hook
        self.control, self.kind = control, hook.kind
        self.events = frozenset(hook.event or control.default_events)
        self.gathers = type(control).gather is not Control.gather
        self.rank = (is_default, is_default and hook.control != "tiers", hook.id)
        """Among equally strict votes the first is named: a user's hook, then the tier, then any other default."""
        self._names_agents = bool(hook.when and any(when.agent_type for when in hook.when.walk()))
        condition = Condition([hook.when]) if hook.when else None
        self.test = condition.holds if condition else None
        self.trackers: list[Tracker[Any]] = [*control.trackers, *(condition.trackers if condition else ())]

    def applies(self, event: Event, facts: Facts, state: RunState) -> bool:
        if (skills := self.hook.applies_to) is not None:
            ends_with_turn = self.kind == "budget" or event.event in ("pre_response", "on_run_end")
            if not (applies_in_turn if ends_with_turn else applies_to_skill)(skills, event, state):
                return False
        if event.agent_id and event.event == "pre_response" and not self._names_agents:
            return False  # A subagent reports to the agent. It is not the one who says that the work is done.
        return self.test is None or self.test(event, facts, state) or self.control.is_due(event, facts, state)


def bind(policy: Policy, problems: list[Problem]) -> list[Binding]:
    """A hook that cannot work adds to `problems`. While those hold any error, one more binding fails closed."""
    bindings = []
    defaults = str(policy.scopes.get("default", "\0"))
    for hook in policy.hooks:
        if hook.kind == "suite":
            continue
        module, name = CONTROLS[hook.control or hook.kind]
        try:
            control = getattr(importlib.import_module(f"goppi.controls.{module}"), name)(hook, policy)
            bindings.append(Binding(control, hook.at.file.startswith(defaults)))
        except ValueError as error:
            problems.append(hook.at.problem(f"hook '{hook.id}': {error}"))
    bindings.sort(key=lambda binding: binding.rank)
    if errors := [problem for problem in problems if problem.severity == "error"]:
        bindings.insert(0, Binding(BrokenPolicyControl(policy, errors)))
    return bindings
