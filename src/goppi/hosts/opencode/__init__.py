"""OpenCode."""

import os.path
from collections.abc import Mapping
from pathlib import Path

from goppi.hosts.host import Host


class OpencodeHost(Host, frozen=True, kw_only=True):
    """OPENCODE_CONFIG_DIR and OPENCODE_CONFIG name settings that are read besides the usual ones."""

    def user_folder(self, environ: Mapping[str, str]) -> Path:
        base = environ.get("XDG_CONFIG_HOME")
        return Path(base, "opencode") if base else super().user_folder({"HOME": environ.get("HOME", "")})

    def changes_settings(self, path: str, removes: bool, environ: Mapping[str, str], root: str) -> bool:
        if (file := environ.get("OPENCODE_CONFIG")) and os.path.realpath(os.path.join(root, file)) == path:
            return True
        if (folder := environ.get(self.folder_variable)) and path.startswith(
            folder := os.path.realpath(os.path.join(root, folder))
        ):
            if super().changes_settings(f"/.opencode{path[len(folder) :]}", removes, environ, root):
                return True
        return super().changes_settings(path, removes, environ, root)


# Plug-ins, custom tools and the packages that they import all run in the process that asks goppi.
_CODE = r"(plugins?|tools?|node_modules)(/.*)?|package\.json|(config|tui)\.jsonc?|\*[^/]*"

HOST = OpencodeHost(
    name="opencode",
    title="OpenCode",
    program="opencode",
    package="opencode-ai",
    folder=".config/opencode",
    folder_variable="OPENCODE_CONFIG_DIR",
    hooks_file="plugins/goppi.js",
    project_folders=(".opencode",),
    skill_folders=(".opencode/skills", ".agents/skills", ".claude/skills"),
    home_skill_folders=(".agents/skills", ".claude/skills", ".opencode/skills"),
    prefers_users_skills=True,
    guarded=rf"(\.opencode|\.config/opencode|etc/opencode)(/({_CODE}))?|opencode\.jsonc?|plugins/goppi\.js",
)
