"""Copilot CLI's hooks file and settings."""

import json
import os.path
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from goppi.core.errors import ConfigError
from goppi.hosts import launcher
from goppi.hosts.copilot_cli.codec import EVENT_VARIABLE, GATE
from goppi.hosts.documents import Edit, JsonEdit, hooks_in, parse_json, without_comments
from goppi.hosts.entries import HOOK_SECONDS, is_goppi_command
from goppi.hosts.setup import DoctorNote, InstalledHook, Setup
from goppi.system.files import read_text

_MANAGED_SETTINGS = Path("/etc/github-copilot/managed-settings.json")
_GATE_SECONDS = 24 * 60 * 60  # A call runs once its hook has timed out, so goppi's own time limits have to come first.
_CANNOT_START = {
    "permissionDecision": "deny",
    "permissionDecisionReason": "goppi cannot start, so tool calls are refused. A person has to run: goppi doctor",
}


def handler_for(event: str, command: str) -> dict[str, Any]:
    # Copilot CLI takes the reason for a failed hook from its output alone.
    refusal = f'[ $? = 0 ] || echo "{json.dumps(json.dumps(_CANNOT_START))[1:-1]}"'
    explained = f"trap '{refusal}' EXIT; " if event == GATE else ""
    seconds = _GATE_SECONDS if event == GATE else HOOK_SECONDS
    return {"type": "command", "bash": f"{explained}export {EVENT_VARIABLE}={event}; {command}", "timeoutSec": seconds}


def settings_in(path: Path) -> dict[str, Any]:
    """Empty for a file that is missing or broken. Copilot CLI itself starts config.json with comments."""
    try:
        return parse_json(without_comments(read_text(path)), path)
    except ConfigError:
        return {}


def is_trusted(folder: Path, user_folder: Path) -> bool:
    listed = settings_in(user_folder / "config.json").get("trustedFolders")
    trusted = [each for each in listed if isinstance(each, str)] if isinstance(listed, list) else []
    return any(folder.resolve().is_relative_to(os.path.realpath(each)) for each in trusted)


def hook_obstacles(user_folder: Path, repository: Path | None) -> Iterator[DoctorNote]:
    files = [user_folder / "settings.json", user_folder / "config.json", _MANAGED_SETTINGS]
    if repository:
        folders = (repository / ".github" / "copilot", repository / ".claude")
        files += [folder / name for folder in folders for name in ("settings.json", "settings.local.json")]
    for path in files:
        if settings_in(path).get("disableAllHooks") is True:
            yield DoctorNote("disabled", "error", f"{path} sets disableAllHooks. Remove that key.")
    if settings_in(_MANAGED_SETTINGS).get("allowManagedHooksOnly") is True:
        message = f"{_MANAGED_SETTINGS} sets allowManagedHooksOnly. Ask its administrator to allow goppi's hooks."
        yield DoctorNote("disabled", "error", message)


class CopilotCliSetup(Setup):
    reach = {**Setup.reach, "pre_model_call": "unavailable", "on_cost_update": "observed"}
    needs_skill_frontmatter = True

    @property
    def repository(self) -> Path:
        """Copilot CLI reads a project's hooks at the top of its repository, and starts them there."""
        return self.target.git_root or self.target.root

    @property
    def settings_file(self) -> Path:
        if self.target.scope == "user":
            return self.target.user_folder / self.target.host.hooks_file
        return self.repository / ".github" / "hooks" / f"{'-'.join(('goppi', *self.target.subfolder))}.json"

    @property
    def skills_folder(self) -> Path:
        return (self.target.user_folder if self.target.scope == "user" else self.target.root / ".github") / "skills"

    def installed(self) -> list[InstalledHook]:
        path = self.settings_file
        settings = parse_json(read_text(path), path) if path.exists() else {}
        return [
            InstalledHook(event, handler["bash"], not handler.get("matcher"))
            for event, handlers in hooks_in(settings, path).items()
            for handler in filter(_is_ours, handlers)
        ]

    def edits(self, hidden_before: list[str]) -> list[Edit]:
        return [JsonEdit(self.settings_file, self._change)]

    def _change(self, settings: dict[str, Any], adding: bool) -> None:
        settings.setdefault("version", 1)
        hooks = hooks_in(settings, self.settings_file)
        for event in dict.fromkeys([*hooks, *self.events]):
            theirs = [handler for handler in hooks.get(event, ()) if not _is_ours(handler)]
            hooks[event] = theirs + ([self._handler(event)] if adding and event in self.events else [])
            if not hooks[event]:
                del hooks[event]
        if not hooks:
            settings.clear()

    def _handler(self, event: str) -> dict[str, Any]:
        start = "${COPILOT_PROJECT_DIR:-$PWD}"
        if self.target.scope == "project" and self.target.subfolder:
            below = shlex.quote(f"/{'/'.join(self.target.subfolder)}")
            start = f"${{COPILOT_PROJECT_DIR:-$PWD}}; d=${{d%{below}}}{below}"
        return handler_for(event, launcher.command(self.target, event in self.gates, start=start))

    def next_steps(self) -> list[str]:
        return [finding.message for finding in self._lack_of_trust()]

    def obstacles(self) -> Iterator[DoctorNote]:
        yield from hook_obstacles(self.target.user_folder, self.repository)
        if settings_in(self.settings_file).get("disableAllHooks") is True:
            yield DoctorNote("disabled", "error", f"{self.settings_file} sets disableAllHooks. Remove that key.")

    def diagnose(self) -> Iterator[DoctorNote]:
        yield from self.obstacles()
        yield from self._lack_of_trust()
        if settings_in(self.target.user_folder / "settings.json").get("disabledHooks"):
            message = "settings.json lists hooks in disabledHooks. See under /plugins in copilot that none is goppi's."
            yield DoctorNote("disabled", "warning", message)
        limits = "After a stop every tool call is refused, but no hook can end the turn or hold a model request."
        yield DoctorNote("limits", "ok", limits)

    def _lack_of_trust(self) -> Iterator[DoctorNote]:
        trusts_all = self.target.environ.get("COPILOT_ALLOW_ALL") == "true"
        if self.target.scope == "project" and not (trusts_all or is_trusted(self.target.root, self.target.user_folder)):
            message = "Until then it skips the project's hooks in silence."
            yield DoctorNote(
                "trust", "error", f"Start copilot in {self.repository} and trust the folder for good. {message}"
            )


def _is_ours(handler: Any) -> bool:
    return isinstance(handler, dict) and is_goppi_command(handler.get("bash"))
