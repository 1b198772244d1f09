"""Codex's commands in a trial's sandbox, through a permissions profile of its own sandbox."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping

from goppi.hosts.codex.config import overrides
from goppi.hosts.confinement import PROOF_SECONDS, Confinement, Launch
from goppi.hosts.project_settings import ProjectSettings
from goppi.system.processes import Finished, run_process
from goppi.system.sandbox import Sandbox
from goppi.system.toolchains import home_of, of_program

_PROFILE = "goppi-trial"
_MADE_BY_CODEX = re.compile(r"/(?:proc|dev(?!/shm))(?:/|$)")


class CodexConfinement(Confinement):
    """A wrapper would not do: the model names the shell that it wants."""

    project_settings = ProjectSettings(left_out=(".codex/config.toml", ".codex/hooks.json", ".codex/rules"))
    left_open = ("some_sockets", "shared_memory")

    @contextlib.contextmanager
    def launch(self, sandbox: Sandbox, run_variables: Mapping[str, str]) -> Iterator[Launch]:
        yield Launch(self._settings(sandbox))

    def run(self, sandbox: Sandbox, script: str) -> Finished:
        command = [self.runtime.executable, "sandbox", *overrides(self._settings(sandbox)), "--", "bash", "-c", script]
        return run_process(command, cwd=sandbox.write[0], environ=os.environ, timeout=PROOF_SECONDS)

    def _settings(self, sandbox: Sandbox) -> dict[str, object]:
        # Codex starts itself again inside the sandbox.
        read = sandbox.reading(of_program(self.runtime.executable, home_of(os.environ))).read
        # It keeps a repository read-only unless that is named.
        write = (*sandbox.write, f"{sandbox.write[0]}/.git")
        access = dict.fromkeys(read, "read") | dict.fromkeys(write, "write")
        access = {path: mode for path, mode in access.items() if not _MADE_BY_CODEX.match(path)}
        changed = {name: value for name, value in sandbox.environ.items() if os.environ.get(name) != value}
        # Only real paths exist inside, so a folder that is reached through a link, as with fnm or Nix, would be gone.
        folders = sandbox.environ["PATH"].split(os.pathsep)
        changed["PATH"] = os.pathsep.join(os.path.realpath(each) if os.path.isabs(each) else each for each in folders)
        return {
            "default_permissions": _PROFILE,
            f"permissions.{_PROFILE}": {
                "filesystem": {":minimal": "read", **access},
                "network": {"enabled": sandbox.network},
            },
            "approval_policy": "never",
            "allow_login_shell": False,
            "features.shell_snapshot": False,
            # The values of the user's variables would show in a list of processes, so those are passed by name.
            "shell_environment_policy": {
                "inherit": "all",
                "ignore_default_excludes": True,
                "include_only": list(sandbox.environ),
                "set": changed,
            },
        }
