"""Keeps a host's agent within a trial's sandbox. The host's own process and its hooks stay outside."""

import contextlib
import os.path
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from msgspec import Struct

from goppi.core.decisions import Vote
from goppi.core.patterns import is_within
from goppi.engine.trials import HOOK_ID
from goppi.hosts.project_settings import ProjectSettings
from goppi.hosts.tools import PortableCall
from goppi.system.processes import Finished, run_process
from goppi.system.sandbox import USED_SUFFIX, Sandbox, opened

if TYPE_CHECKING:
    from goppi.hosts.runtime import HostRuntime

PROOF_SECONDS = 60
_GIT_SETTINGS = {"core.fsmonitor": "false", "core.hooksPath": os.devnull}
_GIT_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OPTIONAL_LOCKS")
_WRITES_BY_TOOL = {"read_file": False, "search_files": False, "write_file": True, "edit_file": True}


class Launch(Struct, frozen=True):
    """What one process of a host needs so that its commands are confined."""

    settings: dict[str, object] = {}
    """In the host's own terms."""
    environ: dict[str, str] = {}
    shell: str | None = None
    """The wrapper, if the host is given one."""
    skills_off: dict[str, list[str]] = {}
    """The user's own copies of the skill under test: each SKILL.md, with its names."""
    stub_server: list[str] = []
    """The command of the MCP server that offers the trial's stubs, if any defines a tool."""

    def is_shell_unused(self) -> bool:
        return self.shell is not None and not os.path.exists(self.shell + USED_SUFFIX)


class Confinement:
    """Has the host start a wrapper as its shell. A host with a sandbox of its own overrides both methods."""

    hook_variable: ClassVar[str | None] = None
    """For a host that starts its hooks with the same shell: a variable that it sets for them alone."""
    project_settings: ClassVar[ProjectSettings] = ProjectSettings()
    left_open: ClassVar[tuple[str, ...]] = ()
    """What the host's own sandbox does not close, as in a suite's report."""

    def __init__(self, runtime: "HostRuntime") -> None:
        self.runtime = runtime

    @contextlib.contextmanager
    def launch(self, sandbox: Sandbox, run_variables: Mapping[str, str]) -> Iterator[Launch]:
        """`run_variables` tie the hooks to the trial's run."""
        with sandbox.as_shell(unless_set=self.hook_variable) as shell:
            environ = {
                "SHELL": shell,
                "PATH": f"{os.path.dirname(shell)}{os.pathsep}{sandbox.environ['PATH']}",
                "TMPDIR": sandbox.temporary,  # A host has its shell write there.
                "XDG_RUNTIME_DIR": os.environ.get("XDG_RUNTIME_DIR") or os.environ.get("TMPDIR") or "/tmp",
            }
            environ |= {self.hook_variable: ""} if self.hook_variable else {}
            yield Launch(environ=environ, shell=shell)

    def run(self, sandbox: Sandbox, script: str) -> Finished:
        """As the host would run the agent's command, with no model."""
        with sandbox.as_shell() as shell:
            return run_process([shell, "-c", script], cwd=sandbox.write[0], environ={}, timeout=PROOF_SECONDS)


@contextlib.contextmanager
def confining_git(sandbox: Sandbox, environ: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Variables that keep a host's own `git status` from starting, with its rights, what .git/config names.

    A wrapper on PATH confines every git that works on the trial's folder. `environ` is the host's so far.
    """
    with sandbox.as_shell() as shell:
        os.mkdir(folder := f"{os.path.dirname(shell)}/bin")
        git = shlex.quote(shutil.which("git", path=sandbox.environ["PATH"]) or "/usr/bin/git")
        passed = " ".join(f'${{{name}+"{name}=${name}"}}' for name in _GIT_VARIABLES)
        Path(folder, "git").write_text(
            f'#!/bin/sh\ncase "$PWD $* $GIT_DIR $GIT_WORK_TREE" in *{os.path.basename(sandbox.write[0])}*)\n'
            f"""  exec {shlex.quote(shell)} -c 'exec env "$@"' git {passed} {git} "$@"\n"""
            f'esac\nexec {git} "$@"\n',
            encoding="utf-8",
        )
        os.chmod(f"{folder}/git", 0o700)
        yield {"PATH": f"{folder}{os.pathsep}{environ.get('PATH', os.defpath)}", **_without_programs(environ)}


def _without_programs(environ: Mapping[str, str]) -> dict[str, str]:
    """For a host that starts git by its full path."""
    first = int(environ.get("GIT_CONFIG_COUNT") or 0)
    variables = {"GIT_CONFIG_COUNT": str(first + len(_GIT_SETTINGS))}
    for number, (key, value) in enumerate(_GIT_SETTINGS.items(), first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def file_tool_votes(call: PortableCall, cwd: str, sandbox: Sandbox, hosts_own: Iterable[str]) -> list[Vote]:
    """A host's file tools run in its own process. They may also read `hosts_own`, such as its skills."""
    own = opened(hosts_own, sandbox.closed)
    for name, to_write in _paths_of(call):
        path = os.path.realpath(os.path.join(cwd, os.path.expanduser(name)))
        is_process = is_within(path, "/proc")  # There, "self" is the host, with its key.
        if (is_process or not sandbox.allows(path, to_write=to_write)) and (
            to_write or not any(is_within(path, folder) for folder in own)
        ):
            reason = (
                f"{name} is outside this trial's sandbox. Use the files in your work directory. "
                f"A person can allow it with `sandbox: {{{'write' if to_write else 'read'}: [PATH]}}`."
            )
            return [Vote("block", reason, "trial_isolation", HOOK_ID)]
    return []


def _paths_of(call: PortableCall) -> Iterator[tuple[str, bool]]:
    for write in call.writes or ():
        yield write.path, True
    path, pattern = call.arguments.get("path"), call.arguments.get("pattern")
    if isinstance(path, str) and (call.tool_name in _WRITES_BY_TOOL or call.host_tool):
        yield path, _WRITES_BY_TOOL.get(call.tool_name, False)
    if call.tool_name == "search_files" and "glob" in (call.host_tool or "").lower() and isinstance(pattern, str):
        yield os.path.join(str(path or ""), re.split(r"[*?[{]", pattern)[0]), False
