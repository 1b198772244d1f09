"""Installs goppi's hooks in Gemini CLI's settings.json, and finds what keeps them from working."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from goppi.hosts import launcher
from goppi.hosts.commented_json import CommentedJsonEdit
from goppi.hosts.documents import Edit, value_at
from goppi.hosts.entries import is_goppi_command, remove_own_hooks, set_handlers
from goppi.hosts.gemini_cli import settings
from goppi.hosts.setup import DoctorNote, SettingsSetup, Setup

_UNSEEN = (
    "No hook sees a `!command` or an `@file` that a person types, a compaction, or the tokens that Gemini CLI spends "
    "on choosing a model, on compaction and inside its web tools."
)


class GeminiCliSetup(SettingsSetup):
    # Its event for compaction fires before every model call, and it has none for a turn that a person cuts off.
    reach = {event: reach for event, reach in Setup.reach.items() if event != "on_compact"}
    needs_skill_frontmatter = True

    @property
    def settings_file(self) -> Path:
        return self.folder / "settings.json"

    @property
    def skills_folder(self) -> Path:
        return self.folder / "skills"

    def read_settings(self) -> dict[str, Any]:
        return settings.read_settings(self.settings_file)

    def handler(self, event: str) -> dict[str, Any]:
        return settings.handler_for(event, launcher.command(self.target, event in self.gates))

    def edits(self, hidden_before: list[str]) -> list[Edit]:
        def change(found: dict[str, Any], adding: bool) -> None:
            if adding:
                hooks = settings.hooks_in(found, self.settings_file)
                set_handlers(hooks, {event: self.handler(event) for event in self.events})
            else:
                remove_own_hooks(found)

        return [CommentedJsonEdit(self.settings_file, change)]

    def next_steps(self) -> list[str]:
        return [finding.message for finding in (*self._lack_of_trust(), *self._subfolders())]

    def obstacles(self) -> Iterator[DoctorNote]:
        for reason in settings.reasons_for_no_hooks(self._layers()):
            yield DoctorNote("disabled", "error", reason)

    def diagnose(self) -> Iterator[DoctorNote]:
        yield from (*self.obstacles(), *self._lack_of_trust(), *self._subfolders())
        for path, found in self._layers():
            if value_at(found, "tools", "sandbox"):
                message = f"{path} runs Gemini CLI in a sandbox. If goppi cannot start in there, every call is refused."
                yield DoctorNote("sandbox", "warning", message)
        yield DoctorNote("limits", "ok", _UNSEEN)

    def _layers(self) -> settings.Layers:
        return settings.layers_for(self.target.root, self.target.environ)

    def _lack_of_trust(self) -> Iterator[DoctorNote]:
        if not settings.is_trusted(self.target.root, self.target.environ):
            message = f"Start gemini in {self.target.root} and trust the folder. Until then it runs no hook there."
            yield DoctorNote("trust", "error" if self.target.scope == "project" else "warning", message)

    def _subfolders(self) -> Iterator[DoctorNote]:
        users = [str(found.get("hooks")) for path, found in self._layers() if path.parent == self.target.user_folder]
        if self.target.scope == "project" and not any(map(is_goppi_command, users)):
            message = (
                "Gemini CLI loads a project's hooks only when it is started in the project's top folder. To cover "
                "the others, also run: goppi install gemini-cli --scope user"
            )
            yield DoctorNote("subfolders", "warning", message)
