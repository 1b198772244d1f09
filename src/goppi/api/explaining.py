"""What a policy would say to one call, and where that is written."""

import os
from typing import Any

from msgspec import Struct

from goppi.core.callers import Caller
from goppi.core.decisions import DecisionName
from goppi.core.events import Event
from goppi.core.patterns import is_within
from goppi.core.policy import Policy
from goppi.core.tiers import Effect, RiskLevel, Tier
from goppi.engine.engine import Engine
from goppi.engine.packets import is_held_by_tier_alone, waiver_for
from goppi.hosts.launcher import installed_modes
from goppi.store.memory import MemoryStore
from goppi.workspace.places import user_workspace


class HookVote(Struct):
    hook_id: str
    decision: str
    """For a gate, which evaluators it would run."""
    reason: str
    observed: bool
    file: str
    line: int


class Explanation(Struct, kw_only=True):
    decision: DecisionName
    reason: str
    hook_id: str | None
    code: str | None
    file: str | None
    line: int | None
    tier: Tier | None
    risk_level: RiskLevel | None
    effects: list[Effect]
    commands: list[list[str]]
    votes: list[HookVote]
    preapproved: bool
    preapprove: str | None
    observing_hosts: list[str]
    """Those whose hooks were installed with `--observe`. If no other is installed, the decision is theirs."""


def explain(
    policy: Policy,
    tool_name: str,
    arguments: dict[str, Any],
    cwd: str,
    agent_type: str | None = None,
    skill_id: str | None = None,
) -> Explanation:
    """Runs neither the call nor any evaluator, and stores nothing."""
    engine = Engine(policy, MemoryStore(), quiet=True)
    event = Event(event="pre_tool_use", run_id="explain", tool_name=tool_name, arguments=arguments, skill_id=skill_id)
    event.cwd = cwd if is_within(cwd, str(policy.root)) else None
    if agent_type not in (None, "main"):
        event.agent_type = event.agent_id = agent_type
    modes = installed_modes({policy.folder, user_workspace(os.environ)})
    observes = bool(modes) and all(modes.values())
    record = engine.preview(event, Caller(observes=observes))
    written = {binding.hook.id: binding.hook.at for binding in engine.bindings}
    votes = []
    for vote in record.votes:
        where = written[vote.hook_id]
        votes.append(HookVote(vote.hook_id, vote.decision, vote.reason, vote.observed, where.file, where.line))
    for binding in engine.index.matching(event, record.facts, engine.state(event.run_id)):
        if (hook := binding.hook).evaluators:
            checks = f"would check {', '.join(hook.evaluators)}"
            observed = hook.mode == "observe" or (observes and not hook.locked)
            votes.append(HookVote(hook.id, checks, hook.reason or "", observed, hook.at.file, hook.at.line))
    at = written.get(record.hook_id or "")
    return Explanation(
        decision=record.decision,
        reason=record.reason or "",
        hook_id=record.hook_id,
        code=record.code,
        file=at.file if at else None,
        line=at.line if at else None,
        tier=record.tier,
        risk_level=record.facts.risk_level,
        effects=record.facts.effects,
        commands=record.facts.commands,
        votes=votes,
        preapproved=record.facts.preapproved,
        preapprove=waiver_for(record, record.facts) if is_held_by_tier_alone(record) else None,
        observing_hosts=[name for name, only_observes in modes.items() if only_observes],
    )
