"""Adds up the scopes of a workspace into one policy."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import structs

from goppi.core.conditions import When
from goppi.core.errors import Severity, UsageError, suggest
from goppi.core.evaluation import BUILT_IN_EVALUATORS
from goppi.core.hooks import Hook
from goppi.core.hosts import KnownHost
from goppi.core.policy import Policy
from goppi.core.settings import Settings, ToolSpec
from goppi.core.spec import fingerprint
from goppi.core.tiers import RISK_RANK, TIER_RANK
from goppi.workspace.hook_problems import hook_problems
from goppi.workspace.places import Place, is_trusted, locate, state_folder, trust_file, user_workspace
from goppi.workspace.scopes import PolicyFolder, Reading, stamp_of
from goppi.workspace.skills import budget_hook
from goppi.workspace.untrusted import allowing_for_packs, not_fetched, only_tightening

_DEFAULTS = Path(__file__).with_name("defaults")


def load_policy(
    where: Place | str | Path | None = None,
    *,
    hosts: Mapping[str, KnownHost],
    trusted: bool | None = None,
    as_written: bool = False,
    environ: Mapping[str, str] = os.environ,
) -> Policy:
    """Never raises for what the files hold: see `Policy.problems`. By default the project is trusted if it was.

    `as_written` is for a policy that is only looked at: what an untrusted project may not do is reported, and kept.
    Even then, only a trusted project's packs are fetched.
    """
    place = where if isinstance(where, Place) else locate(where, environ=environ)
    reading = Reading()
    if trusted is None:
        reading.watch(trust_file(place, environ))
        trusted = is_trusted(place, environ)
    stamps_outside_the_package, reading.stamps = reading.stamps, {}
    default = reading.scope("default", _DEFAULTS)
    reading.stamps = stamps_outside_the_package

    seen = {place.folder}
    users = _with_packs(reading.scope("user", user_workspace(environ)), reading, seen)
    projects = []
    if place.is_project:
        project = reading.scope("project", place.folder)
        in_force = project if trusted else only_tightening(project, users, reading.problems)
        projects = _with_packs(project if as_written else in_force, reading, seen, may_fetch=trusted)

    scopes = [default, *users, *projects]
    policy = Policy(folder=place.folder, root=place.root, runs=place.runs, stamps=reading.stamps, hosts=hosts)
    policy.trusted, policy.problems, policy.state = trusted or as_written, reading.problems, state_folder(environ)
    policy.scopes = {scope.name: scope.folder for scope in scopes}
    policy.settings = _merge_settings([scope.settings for scope in scopes])
    policy.skills = {skill.id: skill for scope in scopes for skill in scope.skills}
    policy.tool_files = [scope.tools for scope in scopes if scope.tools.programs]
    _merge_hooks(policy, default, users, projects)
    _merge_evaluators(policy, scopes, users)
    for scope in scopes:
        for name, spec in scope.tools.tools.items():
            is_held = scope not in users and any(name in user.tools.tools for user in users)
            policy.tools[name] = _stricter(policy.tools[name], spec, is_held) if name in policy.tools else spec
    policy.problems = allowing_for_packs(policy.problems)
    hooks = policy.hooks_in_trials
    policy.version = fingerprint([hooks, policy.evaluators, policy.tools, policy.tool_files, policy.settings])
    return policy


def is_current(policy: Policy) -> bool:
    """Whether no file of the policy has changed since it was loaded."""
    return all(stamp_of(path) == stamp for path, stamp in policy.stamps.items())


def _with_packs(
    scope: PolicyFolder, reading: Reading, seen: set[Path], *, may_fetch: bool = True
) -> list[PolicyFolder]:
    """The packs that `scope` extends, each once, and then the scope itself."""
    packs: list[PolicyFolder] = []
    for reference in scope.settings.extends:
        from goppi.workspace.packs import NotFetched, cache_folder, locate_pack

        try:
            folder = locate_pack(reference, scope.folder, may_fetch=may_fetch)
        except NotFetched as pack:
            reading.problems.append(not_fetched(scope.settings.at.of("extends"), str(pack)))
            continue
        except UsageError as error:
            for place in (scope.folder / reference, scope.folder.parent / reference, cache_folder()):
                reading.watch(place)  # So that a resident engine notices when the pack has arrived.
            reading.problems.append(scope.settings.at.of("extends").problem(str(error)))
            continue
        if folder not in seen:
            seen.add(folder)
            packs += _with_packs(reading.scope(f"pack {reference}", folder), reading, seen, may_fetch=may_fetch)
    return [*packs, scope]


def _merge_settings(layers: list[Settings]) -> Settings:
    """The narrowest scope that sets a key wins, and mappings are joined. What a scope does to hooks stays its own."""
    merged: dict[str, Any] = {}
    for settings in layers:
        for key, value in structs.asdict(settings).items():
            if value and key not in ("at", "extends", "disable", "mode"):
                merged[key] = merged.get(key, {}) | value if isinstance(value, dict) else value
    merged["at"] = next((each.at for each in reversed(layers) if each.store), layers[-1].at)
    merged["notify"] = [each for settings in layers for each in settings.notify]
    own = layers[-1]
    return Settings(**merged, extends=own.extends, disable=own.disable, mode=own.mode)


def _merge_hooks(
    policy: Policy, default: PolicyFolder, users: list[PolicyFolder], projects: list[PolicyFolder]
) -> None:
    scopes = [default, *users, *projects]
    for scope in scopes[1:]:
        problems = [(hook, list(hook_problems(hook))) for hook in scope.hooks]
        policy.problems += [problem for _, found in problems for problem in found]
        scope.hooks = [hook for hook, found in problems if all(problem.severity != "error" for problem in found)]
    for skill in policy.skills.values():
        owner = next(scope for scope in scopes if skill in scope.skills)
        if hook := budget_hook(skill, [hook for scope in scopes for hook in scope.hooks], policy.problems):
            owner.hooks.append(hook)
    for position, scope in enumerate(users):
        _apply_switches(policy, scope, [default, *users[: position + 1]], scopes)
    tiers = [hook for hook in default.hooks if hook.control == "tiers" and hook.mode == "enforce"]
    for position, scope in enumerate(projects):
        _apply_switches(policy, scope, [default, *projects[: position + 1]], scopes)
    # A project may switch the tiers off, but not for the tools that the user has declared.
    if declared := [name for scope in users for name, spec in scope.tools.tools.items() if spec.tier]:
        lost = [hook for hook in tiers if hook not in default.hooks]
        users[-1].hooks += [structs.replace(hook, id="user:tiers", when=When(tool_name=declared)) for hook in lost]

    # Scopes add up, so a hook never replaces one of the same id. The wider one takes its scope as a prefix.
    taken: set[str] = set()
    for scope in reversed(scopes):
        for hook in scope.hooks:
            policy.hooks.append(structs.replace(hook, id=f"{scope.name}:{hook.id}") if hook.id in taken else hook)
            taken.add(hook.id)


def _apply_switches(
    policy: Policy, scope: PolicyFolder, reachable: list[PolicyFolder], every: list[PolicyFolder]
) -> None:
    at = scope.settings.at.of("disable")
    known = {hook.id: each for each in every for hook in each.hooks} | {hook.id: scope for hook in policy.disabled}
    for hook_id in scope.settings.disable:
        found = next(((each, hook) for each in reachable for hook in each.hooks if hook.id == hook_id), None)
        if found and not found[1].locked:
            found[0].hooks.remove(found[1])
            policy.disabled.append(found[1])
        elif found:
            policy.problems.append(at.problem(f"'{hook_id}' is locked ({found[1].at}) and stays on.", "warning"))
        elif hook_id not in known:
            severity: Severity = "warning" if scope.name == "user" or policy.errors else "error"
            message = f"there is no hook '{hook_id}' to disable. {suggest(hook_id, known)}"
            policy.problems.append(at.problem(message, severity))
        elif known[hook_id] not in reachable:
            message = f"'{hook_id}' belongs to the {known[hook_id].name} scope and stays on."
            policy.problems.append(at.problem(message, "warning"))
    if scope.settings.mode == "observe":
        for each in reachable if scope.name in ("user", "project") else [scope]:
            each.hooks = [hook if hook.locked else structs.replace(hook, mode="observe") for hook in each.hooks]


def _merge_evaluators(policy: Policy, scopes: list[PolicyFolder], users: list[PolicyFolder]) -> None:
    guarded: dict[str, Hook] = {}
    for scope in scopes:
        for spec in scope.evaluators:
            if (user := guarded.get(spec.id)) and (spec.id in policy.evaluators or spec.id in BUILT_IN_EVALUATORS):
                message = f"hook '{user.id}' ({user.at}) keeps its own '{spec.id}', so this one is not used. Rename it."
                policy.problems.append(spec.at.problem(message, "warning"))
            else:
                policy.evaluators[spec.id] = spec
        for hook in scope.hooks:
            if hook.locked or scope in users:
                guarded |= dict.fromkeys(hook.evaluators or (), hook)


def _stricter(wider: ToolSpec, narrower: ToolSpec, is_users: bool) -> ToolSpec:
    tiers = [spec.tier for spec in (wider, narrower) if spec.tier]
    risks = [spec.risk_level for spec in (wider, narrower) if spec.risk_level]
    return structs.replace(
        narrower,
        tier=max(tiers, key=TIER_RANK.__getitem__, default=None),
        risk_level=max(risks, key=RISK_RANK.__getitem__, default=None),
        preapproved=wider.preapproved + ([] if is_users and wider.tier == "irreversible" else narrower.preapproved),
        cost=wider.cost if narrower.cost is None else narrower.cost,
        description=narrower.description or wider.description,
        groups=narrower.groups or wider.groups,
    )
