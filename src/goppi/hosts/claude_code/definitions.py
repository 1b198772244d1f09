"""Reads an agent's definition as Claude Code would, and notes why it would not load one."""

import re
from collections import Counter
from pathlib import Path

from goppi.core.errors import Location
from goppi.hosts.auditor import QUOTE_IT, Auditor, note_invalid_yaml
from goppi.hosts.inventory import Agent, Inventory, Remark
from goppi.system.files import read_text
from goppi.workspace.frontmatter import Frontmatter, split_frontmatter

_PROSE = ("readme", "claude.", "agents.", "changelog", "license", "contributing", "index.")
_NOTES = frozenset({"rules", "prompts", "instructions", "chatmodes", "memory", "skills"})
_OTHER_KINDS = ("commands", "output-styles", "agent-memory", "ISSUE_TEMPLATE")
_PAGE_KEYS = frozenset({"title", "layout", "sidebar_position", "about", "labels", "argument-hint", "globs", "applyTo"})
_LOOK_LIKE_TOOLS = ("allowedTools", "allowed-tools", "allowed_tools", "tool")
_AGENT_KEYS = frozenset({"tools", "disallowedTools", "allowedTools", "permissionMode"})
_UNCHECKED = ("permissionMode", "bypassPermissions")
_PROMPT = re.compile(
    r"^\W*(You are|You're|당신은|너는)\s|^#+ *(Role|System Prompt|역할)\b", re.IGNORECASE | re.MULTILINE
)
_STRAY_LINE = re.compile(r"(?![\w.-]+:|[\s#\]}-])\S")


def read_agent(auditor: Auditor, path: Path, inventory: Inventory, in_skill: bool) -> None:
    kind = "agents" if in_skill and path.parent.name == "agents" else _kind_of_folder(path.parent)
    if kind == "other" or (in_skill and kind is None):
        return
    text = read_text(path)
    found = split_frontmatter(text)
    if kind is None and _PAGE_KEYS & found.fields.keys() and not _AGENT_KEYS & found.fields.keys():
        return  # A page of a site, a command or a rule.
    name, description = found.text("name"), found.text("description")
    at = Location(str(path), 1, found.key_lines)
    is_declared = bool(name and (description or _AGENT_KEYS & found.fields.keys()))
    if not is_declared and (in_skill or path.name.lower().startswith(_PROSE)):
        return
    is_agent = is_declared or (kind == "agents" and bool(name or description or _PROMPT.search(text[:4000])))
    if in_skill and not any((folder / ".claude-plugin").is_dir() for folder in path.parents[1:3]):
        message = f"{path.name} lies inside a skill, where Claude Code does not look for agents."
        inventory.remarks.append(Remark("not_loaded", name or "", at, message, "Move it to .claude/agents/."))
        return
    if fault := _why_not_loaded(text, found):
        message = f"Claude Code does not load {path.name}: {fault[0]}."
        noted = Remark("not_loaded", name or path.stem, at, message, fault[1])
        (inventory.remarks if is_agent else inventory.passed_over).append(noted)
    if is_agent:
        inventory.agents.append(agent := _agent(auditor, name or path.stem, found, at))
        note_invalid_yaml(agent.name, at.file, found, inventory)


def _agent(auditor: Auditor, name: str, found: Frontmatter, at: Location) -> Agent:
    tools = found.names("tools")
    return Agent(
        name=name,
        host="claude-code",
        at=at,
        description=found.text("description") or "",
        tools=None if tools and "*" in tools else tools,
        denied_tools=found.names("disallowedTools") or [],
        unchecked_by=_UNCHECKED if found.text(_UNCHECKED[0]) == _UNCHECKED[1] else None,
        ignored_key=next((key for key in _LOOK_LIKE_TOOLS if key in found.fields and tools is None), None),
        hooks=auditor.read_hooks(found.fields.get("hooks"), lambda *_: at.of("hooks")),
        is_bare=not found.present,
    )


def _why_not_loaded(text: str, found: Frontmatter) -> tuple[str, str] | None:
    """The cause and its fix. Claude Code repairs an unquoted value, but only one that keeps to its line."""
    if not found.present or not text.startswith("---"):
        fix = "Start the file with ---, 'name', 'description' and --- again, or move it away from the agents."
        return "it does not start with frontmatter", fix
    if missing := [key for key in ("name", "description") if not found.text(key)]:
        return f"its frontmatter has no '{missing[0]}'", "Add 'name' and 'description'."
    if found.error and any(map(_STRAY_LINE.match, text.split("\n")[1 : found.body_line - 2])):
        return "a value in its frontmatter runs on over lines that are not indented", QUOTE_IT
    return None


def _kind_of_folder(folder: Path) -> str | None:
    """Commands, rules and prompts have frontmatter much like an agent's. Within a host's folder, the top one tells."""
    nearby = (folder, *folder.parents[:3])
    for each in sorted(nearby, key=lambda each: not each.parent.name.endswith("claude")):
        if each.name == "agents":
            return "agents"
        is_in_hidden = each.parent.name.startswith(".")
        if each.name in _OTHER_KINDS or (each.name in _NOTES and is_in_hidden):
            return "other"
    return None


def misplaced_files(inventory: Inventory) -> list[Remark]:
    """The Markdown files that lie among agents and are none."""
    agents = Counter(Path(agent.at.file).parent for agent in inventory.agents)
    others = Counter(Path(each.at.file).parent for each in inventory.passed_over)
    among_agents = {
        folder for folder in others if agents[folder] >= others[folder] or _kind_of_folder(folder) == "agents"
    }
    return [each for each in inventory.passed_over if Path(each.at.file).parent in among_agents]
