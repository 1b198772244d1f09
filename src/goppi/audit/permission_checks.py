"""Which tools should not have been given, and which irreversible calls need no approval."""

from collections.abc import Iterator

from goppi.audit import wording
from goppi.audit.findings import Finding, finding
from goppi.audit.setup import EDITORS, SHELLS, AuditedSetup, has_open_shell, lists_tools, shell_of, usable_tools
from goppi.core.errors import nearest
from goppi.core.patterns import name_matcher
from goppi.core.wording import some
from goppi.hosts.inventory import Agent, ToolDefinition
from goppi.hosts.registry import HOSTS

_ANY_COMMAND = {"*", *(shell + rest for shell in SHELLS for rest in ("", "(*)", "(:*)", "(*:*)"))}


def agent_findings(agent: Agent, setup: AuditedSetup) -> Iterator[Finding]:
    name, tools = agent.name, usable_tools(agent)
    if lists_tools(agent):
        yield from _unlisted_tools(agent) if tools is None else _listed_tools(agent, tools, setup)
    elif not agent.is_read_only and wording.is_reading_role(name, agent.description):
        message = f"{name} presents itself as one that only reads, but its sandbox lets it write."
        key, line = HOSTS[agent.host].auditor.read_only_setting
        yield finding("reader_can_write", name, agent.at.of(key), message, f"Set {line}.")
    if agent.unchecked_by and not (setup.is_guarded(agent) and setup.enforces("tiers")):
        key, value = agent.unchecked_by
        message = f"{name} has {key} {value}, so nothing stands before an irreversible call."
        fix = f"Remove '{key}', or run `goppi install {agent.host}` so that such calls wait for approval."
        yield finding("no_permission_prompt", name, agent.at.of(key), message, fix)


def _unlisted_tools(agent: Agent) -> Iterator[Finding]:
    if key := agent.ignored_key:
        message = f"{agent.name} lists its tools under '{key}', which its host does not read there."
        yield finding("ignored_tools_key", agent.name, agent.at.of(key), message, f"Rename '{key}' to 'tools'.")
    else:
        but = f" but {some(agent.denied_tools)}" if agent.denied_tools else ", the shell and all MCP tools included"
        message = f"{agent.name} has no 'tools' list, so it gets every tool{but}."
        named = HOSTS[agent.host].auditor.tool_names
        readers = [next((name for name in named if named[name] == kind), "") for kind in ("read_file", "search_files")]
        fix = f"List what it needs, such as 'tools: {', '.join(filter(None, readers))}'."
        yield finding("inherits_every_tool", agent.name, agent.at.of("name"), message, fix)


def _listed_tools(agent: Agent, tools: set[str], setup: AuditedSetup) -> Iterator[Finding]:
    name, at = agent.name, agent.at.of("tools")
    for tool in sorted(tool for tool in tools if setup.tier_of(tool) == "forbidden"):
        yield finding(
            "forbidden_tool", name, at, f"{name} is given {tool}, which is forbidden.", "Take it off the list."
        )
    changing = sorted(tool for tool in tools if tool in EDITORS or setup.tier_of(tool) == "irreversible")
    if changing and wording.is_reading_role(name, agent.description):
        message = f"{name} presents itself as one that only reads, but it has {some(changing)}."
        yield finding("reader_can_write", name, at, message, "Take those off the list: a tool not given needs no gate.")
    elif has_open_shell(agent) and EDITORS.isdisjoint(tools):
        message = f"{name} has no editing tool, but {shell_of(agent)} can write and delete all the same."
        fix = f"Drop it, or block its writes with a hook: when: {{agent_type: {name}, not: {{tier: read}}}}."
        yield finding("shell_but_no_editor", name, at, message, fix)
    known = {*HOSTS[agent.host].auditor.tool_names, *HOSTS[agent.host].session.tools}
    for tool in sorted(tool for tool in tools - known if not tool.startswith("mcp__")):
        meant = nearest(tool.title(), known, cutoff=0.8)
        fix = f"Did you mean '{meant}'?" if meant else "An MCP tool is written mcp__SERVER__TOOL."
        yield finding("unknown_tool", name, at, f"{name} lists '{tool}', which is no built-in or MCP tool name.", fix)


def approval_findings(setup: AuditedSetup) -> Iterator[Finding]:
    for tool in setup.tools:
        yield from _tool_approval(tool, setup)
    if setup.policy and not setup.enforces("tiers"):
        at = setup.policy.settings.at.of("mode" if setup.policy.settings.mode == "observe" else "disable")
        message = "The 'tiers' hook is disabled or only observes, so irreversible calls run without approval."
        yield finding(
            "approval_switched_off", "tiers", at, message, "Enforce it, and waive single cases with 'preapproved'."
        )
    every = setup.inventory.settings
    guarded = {each.host for each in every for hook in each.hooks if hook.is_goppi and not hook.inactive}
    for settings in every:
        if settings.host in guarded and setup.enforces("tiers"):
            continue
        fix = f"Narrow it, or run `goppi install {settings.host}` so that irreversible calls wait for approval."
        if settings.never_asks:
            yield finding("no_permission_prompt", settings.host, settings.never_asks, "Every call runs unasked.", fix)
        for rule, at in settings.allowed.items():
            if rule in _ANY_COMMAND or setup.allows_irreversible(rule):
                yield finding("no_permission_prompt", rule, at, f"'{rule}' lets irreversible calls run unasked.", fix)


def _tool_approval(tool: ToolDefinition, setup: AuditedSetup) -> Iterator[Finding]:
    why = setup.why_irreversible(tool)
    if why is None or _has_own_gate(tool, setup):
        return
    fix = f"First ask whether an agent needs it at all. If so, declare it in tools.yaml: {tool.name}: irreversible"
    if (tier := setup.tier_of(tool.name)) in ("read", "reversible"):
        message = f"{tool.name} runs as {tier}, without approval, although {why}."
        yield finding("tier_too_low", tool.name, tool.at, message, fix)
    elif tool.source == "mcp" and setup.policy is None:
        fix = "Ask whether an agent needs it at all. If so, run `goppi init` and start the server with `goppi mcp --`."
        yield finding("ungated_tool", tool.name, tool.at, f"{tool.name} looks irreversible: {why}.", fix)


def _has_own_gate(tool: ToolDefinition, setup: AuditedSetup) -> bool:
    return any(
        hook.decision.always in ("require_approval", "block") and name_matcher(hook.when.tool_name)(tool.bare_name)
        for hook in setup.hooks
        if hook.mode == "enforce" and hook.decision and hook.when and hook.when.tool_name
    )
