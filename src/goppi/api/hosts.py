"""Installing, removing and diagnosing a host's hooks."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

from msgspec import structs

from goppi.adapters.claude_code.setup import ClaudeCodeSetup
from goppi.adapters.codex.setup import CodexSetup
from goppi.adapters.hosts.doctor import Diagnosis, diagnose, installed_command, installed_hooks
from goppi.adapters.hosts.installing import Plan, plan_install, plan_uninstall
from goppi.adapters.hosts.setup import Setup
from goppi.adapters.hosts.target import Scope, Target
from goppi.api.harness import Harness
from goppi.core.errors import ConfigError, UsageError, raise_on_errors
from goppi.workspace.places import Place, locate, state_folder, user_workspace

SETUPS: dict[str, type[Setup]] = {"claude-code": ClaudeCodeSetup, "codex": CodexSetup}


def plan_installing(
    host: str, scope: Scope, workspace: str | Path | None, *, observe: bool = False, agent: str | None = None
) -> Plan:
    harness = _harness(locate(workspace), scope, os.environ)
    raise_on_errors(harness.engine.problems)
    target = Target(host=host, scope=scope, policy=harness.policy, environ=os.environ, observe=observe, agent=agent)
    return plan_install(SETUPS[host](target))


def plan_uninstalling(host: str, scope: Scope, workspace: str | Path | None, *, agent: str | None = None) -> Plan:
    place = locate(workspace)
    if scope == "project" and not place.is_project:  # Hooks that outlive their workspace have to be removable.
        place = Place(place.root / "agent-harness", place.root, place.root / "agent-harness" / "runs")
    policy = _harness(place, scope, os.environ).policy
    return plan_uninstall(SETUPS[host](Target(host=host, scope=scope, policy=policy, environ=os.environ, agent=agent)))


def diagnose_hosts(place: Place, host: str | None = None, scope: Scope | None = None) -> list[Diagnosis]:
    """Of every installation that applies here. If there is none, of those that are missing."""
    scopes = [each for each in get_args(Scope) if scope in (None, each) and (each == "user" or place.is_project)]
    policies = {each: _harness(place, each, os.environ).policy for each in scopes or ["project"]}
    setups = [
        setup(Target(host=name, scope=each, policy=policies[each], environ=os.environ))
        for name, setup in SETUPS.items()
        for each in scopes
        if host in (None, name)
    ]
    labels = {setup: label for setup in setups if (label := _label(setup)) is not None}
    diagnoses, engine = [], Harness(place, os.environ, trusted=None).engine
    for setup, label in (labels or {setup: "" for setup in setups if setup.target.scope == scopes[0]}).items():
        setup.target = structs.replace(setup.target, observe=label.endswith("-observe"))
        diagnoses.append(diagnose(setup, engine))
    return diagnoses


def _label(setup: Setup) -> str | None:
    """What the installed command calls itself. None where nothing of ours is installed."""
    try:
        hooks = installed_hooks(setup)
    except ConfigError:
        return "" if setup.target.generated.exists() else None
    command = installed_command(hooks) or ""
    return (
        command.partition(" ")[0].partition("=")[2] if hooks or (setup.target.generated / "hook.sh").exists() else None
    )


def _harness(place: Place, scope: Scope, environ: Mapping[str, str]) -> Harness:
    if scope == "user":
        place = Place(user_workspace(environ), place.root, state_folder(environ) / "runs", is_project=False)
    elif not place.is_project:
        raise UsageError("There is no agent-harness/ here or above. Run `goppi init`, or use --scope user.")
    return Harness(place, environ, trusted=True)
