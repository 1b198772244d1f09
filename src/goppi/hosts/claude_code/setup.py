"""Claude Code's settings files."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from goppi.core.errors import UsageError, suggest
from goppi.core.patterns import is_glob, name_matcher
from goppi.core.policy import Policy
from goppi.hosts import launcher
from goppi.hosts.claude_code import diagnosis
from goppi.hosts.claude_code.agent_files import FrontmatterEdit, agent_definitions
from goppi.hosts.claude_code.codec import ClaudeCodeCodec
from goppi.hosts.claude_code.locks import lock_entries
from goppi.hosts.claude_code.tools import BUILT_IN_TOOLS, PORTABLE_NAMES
from goppi.hosts.documents import Edit, JsonEdit, LineEdit, json_or_empty, unusable, value_at
from goppi.hosts.entries import HOOK_SECONDS, SCOPE_VARIABLE, is_goppi_command
from goppi.hosts.locks import SettingEntry
from goppi.hosts.setup import DoctorNote, SettingsSetup
from goppi.workspace.places import git_folder

_PROJECT = "${CLAUDE_PROJECT_DIR:-$PWD}"
_AGENT_EVENTS = ["PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch", "Stop"]


def handler_for(event: str, command: str) -> dict[str, Any]:
    handler = {"type": "command", "command": command, "timeout": 10 if event == "SessionEnd" else HOOK_SECONDS}
    return handler | ({"onFailure": "block"} if event in ClaudeCodeCodec.gates else {})


def forbidden_tools(policy: Policy) -> list[str]:
    """By Claude Code's names. A bare MCP name cannot be hidden without its server's, so it is only refused."""
    if not any(hook.control == "tiers" and hook.mode == "enforce" for hook in policy.hooks):
        return []
    names = [name for name, spec in policy.tools.items() if spec.tier == "forbidden"]
    is_forbidden = name_matcher(names) if names else lambda _: False
    built_in = [name for name in {**PORTABLE_NAMES, **BUILT_IN_TOOLS} if name not in _RETIRED and "." not in name]
    hidden = [name for name in built_in if is_forbidden(name) or is_forbidden(PORTABLE_NAMES.get(name, name))]
    return hidden + [name for name in names if name.startswith("mcp__") and not is_glob(name.removesuffix("__*"))]


_RETIRED = frozenset({"LS", "MultiEdit", "NotebookRead", "Task"})


class ClaudeCodeSetup(SettingsSetup):
    @property
    def settings_file(self) -> Path:
        return self.folder / "settings.json"

    @property
    def skills_folder(self) -> Path:
        return self.folder / "skills"

    def handler(self, event: str) -> dict[str, Any]:
        # The repository's local settings also load in folders, and on branches, that have no goppi.
        has_hooks = f'grep -qs {SCOPE_VARIABLE}= "$CLAUDE_PROJECT_DIR/.claude/settings.json"'
        asked_for = f'[ -z "$CLAUDE_PROJECT_DIR" ] || {has_hooks}'
        optional_unless = asked_for if self.target.scope == "project" and not self.target.agent else ""
        command = launcher.command(
            self.target, event in self.gates, start=_PROJECT, optional_unless=optional_unless, any_package=True
        )
        return handler_for(event, command)

    def edits(self, hidden_before: list[str]) -> list[Edit]:
        hidden = self.hidden_tools(hidden_before)

        def change(settings: dict[str, Any], adding: bool) -> None:
            self.change_hooks(settings, adding, self.settings_file)
            self._change_denials(settings, hidden_before, hidden if adding else [])

        edits: list[Edit] = [JsonEdit(self.settings_file, change)]
        top = self.target.git_root if self.target.scope == "project" else None
        if top:
            # Started in a subdirectory, Claude Code reads only this file. It runs an identical command once.
            local = top / ".claude" / "settings.local.json"
            edits.append(JsonEdit(local, functools.partial(self.change_hooks, path=local)))
            if repository := git_folder(top):
                edits.append(LineEdit(repository / "info" / "exclude", "/.claude/settings.local.json"))
        return edits

    def hidden_tools(self, hidden_before: list[str]) -> list[str]:
        """Those that we deny. What the user denied on their own stays theirs."""
        denied = value_at(json_or_empty(self.settings_file), "permissions", "deny")
        theirs = [name for name in denied if name not in hidden_before] if isinstance(denied, list) else []
        return (
            [] if self.target.observe else [name for name in forbidden_tools(self.target.policy) if name not in theirs]
        )

    def _change_denials(self, settings: dict[str, Any], before: list[str], now: list[str]) -> None:
        if not before and not now:
            return
        permissions = settings.setdefault("permissions", {})
        if not isinstance(permissions, dict) or not isinstance(permissions.get("deny", []), list):
            raise unusable(self.settings_file, 0, "'permissions.deny' must be a list.")
        kept = [name for name in permissions.get("deny", []) if name in now or name not in before]
        permissions["deny"] = kept + [name for name in now if name not in kept]
        if not permissions["deny"]:
            del permissions["deny"]
        if not permissions:
            del settings["permissions"]

    @property
    def lock_file(self) -> Path:
        return self.settings_file

    def lock_entries(self) -> list[SettingEntry]:
        return lock_entries(self.target.policy)

    def agent_edit(self) -> Edit:
        wanted, folder = self.target.agent or "", self.folder / "agents"
        named = [(found.text("name") or "", path) for path, found in agent_definitions(folder)]
        paths = [path for name, path in named if wanted in (name, str(path))]
        if len(paths) > 1:
            raise UsageError(f"Several agents are named '{wanted}': {', '.join(map(str, paths))}. Rename all but one.")
        if not paths:
            raise UsageError(f"No agent in {folder} is named '{wanted}'. {suggest(wanted, dict(named))}")
        return FrontmatterEdit(paths[0], functools.partial(self.change_hooks, path=paths[0], events=_AGENT_EVENTS))

    def agent_files(self) -> list[Path]:
        definitions = agent_definitions(self.folder / "agents")
        return [path for path, found in definitions if is_goppi_command(str(found.fields.get("hooks")))]

    def next_steps(self) -> list[str]:
        if self.target.scope == "user" or diagnosis.is_trusted(self.target):
            return []
        hooks = "hooks of an agent's own" if self.target.agent else "hooks in its terminal UI"
        return [f"Start claude in {self.target.root} and confirm that you trust it. Until then it runs no {hooks}."]

    def obstacles(self) -> Iterator[DoctorNote]:
        return diagnosis.obstacles(self.target, self.settings_file, asks_program=False)

    def diagnose(self) -> Iterator[DoctorNote]:
        yield from diagnosis.obstacles(self.target, self.settings_file, asks_program=True)
        yield from diagnosis.lack_of_trust(self.target, self.agent_files())
