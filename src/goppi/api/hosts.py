"""Installing, removing and diagnosing a host's hooks."""

import contextlib
import os
import re
from pathlib import Path
from typing import Any, get_args

from goppi.api.harness import Harness
from goppi.core.errors import ConfigError, UsageError, raise_on_errors
from goppi.core.policy import Policy
from goppi.hosts.coverage import blind_spots
from goppi.hosts.doctor import Diagnosis, diagnose
from goppi.hosts.installing import Plan, plan_install, plan_uninstall
from goppi.hosts.launcher import as_installed
from goppi.hosts.origin import without_credentials
from goppi.hosts.registry import HOSTS
from goppi.hosts.setup import Setup
from goppi.hosts.target import Scope, Target
from goppi.workspace.places import Place, locate, state_folder, user_workspace

_URL = re.compile(r"[a-z+]+://\S+")


def plan_installing(
    host: str,
    scope: Scope,
    workspace: str | Path | None,
    *,
    observe: bool = False,
    optional: bool = False,
    locks: bool = False,
    agent: str | None = None,
    source: str | None = None,
) -> Plan:
    if source and (not source.isprintable() or any(url != without_credentials(url) for url in _URL.findall(source))):
        raise UsageError("--source is committed. Give what pip takes on any machine, with no password, token or query.")
    harness = _harness(locate(workspace), scope)
    raise_on_errors(harness.engine.problems)
    plan = plan_install(
        _setup(host, scope, harness.policy, observe=observe, optional=optional, locks=locks, agent=agent, source=source)
    )
    plan.notes += [*(finding.message for finding in plan.setup.obstacles()), *blind_spots(harness.engine, plan.setup)]
    return plan


def plan_uninstalling(host: str, scope: Scope, workspace: str | Path | None, *, agent: str | None = None) -> Plan:
    place = locate(workspace)
    if scope == "project" and not place.is_project:  # Hooks that outlive their workspace have to be removable.
        place = Place(place.root / "agent-harness", place.root, place.root / "agent-harness" / "runs")
    return plan_uninstall(_setup(host, scope, _harness(place, scope).policy, agent=agent))


def diagnose_hosts(place: Place, host: str | None = None, scope: Scope | None = None) -> list[Diagnosis]:
    """Of every installation that applies here. If there is none, of those that are missing."""
    scopes = [each for each in get_args(Scope) if scope in (None, each) and (each == "user" or place.is_project)]
    policies = {each: _harness(place, each).policy for each in scopes or ["project"]}
    setups = [_setup(name, each, policies[each]) for name in HOSTS for each in scopes if host in (None, name)]
    chosen = list(filter(_is_installed, setups)) or [setup for setup in setups if setup.target.scope == scopes[0]]
    for setup in chosen:
        setup.target = as_installed(setup.target)
    engine = Harness(place, os.environ, trusted=None).engine
    return [diagnose(setup, engine) for setup in chosen]


def _setup(host: str, scope: Scope, policy: Policy, **options: Any) -> Setup:
    return HOSTS[host].setup(Target(host=HOSTS[host], scope=scope, policy=policy, environ=os.environ, **options))


def _is_installed(setup: Setup) -> bool:
    """Even if only a part is left."""
    with contextlib.suppress(ConfigError):
        if setup.installed():
            return True
    return (setup.target.generated / "hook.sh").exists()


def _harness(place: Place, scope: Scope) -> Harness:
    if scope == "user":
        place = Place(user_workspace(os.environ), place.root, state_folder(os.environ) / "runs", is_project=False)
    elif not place.is_project:
        raise UsageError("There is no agent-harness/ here or above. Run `goppi init`, or use --scope user.")
    return Harness(place, os.environ, trusted=None)
