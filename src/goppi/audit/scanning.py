"""Walks a project, a home directory or a folder of definitions, and hands each file to its reader."""

import os
from collections.abc import Callable
from pathlib import Path

from goppi.audit import definitions, host_settings, tool_sources
from goppi.audit.inventory import Inventory
from goppi.core.errors import ConfigError, Problem, UsageError

HOST_FOLDERS = (".claude", ".codex", ".agents")

_NEVER_DEFINITIONS = frozenset(
    {".git", ".hg", "node_modules", "site-packages", "__pycache__", ".cache", ".mypy_cache", ".tox", ".venv", ".npm"}
)
# What the hosts and goppi keep for themselves: transcripts, caches and second copies of the project.
_PRIVATE = {
    ".claude": {"projects", "worktrees", "file-history", "todos", "debug", "agent-memory", "backups", "sessions"},
    ".codex": {"sessions", "archived_sessions", "log", "worktrees", "memories", ".tmp", "tmp"},
    "plugins": {"marketplaces"},
    "agent-harness": {"runs", "provider-adapters", "fixtures"},
}


def scan(path: Path, home: Path, inventory: Inventory) -> None:
    if path.is_file():
        _read_named_file(path, inventory)
    elif path == home:
        # The projects under a home directory are audited one at a time, not as part of it.
        for name in HOST_FOLDERS:
            if (path / name).is_dir():
                _walk(path / name, inventory, set())
        if (path / ".claude.json").is_file():
            read_file(path / ".claude.json", inventory)
    else:
        _walk(path, inventory, set())


def _read_named_file(path: Path, inventory: Inventory) -> None:
    """The user expects something in it, so finding nothing is worth saying."""
    if path.suffix.lower() == ".md":
        return read_file(path, inventory)
    reader = _reader_for(path) or (tool_sources.read_tools_yaml if path.suffix in (".yaml", ".yml") else None)
    if reader is None:
        kinds = "a definition (.md, .toml), settings, tools.yaml, Python tools or a tool list (.json)"
        raise UsageError(f"{path} is not a file that an audit reads. Name a folder, {kinds}.")
    if reader is tool_sources.read_if_tool_list:
        reader = tool_sources.read_tool_list
    try:
        reader(path, inventory)
    except ConfigError as error:
        inventory.unreadable.extend(error.problems)


def read_file(path: Path, inventory: Inventory, in_skill: bool = False) -> None:
    try:
        if path.name.lower() == "skill.md":
            definitions.read_skill(path, inventory)
        elif path.suffix.lower() == ".md":
            definitions.read_markdown_agent(path, inventory, in_skill)
        elif reader := _reader_for(path):
            reader(path, inventory)
    except ConfigError as error:
        inventory.unreadable.extend(error.problems)


def _reader_for(path: Path) -> Callable[[Path, Inventory], None] | None:
    if path.name in ("settings.json", "settings.local.json", "hooks.json"):
        return host_settings.read_json_settings
    if path.name in (".mcp.json", ".claude.json"):
        return host_settings.read_server_list
    if path.name == "config.toml":
        return host_settings.read_codex_config
    if path.name in ("tools.yaml", "tools.yml"):
        return tool_sources.read_tools_yaml
    return {
        ".toml": definitions.read_codex_agent,
        ".py": tool_sources.read_python_tools,
        ".json": tool_sources.read_if_tool_list,
    }.get(path.suffix.lower())


def _walk(top: Path, inventory: Inventory, seen: set[str]) -> None:
    links: list[Path] = []
    waiting = [(top, False)]
    # Links come last, so that a folder which is also reached directly is reported under its own path.
    while waiting or links:
        folder, in_skill = waiting.pop() if waiting else (links.pop(), False)
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        entries = _entries(folder, inventory)
        in_skill = in_skill or any(entry.name.lower() == "skill.md" for entry in entries)
        if folder.name == "agent-harness" or any(entry.name == "harness.yaml" for entry in entries):
            inventory.workspaces.append(folder)
        for entry in entries:
            path = folder / entry.name
            if not os.path.isdir(entry):
                if os.path.isfile(entry) or (entry.is_symlink() and path.suffix == ".md" and not path.exists()):
                    read_file(path, inventory, in_skill)
            elif entry.is_symlink():
                if not {*HOST_FOLDERS, "agents", "skills"}.isdisjoint(path.parts[-3:]):
                    links.append(path)
            elif entry.name not in _NEVER_DEFINITIONS and entry.name not in _PRIVATE.get(folder.name, ()):
                waiting.append((path, in_skill and entry.name not in HOST_FOLDERS))


def _entries(folder: Path, inventory: Inventory) -> list[os.DirEntry[str]]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        inventory.unreadable.append(Problem(str(folder), 0, f"the folder cannot be listed ({error.strerror})."))
        return []
    return [] if any(entry.name == "pyvenv.cfg" for entry in entries) else entries
