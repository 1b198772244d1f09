"""Every kind of finding: how much it matters, and the checklist point that it counts against."""

from typing import Literal

from msgspec import Struct

from goppi.core.errors import Location

Severity = Literal["high", "medium", "low"]


class Finding(Struct):
    code: str
    severity: Severity
    title: str
    """The same for every finding with this code."""
    point: int | None
    """The checklist point that it counts against."""
    subject: str
    message: str
    fix: str
    file: str
    line: int


# Most urgent first. Giving a tool (point 5) comes before gating it (point 4): a tool not given needs no gate.
_KINDS: dict[str, tuple[Severity, int | None, str]] = {
    "unreadable": ("high", None, "Files that could not be read"),
    "forbidden_tool": ("high", 5, "Agents that are given a forbidden tool"),
    "ignored_tools_key": ("high", 5, "Agents that look restricted but get every tool"),
    "inherits_every_tool": ("high", 5, "Agents that get every tool"),
    "reader_can_write": ("high", 5, "Agents meant to read that can change things"),
    "no_permission_prompt": ("high", 4, "Settings that skip permission prompts"),
    "tier_too_low": ("high", 4, "Tools that look irreversible but are declared safer"),
    "approval_switched_off": ("high", 4, "Irreversible calls that run without approval"),
    "inactive_hook": ("high", None, "Hooks that are declared but inactive"),
    "risky_call": ("medium", None, "Calls in past sessions that the policy would have stopped"),
    "not_loaded": ("medium", None, "Files that the host will not load"),
    "shell_but_no_editor": ("medium", 5, "Agents that look read-only but have a shell"),
    "ungated_tool": ("medium", 4, "Irreversible tools with no approval rule"),
    "background_gate": ("medium", None, "Gates that cannot block"),
    "no_call_cap": ("medium", 7, "No cap on consecutive calls"),
    "catch_all_tool": ("medium", 2, "Catch-all tools"),
    "agent_retries": ("medium", 6, "Transient errors left to the agent"),
    "similar_names": ("medium", None, "Look-alike names"),
    "vague_description": ("medium", None, "Vague descriptions"),
    "too_many_parameters": ("medium", None, "Tools with too many parameters"),
    "invalid_yaml": ("medium", None, "Frontmatter that is not valid YAML"),
    "duplicate_name": ("medium", None, "Names that are defined twice"),
    "shared_tools": ("medium", 8, "Subagents that share their tools"),
    "no_boundary": ("medium", 1, "Descriptions that do not say what the tool is not for"),
    "unbacked_instruction": ("low", None, "Rules in instruction files that no hook is shown to back"),
    "unbacked_rule": ("low", None, "Skill rules that no hook is shown to back"),
    "split_agent": ("low", None, "Work that would do better in its own subagent"),
    "merge_agents": ("low", None, "Subagents that could be one"),
    "always_registered": ("low", 3, "Tools that are always registered"),
    "unknown_tool": ("low", None, "Tool names that the host does not know"),
    "server_not_inspected": ("low", None, "MCP servers that were not inspected"),
}
RANK = {code: rank for rank, code in enumerate(_KINDS)}


def finding(code: str, subject: str, at: Location, message: str, fix: str) -> Finding:
    severity, point, title = _KINDS[code]
    return Finding(code, severity, title, point, subject, message, fix, at.file, at.line or 1)
