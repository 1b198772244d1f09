"""Gemini CLI."""

import os.path
from collections.abc import Mapping
from pathlib import Path

from goppi.hosts.host import Host


class GeminiCliHost(Host, frozen=True, kw_only=True):
    def user_folder(self, environ: Mapping[str, str]) -> Path:
        """Its variable names another home folder, not another folder of settings."""
        return Path(environ.get(self.folder_variable) or environ.get("HOME") or os.path.expanduser("~"), self.folder)


HOST = GeminiCliHost(
    name="gemini-cli",
    title="Gemini CLI",
    program="gemini",
    package="@google/gemini-cli",
    folder=".gemini",
    folder_variable="GEMINI_CLI_HOME",
    hooks_file="settings.json",
    project_folders=(".gemini",),
    skill_folders=(".gemini/skills", ".agents/skills"),
    home_skill_folders=(".agents/skills",),
    # An extension's hook can change a call after goppi has checked it.
    instruction_files=("GEMINI.md",),
    guarded=r"\.gemini(/settings\.json|/trustedFolders\.json|/extensions/[^/]+/hooks/hooks\.json|/\*[^/]*)?"
    r"|(etc/gemini-cli|Application Support/GeminiCli)/[^/]+",
)
