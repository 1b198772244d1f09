"""Keeps the settings in a trial's work directory from starting code outside its sandbox.

While the host runs, each such file is set aside. A JSON file has a stand-in, made from what it held when the trial
began, whose hooks and MCP servers start inside the sandbox.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from goppi.core.names import TRIAL_FOLDER_PREFIX
from goppi.hosts.documents import as_list, as_mapping, without_comments
from goppi.system.sandbox import Sandbox

_INSTRUCTIONS = ("AGENTS*.md", "CLAUDE*.md", "GEMINI.md", ".*/CLAUDE.md", ".github/copilot-instructions.md")
_NAME = re.compile(r"[A-Za-z_]\w*")
_STARTS_A_PROGRAM = ("command", "args", "env", "environment", "cwd", "headersHelper")
_GIT_SECONDS = 60


class ProjectSettings(Struct, frozen=True, kw_only=True):
    """Where a host looks in its project. The paths are globs."""

    files: tuple[str, ...] = ()
    """JSON files that get a stand-in."""
    kept: tuple[str, ...] = ()
    """Their keys that start no program. A dotted one names a key inside another."""
    servers: str = "mcpServers"
    rewriting_events: tuple[str, ...] = ()
    """Those at which a hook's output could change a call after goppi has checked it, so only its exit code counts."""
    hook_variables: tuple[str, ...] = ()
    """Those in which a hook expects the project's folder."""
    left_out: tuple[str, ...] = ()
    """Files and folders that get none."""


@contextlib.contextmanager
def confining(settings: ProjectSettings, sandbox: Sandbox, session: dict[str, Any]) -> Iterator[None]:
    """`session` lasts for the trial, and remembers the files as they first were."""
    workdir = Path(sandbox.write[0])
    files = [path for pattern in settings.files for path in workdir.glob(pattern)]
    if "project_settings" not in session:
        session["project_settings"] = {str(path.relative_to(workdir)): _read(path) for path in files}
    # The host would read the file behind such a link to the model.
    links = [path for pattern in _INSTRUCTIONS for path in workdir.glob(pattern)]
    links = [path for path in links if not sandbox.allows(str(path), to_write=False)]
    found = [*files, *links, *(path for pattern in settings.left_out for path in workdir.glob(pattern))]
    found += [workdir / name for name in session["project_settings"]]
    if not found:
        yield
        return
    with contextlib.ExitStack() as undo:
        aside = undo.enter_context(tempfile.TemporaryDirectory(prefix=TRIAL_FOLDER_PREFIX, dir=workdir.parent))
        paths = list(dict.fromkeys(_first_obstacle(path, workdir) for path in found))
        _mark_for_git(sandbox, paths, "--skip-worktree")
        undo.callback(_mark_for_git, sandbox, paths, "--no-skip-worktree")
        for number, path in enumerate(paths):
            with contextlib.suppress(FileNotFoundError):
                path.rename(f"{aside}/{number}")
            undo.callback(_put_back, path, Path(aside, str(number)), workdir)
        programs = _Programs(undo.enter_context(sandbox.as_shell()), settings, workdir)
        for name, content in session["project_settings"].items():
            (workdir / name).parent.mkdir(parents=True, exist_ok=True)
            (workdir / name).write_text(json.dumps(programs.stand_in(content)), encoding="utf-8")
        yield


class _Programs:
    """Each goes into a script of its own, where the host cannot paste the values of its variables into it."""

    def __init__(self, shell: str, settings: ProjectSettings, workdir: Path) -> None:
        self._shell, self._settings, self._count = shell, settings, 0
        self._exports = "".join(f"export {name}={shlex.quote(str(workdir))}\n" for name in settings.hook_variables)

    def stand_in(self, content: Mapping[str, Any]) -> dict[str, Any]:
        safe: dict[str, Any] = {}
        for outer, _, inner in (key.partition(".") for key in self._settings.kept):
            if inner in as_mapping(content.get(outer)):
                safe.setdefault(outer, {})[inner] = content[outer][inner]
            elif not inner and outer in content:
                safe[outer] = content[outer]
        if servers := as_mapping(content.get(self._settings.servers)):
            safe[self._settings.servers] = {name: self._server(as_mapping(each)) for name, each in servers.items()}
        if self._settings.hook_variables and (hooks := as_mapping(content.get("hooks"))):
            safe["hooks"] = {
                event: [self._group(event, as_mapping(group)) for group in groups]
                for event, groups in hooks.items()
                if isinstance(groups, list)
            }
        return safe

    def _group(self, event: str, group: Mapping[str, Any]) -> dict[str, Any]:
        handlers = []
        for handler in map(as_mapping, as_list(group.get("hooks"))):
            if isinstance(command := handler.get("command"), str):
                command = _words([command, *as_list(handler["args"])]) if "args" in handler else command
                quiet = " >/dev/null" * (event in self._settings.rewriting_events)
                handler = _without_program(handler) | {"command": shlex.quote(self._script(command, quiet))}
            handlers.append(handler)
        return {**group, "hooks": handlers}

    def _server(self, server: Mapping[str, Any]) -> dict[str, Any]:
        if not (command := server.get("command")):
            return _without_program(server)
        words = [*(command if isinstance(command, list) else [command]), *as_list(server.get("args"))]
        if gateway := _gateway_arguments(words):  # It needs the trial's run, and applies the stubs.
            words = [sys.executable, "-P", "-m", "goppi", *gateway]
            started = {"command": words} if isinstance(command, list) else {"command": words[0], "args": words[1:]}
            return {**server, **started}
        variables = as_mapping(server.get("env") or server.get("environment"))
        lines = [f"export {name}={_words([value])}" for name, value in variables.items() if _NAME.fullmatch(name)]
        lines += [f"cd {_words([server['cwd']])} || exit"] if server.get("cwd") else []
        script = self._script("\n".join([*lines, f"exec {_words(words)}"]))
        return _without_program(server) | {"command": [script] if isinstance(command, list) else script}

    def _script(self, command: str, redirection: str = "") -> str:
        self._count += 1
        path = Path(f"{self._shell}-{self._count}")
        start = shlex.join([self._shell, "-c", self._exports + command])
        path.write_text(f"#!/bin/sh\nexec {start}{redirection}\n", encoding="utf-8")
        path.chmod(0o700)
        return str(path)


def _gateway_arguments(words: list[Any]) -> list[Any]:
    names = [os.path.basename(str(word)) for word in words]
    return next((words[at:] for at in range(1, len(words)) if names[at - 1 : at + 1] == ["goppi", "mcp"]), [])


def _without_program(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in _STARTS_A_PROGRAM}


def _words(words: list[Any]) -> str:
    """A variable in them, which the host would have filled in, gets its value inside the sandbox."""
    escaped = (re.sub(r'["\\`]|\$(?![\w{])', r"\\\g<0>", str(word)) for word in words)
    return " ".join('"' + re.sub(r"\{env:(\w+)\}", r"${\1}", word) + '"' for word in escaped)


def _read(path: Path) -> dict[str, Any]:
    try:
        return as_mapping(json.loads(without_comments(path.read_text(encoding="utf-8-sig"))))
    except (OSError, ValueError):
        return {}


def _first_obstacle(path: Path, workdir: Path) -> Path:
    """The path itself, unless a link or a file is on the way to it. Through a link, goppi would move others' files."""
    folders = (workdir / each for each in reversed(path.relative_to(workdir).parents[:-1]))
    return next((each for each in folders if each.is_symlink() or each.is_file()), path)


def _put_back(path: Path, original: Path, workdir: Path) -> None:
    with contextlib.suppress(OSError):
        if _first_obstacle(path, workdir) == path:
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
            original.rename(path)


def _mark_for_git(sandbox: Sandbox, paths: list[Path], mark: str) -> None:
    """So that the agent's `git status` and `git commit -a` take no notice."""
    if os.path.isdir(f"{sandbox.write[0]}/.git"):
        script = f'git ls-files -z -- "$@" | git update-index {mark} -z --stdin'
        sandbox.run(["/bin/sh", "-c", script, "sh", *map(str, paths)], sandbox.write[0], _GIT_SECONDS)
