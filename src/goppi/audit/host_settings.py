"""Reads the hosts' settings, and works out which declared hooks will not run."""

import os.path
import re
from collections.abc import Mapping
from pathlib import Path

from goppi.audit.definitions import read_codex_agent_table
from goppi.audit.documents import Document, as_list, as_mapping
from goppi.audit.host_hooks import read_hooks, read_scripts, switch_off
from goppi.audit.inventory import Agent, Host, HostSettings, Inventory
from goppi.core.errors import ConfigError
from goppi.hosts.claude_code.diagnosis import invalid_by_schema
from goppi.system.files import read_text

_CLAUDE_SETTING = re.compile(r'"(PreToolUse|PostToolUse|SubagentSt\w+|Stop|disableAllHooks|defaultMode|Bash(\(.*)?)"')


def read_json_settings(path: Path, inventory: Inventory) -> None:
    folder = path.parent.name
    host: Host = "codex" if folder.endswith("codex") else "claude-code"
    is_hosts_own = folder.endswith(("codex", "claude")) or (folder, path.name) == ("hooks", "hooks.json")
    # Editors and other agents use the same file names.
    if not is_hosts_own and (folder.startswith(".") or not _CLAUDE_SETTING.search(read_text(path))):
        return
    document = Document(path)
    fields = as_mapping(document.data)
    hooks = read_hooks(fields.get("hooks"), host, lambda event: document.where(f'"{event}"'))
    if host == "codex" and (extra := sorted(fields.keys() - {"hooks", "description"})):
        switch_off(hooks, f"Codex discards this whole file because of the key '{extra[0]}'. Remove that key.")
    if host == "claude-code" and (cause := invalid_by_schema(path)):
        switch_off(hooks, f"Claude Code drops every hook in this file over one value ({cause}). Correct that value.")
    permissions = as_mapping(fields.get("permissions"))
    bypasses = permissions.get("defaultMode") == "bypassPermissions"
    inventory.settings.append(
        HostSettings(
            host=host,
            at=document.where('"disableAllHooks"'),
            reach=path.parent.parent if is_hosts_own else path.parent,
            hooks=hooks,
            disables_hooks=fields.get("disableAllHooks") is True,
            never_asks=document.where('"defaultMode"') if bypasses else None,
            allowed={str(rule): document.where(f'"{rule}"') for rule in as_list(permissions.get("allow"))},
        )
    )


def read_codex_config(path: Path, inventory: Inventory) -> None:
    if "codex" not in path.parent.name:
        return
    document = Document(path)
    fields = document.data
    is_unchecked = fields.get("approval_policy") == "never" and fields.get("sandbox_mode") == "danger-full-access"
    inventory.settings.append(
        HostSettings(
            host="codex",
            at=document.where("hooks = false", "hooks=false"),
            reach=path.parent.parent,
            hooks=read_hooks(fields.get("hooks"), "codex", lambda event: document.where(f"hooks.{event}", event)),
            disables_hooks=as_mapping(fields.get("features")).get("hooks") is False,
            never_asks=document.where("approval_policy") if is_unchecked else None,
            trusted_hooks=as_mapping(as_mapping(fields.get("hooks")).get("state")),
        )
    )
    inventory.servers |= {name: document.where(f"mcp_servers.{name}") for name in as_mapping(fields.get("mcp_servers"))}
    read_codex_agent_table(document, inventory)


def read_server_list(path: Path, inventory: Inventory) -> None:
    document = Document(path)
    servers = as_mapping(as_mapping(document.data).get("mcpServers"))
    inventory.servers |= {name: document.where(f'"{name}"') for name in servers}


class UserFolders:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self.home = Path(environ.get("HOME") or Path.home()).resolve()
        self.claude = Path(environ.get("CLAUDE_CONFIG_DIR") or self.home / ".claude").resolve()
        self.codex = Path(environ.get("CODEX_HOME") or self.home / ".codex").resolve()
        self.claude_state = (self.claude if environ.get("CLAUDE_CONFIG_DIR") else self.home) / ".claude.json"


def add_user_settings(inventory: Inventory, user: UserFolders) -> None:
    """The user's own settings apply in every project, so they count whichever project is audited."""
    found, read = Inventory(), {settings.at.file for settings in inventory.settings}
    for path, reader in (
        (user.claude / "settings.json", read_json_settings),
        (user.codex / "hooks.json", read_json_settings),
        (user.codex / "config.toml", read_codex_config),
    ):
        try:
            if str(path) not in read and os.path.isfile(path):
                reader(path, found)
        except ConfigError as error:
            inventory.unreadable.extend(error.problems)
    inventory.settings += found.settings
    for settings in inventory.settings:
        if Path(settings.at.file).parent in (user.claude, user.codex):
            settings.reach = None


def find_inactive_hooks(inventory: Inventory, user: UserFolders) -> None:
    for settings in inventory.settings:
        is_in_place = Path(settings.at.file).parent.name in (".claude", ".codex", "hooks")
        for hook in settings.hooks:
            read_scripts(hook, settings.reach if is_in_place else None, user.home)
    trusted = _trusted_projects(user) if any(agent.hooks for agent in inventory.agents) else None
    for agent in inventory.agents:
        if agent.hooks:
            _check_frontmatter_hooks(agent, trusted, user)
    declared = [(each.host, each.at.file, each.hooks) for each in inventory.settings]
    declared += [(agent.host, agent.at.file, agent.hooks) for agent in inventory.agents]
    declared += [("claude-code", skill.at.file, skill.hooks) for skill in inventory.skills]
    for switch in inventory.settings:
        for host, file, hooks in declared if switch.disables_hooks else ():
            if switch.reaches(host, file):
                switch_off(hooks, f"{switch.at} switches every hook off. Remove that setting.")
    _check_codex_trust(inventory.settings)


def _check_frontmatter_hooks(agent: Agent, trusted: list[Path] | None, user: UserFolders) -> None:
    file = Path(agent.at.file)
    agents_folder = next((folder for folder in file.parents if folder.parts[-2:] == (".claude", "agents")), None)
    project = agents_folder.parent.parent if agents_folder and agents_folder.parent != user.claude else None
    if agents_folder is None and any(os.path.isdir(folder / ".claude-plugin") for folder in file.parents):
        switch_off(agent.hooks, "a plugin's agents ignore 'hooks'. Move them to the plugin's hooks/hooks.json.")
    if project and trusted is not None and not any(map(project.is_relative_to, trusted)):
        switch_off(agent.hooks, f"Claude Code does not trust {project} yet. Start it there and accept the dialog.")
    for hook in agent.hooks:
        read_scripts(hook, project, user.home)


def _trusted_projects(user: UserFolders) -> list[Path] | None:
    """None where Claude Code has left no record, as on a build machine."""
    try:
        projects = as_mapping(as_mapping(Document(user.claude_state).data).get("projects"))
    except ConfigError:
        return None
    return [Path(folder) for folder, state in projects.items() if as_mapping(state).get("hasTrustDialogAccepted")]


def _check_codex_trust(every: list[HostSettings]) -> None:
    own = [each for each in every if each.host == "codex" and each.reach is None and each.at.file.endswith(".toml")]
    for hook in (hook for settings in every for hook in settings.hooks) if own else ():
        if hook.trust and as_mapping(own[0].trusted_hooks.get(hook.trust[0])).get("trusted_hash") != hook.trust[1]:
            switch_off(
                [hook], "Codex skips a new or changed hook until you trust it. Start Codex there and confirm it."
            )
