"""Copilot CLI's commands in a trial's sandbox, and what its own sandbox allows in a person's session."""

import contextlib
import os
import shlex
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import structs

from goppi.core.sandboxing import SandboxTerms
from goppi.hosts.confinement import Confinement, Launch
from goppi.hosts.copilot_cli.setup import settings_in
from goppi.hosts.documents import as_list, value_at
from goppi.hosts.project_settings import ProjectSettings
from goppi.system.sandbox import Sandbox


class CopilotCliConfinement(Confinement):
    """It always starts /bin/bash, so that shell's start-up file hands the command to the wrapper."""

    hook_variable = "COPILOT_PROJECT_DIR"
    project_settings = ProjectSettings(
        left_out=(
            *(".github/hooks", ".github/extensions", ".github/lsp.json", ".github/mcp.json", ".mcp.json"),
            *(".github/copilot/settings*.json", ".claude/settings*.json"),
        ),
    )

    @contextlib.contextmanager
    def launch(self, sandbox: Sandbox, run_variables: Mapping[str, str]) -> Iterator[Launch]:
        with super().launch(sandbox, run_variables) as launch:
            start_up = Path(f"{launch.shell}.env")
            wrapper = shlex.quote(launch.shell or "")
            start_up.write_text(f'unset BASH_ENV; exec {wrapper} -c "$BASH_EXECUTION_STRING"\n', encoding="utf-8")
            folder = self._stand_in(start_up.with_name("settings"))
            environ = {"BASH_ENV": str(start_up), self.runtime.host.folder_variable: str(folder)}
            environ["COPILOT_ALLOW_ALL"] = "false"  # In a trusted folder it starts new MCP servers in mid-turn.
            yield structs.replace(launch, environ=launch.environ | environ)

    def _stand_in(self, folder: Path) -> Path:
        """Links to the user's files, but a copy of settings.json, in which Copilot CLI saves `--bash-env`."""
        own = self.runtime.host.user_folder(os.environ).absolute()
        (own / "session-state").mkdir(parents=True, exist_ok=True)  # Sessions are resumed from it.
        folder.mkdir()
        for path in own.iterdir():
            if path.name == "settings.json":
                shutil.copyfile(path, folder / path.name)
            else:
                (folder / path.name).symlink_to(path)
        return folder


def own_sandbox(user_folder: Path, project: str) -> SandboxTerms | None:
    """By the user's settings. A hook is not told of `--sandbox`."""
    settings = settings_in(user_folder / "settings.json").get("sandbox")
    if value_at(settings, "enabled") is not True:
        return None

    def paths(key: str) -> list[str]:
        return [each for each in as_list(value_at(settings, "userPolicy", "filesystem", key)) if isinstance(each, str)]

    return SandboxTerms(
        network=value_at(settings, "userPolicy", "network", "allowOutbound") is not False,
        write=[project, *paths("readwritePaths")],
        hidden=paths("deniedPaths"),
    )
