"""Reads agent and skill definitions as their hosts would, and notes what the hosts would get wrong."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from goppi.audit.documents import Document, as_mapping
from goppi.audit.findings import finding
from goppi.audit.host_hooks import read_hooks
from goppi.audit.inventory import Agent, Finding, Inventory, SkillFile
from goppi.core.errors import ConfigError, Location
from goppi.system.files import read_text
from goppi.workspace.frontmatter import Frontmatter, split_frontmatter

_PROSE = ("readme", "claude.", "agents.", "changelog", "license", "contributing", "index.")
_NOTES = frozenset({"rules", "prompts", "instructions", "chatmodes", "memory", "skills"})
_OTHER_KINDS = ("commands", "output-styles", "agent-memory", "ISSUE_TEMPLATE")
_PAGE_KEYS = frozenset({"title", "layout", "sidebar_position", "about", "labels", "argument-hint", "globs", "applyTo"})
_LOOK_LIKE_TOOLS = ("allowedTools", "allowed-tools", "allowed_tools", "tool")
_AGENT_KEYS = frozenset({"tools", "disallowedTools", "allowedTools", "permissionMode"})
_PROMPT = re.compile(
    r"^\W*(You are|You're|당신은|너는)\s|^#+ *(Role|System Prompt|역할)\b", re.IGNORECASE | re.MULTILINE
)
_STRAY_LINE = re.compile(r"(?![\w.-]+:|[\s#\]}-])\S")
_QUOTE_IT = "Put the value in quotes, or start it with '>-' and indent it on the next line."


def read_markdown_agent(path: Path, inventory: Inventory, in_skill: bool) -> None:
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
        inventory.findings.append(finding("not_loaded", name or "", at, message, "Move it to .claude/agents/."))
        return
    if fault := _why_not_loaded(text, found):
        message = f"Claude Code does not load {path.name}: {fault[0]}."
        noted = finding("not_loaded", name or path.stem, at, message, fault[1])
        (inventory.findings if is_agent else inventory.passed_over).append(noted)
    if is_agent:
        inventory.agents.append(agent := _markdown_agent(name or path.stem, found, at))
        _note_invalid_yaml(agent.name, at.file, found, inventory)


def _markdown_agent(name: str, found: Frontmatter, at: Location) -> Agent:
    tools = found.names("tools")
    return Agent(
        name=name,
        host="claude-code",
        at=at,
        description=found.text("description") or "",
        tools=None if tools and "*" in tools else tools,
        denied_tools=found.names("disallowedTools") or [],
        permission=found.text("permissionMode"),
        ignored_key=next((key for key in _LOOK_LIKE_TOOLS if key in found.fields and tools is None), None),
        hooks=read_hooks(found.fields.get("hooks"), "claude-code", lambda *_: at.of("hooks")),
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
        return "a value in its frontmatter runs on over lines that are not indented", _QUOTE_IT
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


def misplaced_files(inventory: Inventory) -> list[Finding]:
    """The Markdown files that lie among agents and are none."""
    agents = Counter(Path(agent.at.file).parent for agent in inventory.agents)
    others = Counter(Path(each.file).parent for each in inventory.passed_over)
    among_agents = {
        folder for folder in others if agents[folder] >= others[folder] or _kind_of_folder(folder) == "agents"
    }
    return [each for each in inventory.passed_over if Path(each.file).parent in among_agents]


def read_skill(path: Path, inventory: Inventory) -> None:
    found = split_frontmatter(read_text(path))
    at = Location(str(path), 1, found.key_lines)
    name = found.text("name") or path.parent.name
    hooks = read_hooks(found.fields.get("hooks"), "claude-code", lambda *_: at.of("hooks"))
    inventory.skills.append(SkillFile(name=name, at=at, body=found.body, body_line=found.body_line, hooks=hooks))
    _note_invalid_yaml(name, at.file, found, inventory)
    if path.parts[-5:-3] == (".claude", "skills"):
        message = f"{name} lies one folder too deep, where Claude Code does not look."
        fix = f"Move it to .claude/skills/{path.parent.name}/SKILL.md."
        inventory.findings.append(finding("not_loaded", name, at, message, fix))


def _note_invalid_yaml(name: str, file: str, found: Frontmatter, inventory: Inventory) -> None:
    if found.error:
        cause = found.error.removeprefix("invalid YAML: ").partition(". ")[0].removesuffix(".")
        message = f"{name} was read key by key, but a stricter tool will reject it: {cause}."
        inventory.findings.append(finding("invalid_yaml", name, Location(file, found.error_line), message, _QUOTE_IT))


def read_codex_agent(path: Path, inventory: Inventory) -> None:
    try:
        document = Document(path)
    except ConfigError:
        if "agents" in path.parts[-4:] or "developer_instructions" in read_text(path):
            raise
        return  # Some other program's TOML.
    if "developer_instructions" in document.data or path.parent.parts[-2:] == (".codex", "agents"):
        add_codex_agent(str(document.data.get("name") or path.stem), document.data, document, inventory)


def read_codex_agent_table(config: Document, inventory: Inventory) -> None:
    """`[agents.NAME]` in config.toml names an agent and may point to its file. Scalars there are not agents."""
    for name, entry in as_mapping(config.data.get("agents")).items():
        if not isinstance(entry, dict):
            continue
        document = config
        if isinstance(entry.get("config_file"), str):
            try:
                document = Document((Path(config.file).parent / entry["config_file"]).resolve())
            except ConfigError as error:
                inventory.unreadable.extend(error.problems)
        add_codex_agent(name, {**({} if document is config else document.data), **entry}, document, inventory)


def add_codex_agent(name: str, fields: dict[str, Any], document: Document, inventory: Inventory) -> None:
    is_own_file = not document.file.endswith("/config.toml")
    if is_own_file and any(agent.at.file == document.file for agent in inventory.agents):
        return
    lines = {key: document.where(f"{key} =", f"{key}=").line for key in ("description", "sandbox_mode")}
    line = 1 if is_own_file else document.where(f"[agents.{name}]").line
    sandbox = fields.get("sandbox_mode")
    inventory.agents.append(
        Agent(
            name=name,
            host="codex",
            at=Location(document.file, line, lines if is_own_file else None),
            description=str(fields.get("description") or ""),
            permission=sandbox if isinstance(sandbox, str) else None,
        )
    )
