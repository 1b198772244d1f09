"""OpenCode's settings, plug-ins and agents, for `goppi audit`."""

import fnmatch
from pathlib import Path
from typing import Any

from goppi.core.errors import Location
from goppi.hosts.auditor import Auditor, add_servers, note_invalid_yaml, switch_off
from goppi.hosts.documents import Document, as_mapping
from goppi.hosts.inventory import Agent, HostHook, HostSettings, Inventory
from goppi.hosts.opencode.config import CONFIG_NAMES
from goppi.hosts.opencode.setup import is_ours, switches_set
from goppi.system.files import read_text
from goppi.workspace.frontmatter import split_frontmatter

_BUILT_IN_AGENTS = ("build", "plan", "general", "explore", "title", "summary", "compaction")
_SCRIPTS = (".js", ".ts", ".mjs", ".cjs", ".mts")


class OpencodeAuditor(Auditor):
    read_only_setting = ("permission", "permission: {edit: deny, bash: deny}")
    user_files = (*CONFIG_NAMES, "plugin/*", "plugins/*")

    def read(self, path: Path, inventory: Inventory, in_skill: bool) -> bool:
        folder = next((each for each in path.parents if each.name == ".opencode" or each == self.user_folder), None)
        kind, *below = path.relative_to(folder).parts if folder else ("",)
        if path.name in CONFIG_NAMES:
            self._read_config(Document(path, has_comments=True), folder, inventory)
        elif folder and kind in ("plugin", "plugins") and len(below) == 1 and path.suffix in _SCRIPTS:
            self._read_plugin(path, folder, inventory)
        elif kind in ("agent", "agents", "mode", "modes") and path.suffix == ".md":
            found = split_frontmatter(read_text(path))
            name = found.text("name") or "/".join(below).removesuffix(".md")
            note_invalid_yaml(name, str(path), found, inventory)
            self._add_agent(name, found.fields, Location(str(path), 1, found.key_lines), inventory)
        else:
            return kind in ("command", "commands") and path.suffix == ".md"  # No agents, though they look like some.
        return True

    def _reach(self, folder: Path) -> Path | None:
        return None if folder in (self.user_folder, self.home / ".opencode") else folder.parent

    def _read_config(self, document: Document, folder: Path | None, inventory: Inventory) -> None:
        fields = as_mapping(document.data)
        rules = _rules(fields, "bash")
        inventory.settings.append(
            HostSettings(
                host=self.host.name,
                at=document.where(),
                reach=self._reach(folder) if folder else Path(document.file).parent,
                never_asks=document.where('"permission"') if set(rules.values()) == {"allow"} else None,
                allowed={
                    f"bash({pattern})": document.where(f'"{pattern}"')
                    for pattern, action in rules.items()
                    if action == "allow" and pattern != "*" and rules.get("*") in ("ask", "deny")
                },
            )
        )
        add_servers(document, "mcp", inventory)
        for name, agent in as_mapping(fields.get("agent")).items():
            if name not in _BUILT_IN_AGENTS:
                self._add_agent(name, as_mapping(agent), document.where(f'"{name}"'), inventory, fields)

    def _read_plugin(self, path: Path, folder: Path, inventory: Inventory) -> None:
        text, hooks = read_text(path), []
        for event in self.events:
            if (offset := text.find(event)) >= 0 and ("." in event or is_ours(text)):
                at = Location(str(path), text.count("\n", 0, offset) + 1)
                command = f"goppi hook {self.host.name}" if is_ours(text) else path.name
                step = self.host.session.handlers[event]
                hooks.append(HostHook(event=event, step=step, matcher="", command=command, at=at, script=text))
        if path.suffix not in (".js", ".ts"):
            switch_off(hooks, "OpenCode loads only .js and .ts files from this folder. Rename it.")
        for name in switches_set(self.environ, "user" if self._reach(folder) is None else "project"):
            switch_off(hooks, f"{name} is set, so OpenCode leaves the plug-in out. Unset it.")
        at = Location(str(path), 1)
        inventory.settings.append(HostSettings(host=self.host.name, at=at, reach=self._reach(folder), hooks=hooks))

    def _add_agent(
        self, name: str, fields: dict[str, Any], at: Location, inventory: Inventory, above: dict[str, Any] | None = None
    ) -> None:
        if fields.get("disable") is True:
            return
        layers = [above or {}, fields]
        is_read_only = all(_action(layers, tool) in ("deny", "ask") for tool in ("edit", "bash"))
        description = str(fields.get("description") or "")
        agent = Agent(name=name, host=self.host.name, at=at, description=description, is_read_only=is_read_only)
        inventory.agents.append(agent)


def _rules(fields: dict[str, Any], tool: str) -> dict[str, Any]:
    """The action by pattern. `tools: {NAME: false}` is the older way to deny one, and the last rule wins."""
    older = {
        "edit" if name in ("write", "patch") else name: "allow" if is_on else "deny"
        for name, is_on in as_mapping(fields.get("tools")).items()
    }
    permission = fields.get("permission")
    given = {"*": permission} if isinstance(permission, str) else as_mapping(permission)
    rules: dict[str, Any] = {}
    for name, rule in (*older.items(), *given.items()):
        if fnmatch.fnmatchcase(tool, str(name)):
            rules = rules | rule if isinstance(rule, dict) else {"*": rule}
    return {str(pattern): str(action) for pattern, action in rules.items()}


def _action(layers: list[dict[str, Any]], tool: str) -> str:
    """For a call that no narrower pattern matches."""
    return str(next((rules["*"] for layer in reversed(layers) if "*" in (rules := _rules(layer, tool))), "allow"))
