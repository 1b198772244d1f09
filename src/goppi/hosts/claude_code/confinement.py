"""Claude Code's commands in a trial's sandbox, and what its own sandbox allows in a person's session."""

import contextlib
import os.path
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from goppi.core.decisions import Vote
from goppi.core.sandboxing import SandboxTerms
from goppi.engine.trials import HOOK_ID
from goppi.hosts.confinement import Confinement, Launch
from goppi.hosts.documents import as_list, json_or_empty, value_at
from goppi.hosts.project_settings import ProjectSettings
from goppi.system.sandbox import Sandbox

_DECLARES_HOOKS = re.compile(rb"""\W*?---(?:(?!\n---).)*?[\n{,]\s*["']?hooks["']?\s*:""", re.DOTALL)
_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
_READ_ONLY = (".git/hooks", ".git/config", ".claude", ".mcp.json")


class ClaudeCodeConfinement(Confinement):
    """Its own sandbox needs system packages on Linux, and cannot start inside another."""

    project_settings = ProjectSettings(
        files=(".claude/settings.json", ".claude/settings.local.json", ".mcp.json"),
        kept=(
            *("permissions", "model", "agent", "outputStyle", "language", "effortLevel", "alwaysThinkingEnabled"),
            *("attribution", "includeCoAuthoredBy", "includeGitInstructions", "claudeMdExcludes", "respectGitignore"),
            *("enableAllProjectMcpServers", "enabledMcpjsonServers", "disabledMcpjsonServers"),
        ),
        rewriting_events=("PreToolUse", "PermissionRequest"),
        hook_variables=("CLAUDE_PROJECT_DIR",),
    )

    @contextlib.contextmanager
    def launch(self, sandbox: Sandbox, run_variables: Mapping[str, str]) -> Iterator[Launch]:
        with sandbox.as_shell() as shell:
            # The shell writes its output and its last folder to files in that temporary folder.
            environ = {"CLAUDE_CODE_SHELL": shell, "SHELL": shell, "CLAUDE_CODE_TMPDIR": sandbox.temporary}
            # As settings too, since the `env` of a settings file in the work directory would overrule them.
            yield Launch({"env": {**environ, **run_variables}, "sandbox": {"enabled": False}}, environ, shell)


def skill_votes(workdir: str) -> list[Vote]:
    """For a call that loads a skill. Its hooks would start outside the sandbox, whatever its name."""
    for folder in Path(workdir).glob("**/.claude"):
        for place, _, names in (*os.walk(folder / "skills", followlinks=True), *os.walk(folder / "commands")):
            for path in (Path(place, name) for name in names if name.lower().endswith(".md")):
                if path.is_file() and _DECLARES_HOOKS.match(path.read_bytes()):
                    reason = f"{path} declares hooks, which would run outside the sandbox. Read the file instead."
                    return [Vote("block", reason, "trial_isolation", HOOK_ID)]
    return []


def own_sandbox(user_folder: Path, project: str) -> SandboxTerms | None:
    """By the settings files. Where it allows some domains, a check gets the network: only its proxy could filter."""
    files = [
        (user_folder / "settings.json", str(user_folder)),
        *((Path(project, ".claude", name), project) for name in ("settings.json", "settings.local.json")),
        *((Path(folder, "managed-settings.json"), project) for folder in _MANAGED),
    ]
    layers = [(json_or_empty(path), base) for path, base in files]
    switches = [value_at(settings, "sandbox", "enabled") for settings, _ in layers]
    if next((each for each in reversed(switches) if each is not None), None) is not True:
        return None

    def paths(*keys: str) -> list[str]:
        return [_path(name, base) for settings, base in layers for name in _texts(settings, *keys)]

    rules = [rule for settings, _ in layers for rule in _texts(settings, "permissions", "allow")]
    has_domains = any(_texts(settings, "sandbox", "network", "allowedDomains") for settings, _ in layers)
    worktrees = Path(project, ".claude", "worktrees")
    kept = [tree / name for tree in (Path(project), *worktrees.glob("*")) for name in _READ_ONLY]
    kept = [path.parent if path.parent.is_file() else path for path in kept]  # A worktree's .git is a file.
    return SandboxTerms(
        network=has_domains or any(rule.startswith("WebFetch(domain:") for rule in rules),
        write=[
            project,
            str(worktrees),
            *paths("sandbox", "filesystem", "allowWrite"),
            *paths("permissions", "additionalDirectories"),
        ],
        read=paths("sandbox", "filesystem", "allowRead"),
        hidden=paths("sandbox", "filesystem", "denyRead"),
        read_only=[*map(str, kept), *paths("sandbox", "filesystem", "denyWrite")],
    )


def _texts(settings: dict[str, Any], *keys: str) -> list[str]:
    return [each for each in as_list(value_at(settings, *keys)) if isinstance(each, str)]


def _path(name: str, base: str) -> str:
    name = name.removesuffix("/**")
    return name if name.startswith("~") else os.path.join(base, name)
