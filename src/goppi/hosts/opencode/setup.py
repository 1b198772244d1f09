"""The plug-in that `goppi install opencode` writes, and whether OpenCode loads it."""

import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from goppi.hosts import launcher
from goppi.hosts.documents import Edit, unusable
from goppi.hosts.entries import is_goppi_command
from goppi.hosts.setup import DoctorNote, InstalledHook, Setup
from goppi.system.files import read_text
from goppi.system.processes import run_process

PLUGIN = Path(__file__).with_name("plugin.js")
_MARK = "// Written by `goppi install opencode`"
_SWITCHES = {"OPENCODE_PURE": ("project", "user"), "OPENCODE_DISABLE_PROJECT_CONFIG": ("project",)}
_OFFLINE = {"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_offline": "true"}
_LOADING_SECONDS = 90


def plugin_text(command: str) -> str:
    return read_text(PLUGIN).replace('const INSTALLED = ""', f"const INSTALLED = {json.dumps(command)}")


def is_ours(text: str) -> bool:
    return _MARK in text or is_goppi_command(text)


def switches_set(environ: Mapping[str, str], scope: str) -> list[str]:
    """The variables that keep OpenCode from loading the plug-ins of this scope."""
    names = (name for name, scopes in _SWITCHES.items() if scope in scopes)
    return [name for name in names if environ.get(name, "").lower() in ("1", "true", "yes", "on")]


class PluginEdit:
    """The whole file is goppi's."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self._text = path, text

    def changed(self, text: str, adding: bool) -> str:
        if not text.strip() or is_ours(text):
            return self._text if adding else ""
        if adding:
            raise unusable(self.path, 0, "goppi did not write this plug-in, and needs its name for its own.")
        return text


class OpencodeSetup(Setup):
    reach = {**Setup.reach, "on_cost_update": "observed"}
    needs_skill_frontmatter = True

    @property
    def settings_file(self) -> Path:
        return self.folder / self.target.host.hooks_file

    @property
    def skills_folder(self) -> Path:
        """OpenCode also reads other hosts' folders, which their own `goppi uninstall` empties."""
        return self.folder / "skills"

    @property
    def command(self) -> str:
        return launcher.command(self.target, is_gate=True)

    def installed(self) -> list[InstalledHook]:
        is_there = self.settings_file.exists() and is_ours(read_text(self.settings_file))
        return [InstalledHook(event, self.command, True) for event in self.events] if is_there else []

    def edits(self, hidden_before: list[str]) -> list[Edit]:
        return [PluginEdit(self.settings_file, plugin_text(self.command))]

    def next_steps(self) -> list[str]:
        return ["Start opencode again: it loads plug-ins only when it starts, and none with --pure."]

    def obstacles(self) -> Iterator[DoctorNote]:
        for name in switches_set(self.target.environ, self.target.scope):
            yield DoctorNote("disabled", "error", f"{name} is set, so OpenCode leaves the plug-in out. Unset it.")

    def diagnose(self) -> Iterator[DoctorNote]:
        """OpenCode says nothing of a plug-in that fails to load, and runs every call."""
        yield from self.obstacles()
        if read_text(self.settings_file) != plugin_text(self.command):
            fix = f"Run: {self.target.reinstall_command}"
            message = f"{self.settings_file} is not what this goppi writes, so it may let calls through. {fix}"
            yield DoctorNote("plug-in", "error", message)
        if program := shutil.which(self.target.host.program, path=self.target.environ.get("PATH", "")):
            yield self._loading(program)

    def _loading(self, program: str) -> DoctorNote:
        root = self.target.root
        environ = {**self.target.environ, **_OFFLINE, "GOPPI_DOCTOR": "1", "PWD": str(root)}
        done = run_process([program, "debug", "config"], cwd=root, environ=environ, timeout=_LOADING_SECONDS)
        if f"loaded: {self.command}" in done.stderr:
            return DoctorNote("loading", "ok", "OpenCode loads the plug-in.")
        # Its output is the user's whole configuration, keys included, so none of that is shown.
        fault = "started without the plug-in, so it runs every call" if done.exit_code == 0 else "did not start"
        return DoctorNote("loading", "error", f"OpenCode {fault}. To see why, run: opencode debug config --print-logs")
