"""Codex's hooks.json and config.toml."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from goppi.hosts import launcher
from goppi.hosts.codex.codec import CodexCodec
from goppi.hosts.codex.config import CLOSED_ROUTES, ConfigEdit, toml_or_empty
from goppi.hosts.codex.locks import lock_entries
from goppi.hosts.codex.trust import trust_key, trusted_hash
from goppi.hosts.documents import Edit, JsonEdit, json_or_empty, value_at
from goppi.hosts.entries import HOOK_SECONDS, own_handlers
from goppi.hosts.locks import SettingEntry
from goppi.hosts.setup import DoctorNote, SettingsSetup, Setup

_LONGEST_ALLOWED = {"SessionEnd": 3, "Interrupt": 3}
_THROUGH_THE_SHELL = "Codex does that with shell commands. Use `when.path`, which also matches those"


def handler_for(event: str, command: str) -> dict[str, Any]:
    # Elsewhere `onFailure` drops the hook, or makes each failure cost another model call.
    handler = {"type": "command", "command": command, "timeout": _LONGEST_ALLOWED.get(event, HOOK_SECONDS)}
    return handler | ({"onFailure": "block"} if event in CodexCodec.gates else {})


class _Handler(Struct, rename="camel"):
    type: str
    command: str = ""
    timeout: int | None = None
    on_failure: Literal["block", "continue"] | None = None


class _Group(Struct):
    hooks: list[_Handler] = []
    matcher: str | None = None


class _HooksFile(Struct, forbid_unknown_fields=True):
    hooks: dict[str, list[_Group]] = {}
    description: str | None = None


class CodexSetup(SettingsSetup):
    reach = {**Setup.reach, "pre_model_call": "observed", "on_cost_update": "observed"}
    unseen_tools = {
        "web_search": "Codex's hosted search fires no hook, so `goppi install` switches it off",
        "web_fetch": "Codex has no such tool",
        "read_file": _THROUGH_THE_SHELL,
        "search_files": _THROUGH_THE_SHELL,
    }
    needs_skill_frontmatter = True

    @property
    def folder(self) -> Path:
        return super().folder.resolve() if self.target.scope == "user" else super().folder

    @property
    def settings_file(self) -> Path:
        # In a git worktree, Codex reads the hooks of the main one.
        runs = self.target.policy.runs
        main = runs.parents[1] / ".codex" if runs and self.target.scope == "project" else self.folder
        return (main if (main / "hooks.json").exists() else self.folder) / "hooks.json"

    @property
    def skills_folder(self) -> Path:
        return (self.target.home if self.target.scope == "user" else self.target.root) / ".agents" / "skills"

    def handler(self, event: str) -> dict[str, Any]:
        return handler_for(event, launcher.command(self.target, event in self.gates))

    def edits(self, hidden_before: list[str]) -> list[Edit]:
        path = self.folder / "hooks.json"
        hooks = JsonEdit(path, functools.partial(self.change_hooks, path=path))
        return [ConfigEdit(self.folder / "config.toml", not self.target.observe), hooks]

    @property
    def lock_file(self) -> Path:
        return self.folder / "config.toml"

    def lock_entries(self) -> list[SettingEntry]:
        return lock_entries(self.target.policy, self._config_layers())

    def next_steps(self) -> list[str]:
        project = " trust the project," if self.target.scope == "project" else ""
        return [f"Start codex,{project} and confirm goppi's hooks under /hooks. It skips an untrusted hook in silence."]

    def obstacles(self) -> Iterator[DoctorNote]:
        if cause := _invalid(self.settings_file):
            yield DoctorNote("settings", "error", f"Codex drops every hook in {self.settings_file}: {cause}. Fix that.")
        layers = self._config_layers()
        if _setting(layers, "features.hooks") is False or _setting(layers, "features.codex_hooks") is False:
            yield DoctorNote("disabled", "error", "config.toml switches the hooks feature off. Remove that key.")

    def diagnose(self) -> Iterator[DoctorNote]:
        yield from self.obstacles()
        layers = self._config_layers()
        yield from self._untrusted(self.settings_file, layers[-1])
        for dotted, (closed, unseen) in CLOSED_ROUTES.items():
            if _setting(layers, dotted) != closed:
                fix = f"{dotted} = {msgspec.json.encode(closed).decode()}"
                yield DoctorNote("routes", "warning", f"No hook sees {unseen}. Set {fix} in config.toml to close it.")

    def _config_layers(self) -> list[dict[str, Any]]:
        """The project's, then the user's."""
        return [
            toml_or_empty(folder / "config.toml")
            for folder in (self.target.root / ".codex", self.target.user_folder.resolve())
        ]

    def _untrusted(self, path: Path, config: dict[str, Any]) -> Iterator[DoctorNote]:
        folders = (path.parents[1], self.target.git_root)
        is_trusted = any(value_at(config, "projects", str(folder), "trust_level") == "trusted" for folder in folders)
        if self.target.scope == "project" and not is_trusted:
            message = "The project is not trusted, so Codex ignores its hooks. Start codex here and trust it."
            yield DoctorNote("trust", "error", message)
        hooks = json_or_empty(path).get("hooks", {})
        untrusted, disabled = [], []
        for event, group, index, handler in own_handlers(hooks):
            state = value_at(config, "hooks", "state", trust_key(str(path), event, group, index))
            if value_at(state, "enabled") is False:
                disabled.append(event)
            elif value_at(state, "trusted_hash") != trusted_hash(event, handler, hooks[event][group].get("matcher")):
                untrusted.append(event)
        if untrusted:
            message = f"Codex skips these untrusted hooks: {', '.join(untrusted)}. Confirm them under /hooks in codex."
            yield DoctorNote("trust", "error", message)
        if disabled:
            message = f"These hooks are disabled: {', '.join(disabled)}. Switch them on under /hooks in codex."
            yield DoctorNote("disabled", "error", message)


def _setting(layers: list[dict[str, Any]], dotted: str) -> Any:
    return next((value for layer in layers if (value := value_at(layer, *dotted.split("."))) is not None), None)


def _invalid(path: Path) -> str | None:
    try:
        msgspec.json.decode(path.read_bytes(), type=_HooksFile)
    except FileNotFoundError:
        pass
    except (msgspec.DecodeError, OSError) as error:
        return str(error)
    return None
