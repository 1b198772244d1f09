"""Whether the agents can be told apart, and where splitting or merging them would help."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from goppi.audit import wording
from goppi.audit.findings import Finding, finding
from goppi.audit.setup import SHELLS, AuditedSetup, lists_tools, usable_tools
from goppi.core.errors import Location
from goppi.core.wording import some
from goppi.hosts.inventory import Agent
from goppi.runs.stats import CallFigures

_MOSTLY_SHARED = 0.6
_ENOUGH_CALLS = 10
_LONG_RESULT_CHARACTERS = 8000
_OFTEN_FAILS = 0.3


def naming_findings(agents: list[Agent]) -> Iterator[Finding]:
    by_meaning: dict[tuple[object, ...], list[Agent]] = defaultdict(list)
    for agent in agents:
        by_meaning[agent.host, _collection(agent), wording.name_meaning(agent.name)].append(agent)
        if wording.is_vague(agent.description, agent.name):
            said = f"is described only as '{agent.description[:80]}'" if agent.description else "has no description"
            fix = "Say which requests it is for and which it is not: the description is how it gets picked."
            yield finding("vague_description", agent.name, agent.at.of("description"), f"{agent.name} {said}.", fix)
    for first, *others in by_meaning.values():
        for other in others:
            at = other.at.of("name")
            if other.name == first.name:
                message = f"{other.name} is also defined in {first.at.file}, and only one of them is used."
                yield finding("duplicate_name", other.name, at, message, "Rename or remove one.")
            else:
                message = f"The agents {first.name} and {other.name} read alike."
                yield finding("similar_names", f"{first.name}, {other.name}", at, message, "Merge or rename them.")


def _collection(agent: Agent) -> Path:
    """Each project and plugin has its own names: in its agents/ folder, or in its folders of categories."""
    file = Path(agent.at.file)
    return next((folder for folder in file.parents if folder.name == "agents"), file.parent.parent)


def sharing_findings(setup: AuditedSetup) -> Iterator[Finding]:
    """Groups agents with much the same tools. Every agent reads and searches, so those tools say nothing."""
    by_tools: dict[frozenset[str], list[Agent]] = defaultdict(list)
    # A copy or a translation has the original's name, and is no second agent to merge it with.
    for agent in {(agent.host, agent.name): agent for agent in setup.agents}.values():
        if lists_tools(agent):
            tools = usable_tools(agent)
            telling = {"every tool"} if tools is None else {each for each in tools if _is_telling(each, setup)}
            by_tools[frozenset(telling)].append(agent)
    groups: dict[frozenset[str], list[Agent]] = {}
    for telling_tools, agents in sorted(by_tools.items(), key=lambda item: -len(item[1])):
        near = next((kept for kept in groups if _overlap(kept, telling_tools) >= _MOSTLY_SHARED), telling_tools)
        groups.setdefault(near, []).extend(agents)
    for shared, agents in groups.items():
        if shared and len(agents) > 1:
            names = some([agent.name for agent in agents])
            message = f"{len(agents)} agents have much the same tools ({some(sorted(shared), 5)}): {names}."
            fix = "Merge those that differ only in their prompt, as one agent with skills, or narrow each one's tools."
            yield finding("shared_tools", names, agents[0].at.of("tools"), message, fix)


def _is_telling(tool: str, setup: AuditedSetup) -> bool:
    return tool in SHELLS or tool.startswith("mcp__") or setup.tier_of(tool) != "read"


def _overlap(some_tools: frozenset[str], others: frozenset[str]) -> float:
    return len(some_tools & others) / (len(some_tools | others) or 1)


def trace_findings(setup: AuditedSetup) -> Iterator[Finding]:
    """What the recorded runs say, for agents with enough calls to go by."""
    if setup.stats is None or setup.policy is None:
        return
    traces = Location(str(setup.policy.runs))
    defined = {agent.name: agent.at for agent in setup.agents}
    busy = {name: row for name, row in setup.stats.agent_types.items() if row.calls >= _ENOUGH_CALLS}
    used = setup.stats.tools_by_agent_type
    for name, total in busy.items():
        for reason in _reasons_to_split(used[name], total):
            fix = "Give those tools to a subagent of their own that returns only a summary."
            yield finding("split_agent", name, defined.get(name, traces), f"In {name}, {reason}.", fix)
    alike: dict[tuple[object, ...], list[str]] = defaultdict(list)
    for name, total in busy.items():
        if name != "main" and (total.mean_result_characters or 0) < _LONG_RESULT_CHARACTERS:
            alike[frozenset(used[name]), total.highest_tier, (total.failure_rate or 0) >= _OFTEN_FAILS].append(name)
    for names in alike.values():
        if len(names) > 1:
            message = f"{some(names)} use the same tools at the same tier, fail alike and get short results."
            yield finding("merge_agents", some(names), defined.get(names[0], traces), message, "Make them one agent.")
    for tool, row in setup.stats.tools.items():
        if row.transient_retries:
            message = f"The agent repeated {tool} after a transient error {row.transient_retries} time(s)."
            yield finding("agent_retries", tool, traces, message, "Retry with back-off inside the tool.")


def _reasons_to_split(tools: Mapping[str, CallFigures], total: CallFigures) -> Iterator[str]:
    if len(tools) < 2:
        return
    frequent = {name: row for name, row in tools.items() if row.calls >= 3}
    long = [name for name, row in frequent.items() if (row.mean_result_characters or 0) >= _LONG_RESULT_CHARACTERS]
    if long:
        yield f"results of {some(long)} average over {_LONG_RESULT_CHARACTERS:,} characters and fill its context"
    gated = [name for name, row in tools.items() if row.highest_tier == "irreversible" and name != "shell"]
    if gated and sum(row.calls for row in tools.values() if row.highest_tier == "read") >= total.calls * 0.8:
        yield f"most calls only read, while {some(gated)} cannot be undone"
    failing = [name for name, row in frequent.items() if (row.failure_rate or 0) >= _OFTEN_FAILS]
    if len(failing) == 1 < len(tools) and not any(row.failures for name, row in tools.items() if name not in failing):
        yield f"{some(failing)} often fails while no other tool does, so it needs its own failure handling"
