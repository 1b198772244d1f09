"""Copilot CLI's hooks, settings and agents, for `goppi audit`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from goppi.core.errors import Location
from goppi.hosts.auditor import Auditor, add_servers, note_invalid_yaml, switch_off
from goppi.hosts.copilot_cli.codec import native_event
from goppi.hosts.copilot_cli.setup import is_trusted
from goppi.hosts.copilot_cli.tools import BORROWED_NAMES, PORTABLE_NAMES, mcp_name
from goppi.hosts.documents import Document, as_list, as_mapping
from goppi.hosts.inventory import Agent, HostHook, HostSettings, Inventory
from goppi.system.files import read_text
from goppi.workspace.frontmatter import split_frontmatter

_ALIASES = {
    **{name.lower(): own for name, own in BORROWED_NAMES.items()},
    **dict.fromkeys(("execute", "shell"), "bash"),
    **dict.fromkeys(("multiedit", "notebookedit"), "edit"),
    "notebookread": "view",
    "search": "grep",
    "web": "web_fetch",
    "todo": "update_todo",
    "custom-agent": "task",
}
"""What an agent's `tools` may call the built-in ones."""


class CopilotCliAuditor(Auditor):
    other_events = "permissionRequest notification preMcpToolCall userPromptTransformed"
    tool_names = PORTABLE_NAMES
    private = frozenset("session-state history-session-state logs pkg ide marketplace-cache".split())
    user_files = ("settings.json", "hooks/*.json")

    def read(self, path: Path, inventory: Inventory, in_skill: bool) -> bool:
        folder = next(filter(self._is_own, path.parents[:2]), None)
        match path.relative_to(folder).parts if folder else ():
            case ("hooks", _) if folder and path.suffix == ".json":
                self._read_settings(Document(path), folder, inventory, disables_others=False)
            case ("copilot", "settings.json" | "settings.local.json") | ("settings.json",) if folder:
                if folder.name != ".github" or path.parent != folder:
                    self._read_settings(Document(path, has_comments=True), folder, inventory, disables_others=True)
            case ("mcp-config.json" | "mcp.json",):
                add_servers(Document(path), "mcpServers", inventory)
            case ("agents", _) if path.suffix == ".md":
                self._read_agent(path, inventory)
            case _:
                return False
        return True

    def _is_own(self, folder: Path) -> bool:
        return folder.name in (".github", ".copilot") or folder == self.user_folder

    def _read_settings(self, document: Document, folder: Path, inventory: Inventory, disables_others: bool) -> None:
        fields, at = as_mapping(document.data), document.where('"disableAllHooks"')
        hooks = self._hooks(fields.get("hooks"), lambda event: document.where(f'"{event}"'))
        is_disabled = fields.get("disableAllHooks") is True
        if is_disabled:
            switch_off(hooks, f"{at} switches them off. Remove that setting.")
        reach = folder.parent if folder.name == ".github" else None
        for hook in hooks:
            self.read_scripts(hook, reach)
        disables = is_disabled and disables_others
        inventory.settings.append(
            HostSettings(host=self.host.name, at=at, reach=reach, hooks=hooks, disables_hooks=disables)
        )

    def _hooks(self, declared: Any, where: Callable[[str], Location]) -> list[HostHook]:
        """It also takes Claude Code's event names, and handlers in groups."""
        hooks = []
        for event, entries in as_mapping(declared).items():
            for entry in map(as_mapping, as_list(entries)):
                for handler in map(as_mapping, as_list(entry.get("hooks")) or [entry]):
                    command = handler.get("bash") or handler.get("command") or handler.get("powershell")
                    given = handler | {"command": command}
                    hooks.append(self.hook(native_event(event), given, entry.get("matcher"), where(event)))
        return hooks

    def _read_agent(self, path: Path, inventory: Inventory) -> None:
        found = split_frontmatter(read_text(path))
        if not found.present and not path.name.endswith(".agent.md"):
            return
        at, listed = Location(str(path), 1, found.key_lines), found.names("tools")
        agent = Agent(
            name=found.text("name") or path.stem.removesuffix(".agent"),
            host=self.host.name,
            at=at,
            description=found.text("description") or "",
            tools=None if listed is None or "*" in listed else list(dict.fromkeys(map(_tool_named, listed))),
            hooks=self._hooks(found.fields.get("hooks"), lambda _: at.of("hooks")),
            is_bare=not found.present,
        )
        inventory.agents.append(agent)
        inventory.servers |= dict.fromkeys(as_mapping(found.fields.get("mcp-servers")), at.of("mcp-servers"))
        note_invalid_yaml(agent.name, at.file, found, inventory)

    def check(self, inventory: Inventory) -> None:
        super().check(inventory)
        if not (self.user_folder / "config.json").exists():  # It has never run here, as on a build machine.
            return
        for settings in inventory.settings:
            if settings.host == self.host.name and settings.reach and not is_trusted(settings.reach, self.user_folder):
                switch_off(settings.hooks, f"Copilot CLI does not trust {settings.reach}. Start it there and trust it.")


def _tool_named(listed: str) -> str:
    """SERVER/TOOL is an MCP tool, unless it is one tool out of a built-in set."""
    first, _, tool = listed.partition("/")
    return _ALIASES.get(first.lower()) or mcp_name(listed, {"mcpServerName": first, "mcpToolName": tool})
