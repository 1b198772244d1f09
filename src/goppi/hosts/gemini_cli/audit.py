"""Gemini CLI's settings and agents, for `goppi audit`."""

import re
from pathlib import Path

from goppi.core.errors import Location
from goppi.hosts.auditor import Auditor, add_servers, note_invalid_yaml, switch_off
from goppi.hosts.documents import Document, as_list, as_mapping, value_at
from goppi.hosts.gemini_cli import settings
from goppi.hosts.gemini_cli.tools import PORTABLE_NAMES
from goppi.hosts.inventory import Agent, HostSettings, Inventory, Remark
from goppi.system.files import read_text
from goppi.workspace.frontmatter import split_frontmatter

_AGENT_KEYS = frozenset(
    "kind name description display_name tools mcp_servers model temperature max_turns timeout_mins".split()
)


class GeminiCliAuditor(Auditor):
    other_events = "BeforeToolSelection PreCompress Notification"
    tool_names = PORTABLE_NAMES
    private = frozenset("tmp history antigravity worktrees".split())
    user_files = ("settings.json",)

    def read(self, path: Path, inventory: Inventory, in_skill: bool) -> bool:
        is_extensions = (path.parent.parent / "gemini-extension.json").is_file()
        if path.parts[-2:] == (".gemini", "settings.json") or (is_extensions and self._has_own_events(path)):
            self._read_settings(Document(path, has_comments=True), inventory)
        elif path.name == "gemini-extension.json":
            add_servers(Document(path), "mcpServers", inventory)
        elif path.suffix == ".md" and path.parts[-3:-1] == (".gemini", "agents"):
            self._read_agent(path, inventory)
        else:
            return False
        return True

    def _has_own_events(self, path: Path) -> bool:
        """One folder can be an extension here and another host's plugin, and both keep hooks in this file."""
        return path.match("hooks/hooks.json") and any(word in read_text(path) for word in ('"Before', '"After'))

    def _read_settings(self, document: Document, inventory: Inventory) -> None:
        fields = as_mapping(document.data)
        declared = {
            key: value for key, value in as_mapping(fields.get("hooks")).items() if key not in settings.NOT_EVENTS
        }
        allowed = as_list(value_at(fields, "tools", "allowed"))
        inventory.settings.append(
            HostSettings(
                host=self.host.name,
                at=document.where('"hooksConfig"'),
                reach=Path(document.file).parents[1],
                hooks=self.read_hooks(declared, lambda event: document.where(f'"{event}"')),
                disables_hooks=value_at(fields, "hooksConfig", "enabled") is False,
                allowed={_as_pattern(str(rule)): document.where(f'"{rule}"') for rule in allowed},
            )
        )
        add_servers(document, "mcpServers", inventory)

    def _read_agent(self, path: Path, inventory: Inventory) -> None:
        if path.name.startswith("_"):  # Gemini CLI passes these over.
            return
        found = split_frontmatter(read_text(path))
        name, at = found.text("name") or path.stem, Location(str(path), 1, found.key_lines)
        if found.text("kind") == "remote" or "agent_card_url" in found.fields:
            return  # It runs elsewhere, with tools that no file here lists.
        missing = [key for key in ("name", "description") if not found.text(key)]
        unknown = sorted(found.fields.keys() - _AGENT_KEYS)
        if missing or unknown:
            cause = f"has no '{missing[0]}'" if missing else f"has the unknown key '{unknown[0]}'"
            message = f"Gemini CLI does not load {path.name}: its frontmatter {cause}."
            inventory.remarks.append(Remark("not_loaded", name, at, message, "Add it." if missing else "Remove it."))
        note_invalid_yaml(name, at.file, found, inventory)
        tools = found.names("tools")
        inventory.agents.append(
            Agent(
                name=name,
                host=self.host.name,
                at=at,
                description=found.text("description") or "",
                tools=None if tools is None or "*" in tools else list(map(_portable, tools)),
                is_bare=not found.present,
            )
        )

    def check(self, inventory: Inventory) -> None:
        super().check(inventory)
        for each in (each for each in inventory.settings if each.host == self.host.name):
            layers = settings.layers_for(each.reach or self.user_folder.parent, self.environ)
            disabled = [name for _, found in layers for name in as_list(value_at(found, "hooksConfig", "disabled"))]
            named = [hook for hook in each.hooks if (hook.place[0].get("name") or hook.command) in disabled]
            switch_off(named, "hooksConfig.disabled lists it. Take it off that list.")
            # A build machine has no record of trust.
            is_used_here = (self.user_folder / "trustedFolders.json").exists()
            if each.reach and is_used_here and not settings.is_trusted(each.reach, self.environ):
                switch_off(each.hooks, f"Gemini CLI does not trust {each.reach} yet. Start it there and trust it.")


def _portable(tool: str) -> str:
    """Gemini CLI too takes the first underscore for the end of a server's name."""
    return re.sub(r"^mcp_(?:([^_]+)_)?", lambda found: f"mcp__{found[1] or '*'}__", tool)


def _as_pattern(rule: str) -> str:
    """The words in brackets allow every command that starts with them."""
    return re.sub(r"\)$", " *)", _portable(rule))
