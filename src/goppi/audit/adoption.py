"""How many agents each way of hooking them covers, and which uncovered agents matter most."""

import re
from collections.abc import Iterator

from msgspec import Struct

from goppi.audit import wording
from goppi.audit.findings import Finding, finding
from goppi.audit.setup import EDITORS, AuditedSetup, has_open_shell, lists_tools, usable_tools
from goppi.core.conditions import When
from goppi.core.patterns import Pattern, name_matcher
from goppi.hosts.inventory import Agent, HostHook

_MECHANISMS = {
    "observation": "a settings hook records which agent made each call",
    "dispatcher": "a settings hook applies checks by agent_type",
    "frontmatter": "an agent's own file has hooks that are active",
    "subagent_matcher": "a SubagentStart or SubagentStop hook names the agent",
}
_RISKY_WORK = frozenset(
    """devops deploy deployment release production infrastructure terraform terragrunt kubernetes cloud database dba
    postgres sql migration payment fintech billing sre incident admin administrator secret
    배포 운영 인프 결제 삭제""".split()
)
# Many async hooks only log or notify, and are meant not to wait.
_GATES = re.compile(r"exit\W{1,2}2\b|deny|block|gate|guard|check|valid|protect|goppi", re.IGNORECASE)


class AgentCoverage(Struct, kw_only=True):
    name: str
    host: str
    file: str
    line: int
    tools: list[str] | None
    """None means every tool."""
    hooks: int
    """Declared in its frontmatter, whether or not they are active."""
    covered_by: list[str]
    risk: int
    risk_reasons: list[str]

    @property
    def is_gated(self) -> bool:
        return "dispatcher" in self.covered_by or "frontmatter" in self.covered_by


class Adoption(Struct, kw_only=True):
    covered: int
    total: int
    meaning: str
    traced_calls: int | None = None
    """For observation: the calls that the traces attribute to subagents."""


def coverage_of(agent: Agent, setup: AuditedSetup) -> AgentCoverage:
    hooks = setup.host_hooks(agent)
    on_calls = [hook for hook in hooks if hook.step in ("pre_tool_use", "post_tool_use")]
    on_agents = [hook for hook in hooks if hook.step in ("subagent_start", "subagent_stop")]
    has_goppi = any(hook.is_goppi for hook in on_calls)
    routing = [hook for hook in on_calls if "agent_type" in hook.command or "agent_type" in hook.script]
    covers = {
        "observation": has_goppi or bool(routing),
        "dispatcher": (has_goppi and _is_routed(agent, setup)) or any(_names(hook, agent) for hook in routing),
        "frontmatter": any(hook.inactive is None for hook in agent.hooks),
        "subagent_matcher": any(_matches_name(hook.matcher, agent.name) for hook in on_agents),
    }
    risks = {} if agent.is_bare else dict(_risks(agent, setup))
    return AgentCoverage(
        name=agent.name,
        host=agent.host,
        file=agent.at.file,
        line=agent.at.line,
        tools=agent.tools,
        hooks=len(agent.hooks),
        covered_by=[mechanism for mechanism, holds in covers.items() if holds],
        risk=sum(risks.values()),
        risk_reasons=list(risks),
    )


def _matches_name(matcher: str, name: str) -> bool:
    """Whether the matcher of a subagent's event picks this agent out, as a list of names or as a pattern."""
    if matcher in ("", "*", ".*"):
        return False
    if re.fullmatch(r"[\w:|-]+", matcher):
        return name in matcher.split("|")
    try:
        return Pattern(matcher).found_in(name)
    except ValueError:
        return False


def _is_routed(agent: Agent, setup: AuditedSetup) -> bool:
    named = [name for hook in setup.hooks if hook.when for name in _agent_types(hook.when.walk())]
    return bool(named and name_matcher(named)(agent.name))


def _agent_types(conditions: list[When]) -> list[str]:
    excluded = {id(inner) for when in conditions for nested in when.not_ or () for inner in nested.walk()}
    return [name for when in conditions if id(when) not in excluded for name in when.agent_type or ()]


def _names(hook: HostHook, agent: Agent) -> bool:
    return re.search(rf"(?<![\w-]){re.escape(agent.name)}(?![\w-])", f"{hook.command}\n{hook.script}") is not None


def _risks(agent: Agent, setup: AuditedSetup) -> Iterator[tuple[str, int]]:
    tools = usable_tools(agent)
    can_act = has_open_shell(agent)
    if agent.unchecked_by:
        yield "no prompts", 8
    if irreversible := sorted(tool for tool in tools or () if setup.tier_of(tool) in ("irreversible", "forbidden")):
        can_act = True
        yield irreversible[0], 5
    if has_open_shell(agent):
        yield ("every tool", 6) if tools is None and lists_tools(agent) else ("shell", 4)
    if tools and not EDITORS.isdisjoint(tools):
        yield "edits files", 1
    named = _RISKY_WORK.intersection(wording.stems(agent.name))
    described = _RISKY_WORK.intersection(wording.stems(agent.description[:400]))
    if can_act and (named or described):
        yield f"{min(named or described)} work", 3 * bool(named) + min(len(described), 3)


def adoption_of(agents: list[AgentCoverage], setup: AuditedSetup) -> dict[str, Adoption]:
    adoption = {
        name: Adoption(covered=sum(name in agent.covered_by for agent in agents), total=len(agents), meaning=meaning)
        for name, meaning in _MECHANISMS.items()
    }
    if setup.stats:
        calls = (row.calls for name, row in setup.stats.agent_types.items() if name != "main")
        adoption["observation"].traced_calls = sum(calls)
    return adoption


def hook_findings(setup: AuditedSetup) -> Iterator[Finding]:
    inventory = setup.inventory
    owners = [(each.host, each.hooks) for each in inventory.settings]
    owners += [(agent.name, agent.hooks) for agent in inventory.agents]
    owners += [(skill.name, skill.hooks) for skill in inventory.skills]
    for owner, hooks in owners:
        for hook in hooks:
            if hook.inactive:
                cause, _, fix = hook.inactive.partition(". ")
                yield finding("inactive_hook", owner, hook.at, f"This {hook.event} hook never runs: {cause}.", fix)
            elif hook.runs_in_background and hook.step == "pre_tool_use" and _GATES.search(hook.command + hook.script):
                message = f"This {hook.event} hook is async, so the call runs without waiting for it."
                yield finding("background_gate", owner, hook.at, message, "If it is meant to block, remove 'async'.")
    if setup.policy and inventory.agents and not any(map(setup.is_guarded, inventory.agents)):
        fix = f"Run `goppi install {inventory.agents[0].host}`."
        for own in setup.hooks:
            if own.when and _agent_types(own.when.walk()):
                message = f"Hook '{own.id}' routes by agent_type, but no active hook of the host calls goppi."
                yield finding("inactive_hook", own.id, own.at, message, fix)
