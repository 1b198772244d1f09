"""Reads agent and skill definitions as their hosts would, and notes what the hosts would get wrong."""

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
_NOTES = frozenset({"rules", "prompts", "instructions", "chatmodes", "memory"})
_OTHER_KINDS = ("commands", "output-styles", "agent-memory", "ISSUE_TEMPLATE")
_PAGE_KEYS = frozenset({"title", "layout", "sidebar_position", "about", "labels", "argument-hint", "globs", "applyTo"})
_LOOK_LIKE_TOOLS = ("allowedTools", "allowed-tools", "allowed_tools", "tool")
_AGENT_KEYS = frozenset({"tools", "disallowedTools", "allowedTools", "permissionMode"})


def read_markdown_agent(path: Path, inventory: Inventory, in_skill: bool) -> None:
    kind = _kind_of_folder(path.parent)
    if kind == "other" or (in_skill and kind is None):
        return
    found = split_frontmatter(read_text(path))
    if kind is None and _PAGE_KEYS & found.fields.keys() and not _AGENT_KEYS & found.fields.keys():
        return  # A page of a site, a command or a rule.
    name, description = found.text("name"), found.text("description")
    at = Location(str(path), 1, found.key_lines)
    is_prose = in_skill or path.name.lower().startswith(_PROSE)
    if not (name and description) and not (name and _AGENT_KEYS & found.fields.keys()):
        if not is_prose:
            lacks = (
                "its frontmatter lacks 'name' or 'description'"
                if found.present
                else "it has no frontmatter between two --- lines"
            )
            fix = "Start the file with ---, 'name', 'description' and --- again, or move it away from the agents."
            inventory.passed_over.append(finding("not_loaded", path.stem, at, f"{path.name}: {lacks}.", fix))
        if is_prose or kind != "agents" or not (name or description):
            return
    tools = found.names("tools")
    agent = Agent(
        name=name or path.stem,
        host="claude-code",
        at=at,
        description=description or "",
        tools=None if tools and "*" in tools else tools,
        denied_tools=found.names("disallowedTools") or [],
        permission=found.text("permissionMode"),
        ignored_key=next((key for key in _LOOK_LIKE_TOOLS if key in found.fields and tools is None), None),
        hooks=read_hooks(found.fields.get("hooks"), "claude-code", lambda *_: at.of("hooks")),
    )
    inventory.agents.append(agent)
    _note_invalid_yaml(agent.name, at.file, found, inventory)


def _kind_of_folder(folder: Path) -> str | None:
    """Commands, rules and prompts have frontmatter much like an agent's."""
    for each in (folder, *folder.parents[:3]):
        if each.name == "agents":
            return "agents"
        if each.name in _OTHER_KINDS or (each.name in _NOTES and each.parent.name.startswith(".")):
            return "other"
    return None


def misplaced_files(inventory: Inventory) -> list[Finding]:
    """The Markdown files that lie among agents and are none."""
    folders = {Path(agent.at.file).parent for agent in inventory.agents}
    return [
        each
        for each in inventory.passed_over
        if Path(each.file).parent in folders or each.file.endswith(f"/agents/{Path(each.file).name}")
    ]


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
        message = f"{name} was read key by key, but a stricter tool will reject it: {found.error}"
        fix = "Put the value in quotes, or start it with '>-' and indent it on the next line."
        inventory.findings.append(finding("invalid_yaml", name, Location(file, found.error_line), message, fix))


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
