"""Codex's hooks, settings and agents, for `goppi audit`."""

from pathlib import Path
from typing import Any

from goppi.core.errors import ConfigError, Location
from goppi.hosts.auditor import Auditor, add_servers, switch_off
from goppi.hosts.codex.config import toml_or_empty
from goppi.hosts.codex.trust import trust_key, trusted_hash
from goppi.hosts.documents import Document, as_mapping, value_at
from goppi.hosts.inventory import Agent, HostSettings, Inventory
from goppi.system.files import read_text

_NO_SANDBOX = "danger-full-access"


class CodexAuditor(Auditor):
    other_events = "PermissionRequest PostCompact"
    read_only_setting = ("sandbox_mode", 'sandbox_mode = "read-only"')
    private = frozenset("sessions archived_sessions log worktrees memories .tmp tmp".split())
    user_files = ("hooks.json", "config.toml")

    def read(self, path: Path, inventory: Inventory, in_skill: bool) -> bool:
        is_own = "codex" in path.parent.name or path.parent == self.user_folder
        if path.name == "hooks.json" and is_own:
            self._read_hooks_file(Document(path), inventory)
        elif path.name == "config.toml":
            if is_own:
                self._read_config(Document(path), inventory)
        elif path.suffix.lower() == ".toml":
            _read_agent(path, inventory)
        else:
            return False
        return True

    def _read_hooks_file(self, document: Document, inventory: Inventory) -> None:
        fields, at = as_mapping(document.data), document.where()
        hooks = self.read_hooks(fields.get("hooks"), lambda event: document.where(f'"{event}"'))
        if extra := sorted(fields.keys() - {"hooks", "description"}):
            switch_off(hooks, f"Codex discards this whole file because of the key '{extra[0]}'. Remove that key.")
        inventory.settings.append(HostSettings(host=self.host.name, at=at, reach=Path(at.file).parents[1], hooks=hooks))

    def _read_config(self, document: Document, inventory: Inventory) -> None:
        fields = document.data
        declared = {event: groups for event, groups in as_mapping(fields.get("hooks")).items() if event != "state"}
        is_unchecked = fields.get("approval_policy") == "never" and fields.get("sandbox_mode") == _NO_SANDBOX
        inventory.settings.append(
            HostSettings(
                host=self.host.name,
                at=document.where("hooks = false", "hooks=false"),
                reach=Path(document.file).parents[1],
                hooks=self.read_hooks(declared, lambda event: document.where(f"hooks.{event}", event)),
                disables_hooks=value_at(fields, "features", "hooks") is False,
                never_asks=document.where("approval_policy") if is_unchecked else None,
            )
        )
        add_servers(document, "mcp_servers", inventory)
        _read_agent_table(document, inventory)

    def check(self, inventory: Inventory) -> None:
        super().check(inventory)
        own = [each for each in inventory.settings if each.host == self.host.name]
        config = self.user_folder / "config.toml"
        if not any(each.at.file == str(config) for each in own):
            return
        confirmed = value_at(toml_or_empty(config), "hooks", "state")
        for hook in (hook for settings in own for hook in settings.hooks):
            handler, group, index, matcher = hook.place
            known = value_at(confirmed, trust_key(hook.at.file, hook.event, group, index), "trusted_hash")
            if known != trusted_hash(hook.event, handler, matcher):
                switch_off(
                    [hook], "Codex skips a new or changed hook until you trust it. Start Codex there and confirm it."
                )


def _read_agent(path: Path, inventory: Inventory) -> None:
    try:
        document = Document(path)
    except ConfigError:
        if "agents" in path.parts[-4:] or "developer_instructions" in read_text(path):
            raise
        return  # Some other program's TOML.
    if "developer_instructions" in document.data or path.parent.parts[-2:] == (".codex", "agents"):
        _add_agent(str(document.data.get("name") or path.stem), document.data, document, inventory)


def _read_agent_table(config: Document, inventory: Inventory) -> None:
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
        _add_agent(name, {**({} if document is config else document.data), **entry}, document, inventory)


def _add_agent(name: str, fields: dict[str, Any], document: Document, inventory: Inventory) -> None:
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
            is_read_only=sandbox == "read-only",
            unchecked_by=("sandbox_mode", _NO_SANDBOX) if sandbox == _NO_SANDBOX else None,
        )
    )
