"""Claude Code's settings, skills and trust, for `goppi audit`."""

import os.path
import re
from pathlib import Path

from goppi.core.errors import ConfigError
from goppi.hosts.auditor import Auditor, add_servers, switch_off
from goppi.hosts.claude_code.definitions import misplaced_files, read_agent
from goppi.hosts.claude_code.diagnosis import invalid_by_schema
from goppi.hosts.claude_code.tools import PORTABLE_NAMES
from goppi.hosts.documents import Document, as_list, as_mapping
from goppi.hosts.inventory import Agent, HostSettings, Inventory, Remark, SkillFile
from goppi.system.files import read_text
from goppi.workspace.frontmatter import Frontmatter

_SETTING = re.compile(r'"(PreToolUse|PostToolUse|SubagentSt\w+|Stop|disableAllHooks|defaultMode|Bash(\(.*)?)"')


class ClaudeCodeAuditor(Auditor):
    other_events = """PermissionRequest PostCompact PermissionDenied MessageDisplay Notification Setup TeammateIdle
        TaskCreated TaskCompleted PreModelSwitch PostModelSwitch Elicitation ElicitationResult WorktreeCreate
        WorktreeRemove InstructionsLoaded CwdChanged FileChanged DirectoryAdded"""
    tool_names = PORTABLE_NAMES
    private = frozenset("projects worktrees file-history todos debug agent-memory backups sessions".split())
    user_files = ("settings.json",)
    home_files = (".claude.json",)
    takes_strays = True

    def read(self, path: Path, inventory: Inventory, in_skill: bool) -> bool:
        if path.suffix.lower() == ".md":
            read_agent(self, path, inventory, in_skill)
        elif path.name in ("settings.json", "settings.local.json", "hooks.json"):
            self._read_settings(path, inventory)
        elif path.name in (".mcp.json", ".claude.json"):
            add_servers(Document(path), "mcpServers", inventory)
        else:
            return False
        return True

    def _read_settings(self, path: Path, inventory: Inventory) -> None:
        folder = path.parent.name
        is_own = folder.endswith("claude") or path.parent == self.user_folder or path.match("hooks/hooks.json")
        # Editors and other agents use the same file names.
        if not is_own and (folder.startswith(".") or not _SETTING.search(read_text(path))):
            return
        document = Document(path)
        fields = as_mapping(document.data)
        hooks = self.read_hooks(fields.get("hooks"), lambda event: document.where(f'"{event}"'))
        if cause := invalid_by_schema(path):
            switch_off(
                hooks, f"Claude Code drops every hook in this file over one value ({cause}). Correct that value."
            )
        permissions = as_mapping(fields.get("permissions"))
        bypasses = permissions.get("defaultMode") == "bypassPermissions"
        inventory.settings.append(
            HostSettings(
                host=self.host.name,
                at=document.where('"disableAllHooks"'),
                reach=path.parent.parent if is_own else path.parent,
                hooks=hooks,
                disables_hooks=fields.get("disableAllHooks") is True,
                never_asks=document.where('"defaultMode"') if bypasses else None,
                allowed={str(rule): document.where(f'"{rule}"') for rule in as_list(permissions.get("allow"))},
            )
        )

    def read_skill(self, skill: SkillFile, found: Frontmatter, inventory: Inventory) -> None:
        path = Path(skill.at.file)
        skill.host = self.host.name
        skill.hooks = self.read_hooks(found.fields.get("hooks"), lambda _: skill.at.of("hooks"))
        if path.parts[-5:-3] == (".claude", "skills"):
            message = f"{skill.name} lies one folder too deep, where Claude Code does not look."
            fix = f"Move it to .claude/skills/{path.parent.name}/SKILL.md."
            inventory.remarks.append(Remark("not_loaded", skill.name, skill.at, message, fix))

    def check(self, inventory: Inventory) -> None:
        if hooked := [agent for agent in inventory.agents if agent.hooks and agent.host == self.host.name]:
            trusted = self._trusted_projects()
            for agent in hooked:
                self._check_frontmatter_hooks(agent, trusted)
        super().check(inventory)
        inventory.remarks += misplaced_files(inventory)

    def _check_frontmatter_hooks(self, agent: Agent, trusted: list[Path] | None) -> None:
        file = Path(agent.at.file)
        agents_folder = next((folder for folder in file.parents if folder.parts[-2:] == (".claude", "agents")), None)
        project = agents_folder.parent.parent if agents_folder and agents_folder.parent != self.user_folder else None
        if agents_folder is None and any(os.path.isdir(folder / ".claude-plugin") for folder in file.parents):
            switch_off(agent.hooks, "a plugin's agents ignore 'hooks'. Move them to the plugin's hooks/hooks.json.")
        if project and trusted is not None and not any(map(project.is_relative_to, trusted)):
            switch_off(agent.hooks, f"Claude Code does not trust {project} yet. Start it there and trust it.")
        for hook in agent.hooks:
            self.read_scripts(hook, project)

    def _trusted_projects(self) -> list[Path] | None:
        """None where Claude Code has left no record, as on a build machine."""
        folder = self.user_folder if self.environ.get(self.host.folder_variable) else self.home
        try:
            projects = as_mapping(as_mapping(Document(folder / ".claude.json").data).get("projects"))
        except ConfigError:
            return None
        return [Path(folder) for folder, state in projects.items() if as_mapping(state).get("hasTrustDialogAccepted")]
