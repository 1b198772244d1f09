"""The eight-point checklist for tools. A point is `met` only on evidence: where there is none, it cannot tell."""

from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct

from goppi.audit.findings import Finding, finding
from goppi.audit.setup import AuditedSetup, has_open_shell, lists_tools, usable_tools
from goppi.core.errors import Location
from goppi.core.wording import some
from goppi.hosts.inventory import Agent

Status = Literal["met", "not_met", "cannot_tell"]
Verdict = tuple[Status, str]

_NO_TOOLS: Verdict = ("cannot_tell", "No tool descriptions were found (see --mcp).")


class Point(Struct, kw_only=True):
    point: int
    title: str
    status: Status
    reason: str
    findings: int = 0
    file: str | None = None
    line: int | None = None
    fix: str | None = None


def checklist(setup: AuditedSetup, findings: list[Finding]) -> list[Point]:
    """`findings` come most urgent first. Each point that is not met shows the first one against it."""
    points = []
    for number, (title, without_findings) in _POINTS.items():
        # An agent that gets every tool has them all registered, all the time.
        codes = ("inherits_every_tool", "ignored_tools_key") if number == 3 else ()
        against = [each for each in findings if each.point == number or each.code in codes]
        verdict: Verdict = ("not_met", against[0].message) if against else without_findings(setup)
        status, reason = verdict
        points.append(point := Point(point=number, title=title, status=status, reason=reason, findings=len(against)))
        if against:
            point.file, point.line, point.fix = against[0].file, against[0].line, against[0].fix
    return points


def setup_findings(setup: AuditedSetup) -> Iterator[Finding]:
    """Those for points 3 and 7, which concern the set-up as a whole."""
    policy, agents = setup.policy, setup.agents
    offered = [tool for tool in setup.tools if setup.tier_of(tool.name) != "forbidden"]
    for skill in policy.skills.values() if policy and len(offered) > 1 else ():
        if skill.tools is None:
            message = f"Skill {skill.id} names no tools, so all {len(offered)} are offered with it."
            fix = "Add 'tools: [...]' to its frontmatter, with tool names or the 'groups' of tools.yaml."
            yield finding("always_registered", skill.id, skill.at, message, fix)
    if policy and not setup.enforces("loop"):
        at = policy.settings.at.of("mode" if policy.settings.mode == "observe" else "disable")
        fix = "Enforce 'stuck_loop', or add a hook with 'loop: {tools: {NAME: {consecutive: 3}}}'."
        yield finding("no_call_cap", "stuck_loop", at, "No loop hook is enforced.", fix)
    elif bare := [agent for agent in agents if not _may_be_capped(agent, setup)]:
        message = f"No hook counts the calls of {some([agent.name for agent in bare])}."
        fix = f"Run `goppi install {bare[0].host}`: its default loop hook stops repeated calls."
        yield finding("no_call_cap", bare[0].host, Location(bare[0].at.file, 1), message, fix)


def _may_be_capped(agent: Agent, setup: AuditedSetup) -> bool:
    hooks = [hook for hook in (*setup.host_hooks(agent), *agent.hooks) if not hook.inactive]
    return any(hook.event.startswith(("PreTool", "PostTool")) and not hook.runs_in_background for hook in hooks)


def _is_under_goppi(setup: AuditedSetup) -> bool:
    agents = setup.agents
    if agents:
        return all(map(setup.is_guarded, agents))
    return setup.policy is not None or (bool(setup.tools) and all(tool.source != "mcp" for tool in setup.tools))


def _boundaries(setup: AuditedSetup) -> Verdict:
    described = [tool for tool in setup.tools if tool.description is not None]
    return ("met", f"All {len(described)} descriptions draw a boundary.") if described else _NO_TOOLS


def _catch_alls(setup: AuditedSetup) -> Verdict:
    return ("met", f"None of {len(setup.tools)} tools is a catch-all.") if setup.tools else _NO_TOOLS


def _registration(setup: AuditedSetup) -> Verdict:
    if setup.policy and setup.tools and any(skill.tools is not None for skill in setup.policy.skills.values()):
        return "met", "Each skill chooses its tools."
    if setup.agents and all(agent.tools is not None for agent in setup.agents):
        return "met", "Each agent lists its tools."
    return "cannot_tell", "The files do not show which tools each request gets."


def _giving(setup: AuditedSetup) -> Verdict:
    agents = setup.agents
    given = {tool.name for tool in setup.tools}.union(*(usable_tools(agent) or () for agent in agents))
    suspect = {tool.name for tool in setup.tools if setup.why_irreversible(tool)}
    tiers = {name: setup.tier_of(name) for name in sorted(given)}
    risky = [
        name for name, tier in tiers.items() if tier == "irreversible" or (name in suspect and tier != "forbidden")
    ]
    risky += ["a shell"] * any(map(has_open_shell, agents))
    if risky:
        return "cannot_tell", f"Only you can say whether an agent needs {some(risky, 2)}."
    return ("met", "Nothing irreversible is offered.") if agents or given else ("cannot_tell", "No tools were found.")


def _approval(setup: AuditedSetup) -> Verdict:
    if _is_under_goppi(setup) and setup.enforces("tiers"):
        return "met", "goppi holds irreversible calls for approval."
    if _giving(setup)[0] == "met":
        return "met", "Nothing irreversible is offered."
    return "cannot_tell", "It depends on what the host's user allows."


def _retries(setup: AuditedSetup) -> Verdict:
    if setup.tools and all(tool.source == "python" for tool in setup.tools):
        return "met", "goppi retries its tools' transient errors in code."
    return "cannot_tell", "Nothing shows how the tools handle a transient error."


def _cap(setup: AuditedSetup) -> Verdict:
    if _is_under_goppi(setup) and setup.enforces("loop"):
        return "met", "goppi's loop hook stops repeated calls."
    return "cannot_tell", "A script or the caller's own code may count calls."


def _sharing(setup: AuditedSetup) -> Verdict:
    if sum(map(lists_tools, setup.agents)) > 1:
        return "met", "No two agents have much the same tools."
    return "cannot_tell", "Fewer than two agents have a tool list to compare."


# 5 comes before 4: a tool that is not given needs no approval.
_POINTS: dict[int, tuple[str, Callable[[AuditedSetup], Verdict]]] = {
    1: ("Descriptions say what not to do", _boundaries),
    2: ("No catch-all tool", _catch_alls),
    3: ("Tools are not always registered", _registration),
    5: ("No tool that should not be given", _giving),
    4: ("Nothing irreversible without approval", _approval),
    6: ("The agent does not judge transient errors", _retries),
    7: ("Consecutive calls have a cap", _cap),
    8: ("Subagents do not share tools", _sharing),
}
