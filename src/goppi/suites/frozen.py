"""The conditions that a suite's trials share, as content hashes."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import structs

from goppi.core.masking import Masker
from goppi.core.policy import Policy
from goppi.core.spec import fingerprint
from goppi.runtimes.runtime import Runtime
from goppi.suites.cases import CaseKey, ReadyCase
from goppi.suites.check_files import check_files_version
from goppi.suites.plan import SuitePlan
from goppi.suites.workdirs import listing
from goppi.system.files import file_hash
from goppi.system.imports import content_version
from goppi.workspace.memory import memory_text

_ALSO_FROZEN = {"tool_versions": "agent_code", "fixture_version": "check_files", "policy_version": "check_files"}


def frozen_conditions(
    policy: Policy, cases: Iterable[ReadyCase], runtime: Runtime, without_skill: bool
) -> dict[str, str]:
    """`model_version` is the name asked for. A report replaces it with the ids that the provider returned."""
    cases = list(cases)
    skills = {case.skill_id: policy.skills[case.skill_id].version for case in cases if case.skill_id in policy.skills}
    model = policy.settings.model if runtime.capabilities.calls_the_model else None
    versions = runtime.versions()
    return {
        "runtime": Masker().text(runtime.name, is_shell=True),
        "model_version": runtime.model or "unknown",
        "model_settings": fingerprint([model.temperature, model.max_tokens] if model else [None, None]),
        "skill_version": fingerprint(sorted(skills.values())) if skills and not without_skill else "none",
        "fixture_version": fixture_version(cases),
        "tool_versions": fingerprint([versions, policy.tools]),
        "agent_code": content_version(
            file for file in runtime.code_files() if file_hash(file) not in versions.values()
        ),
        "policy_version": policy_version(policy),
        "check_files": check_files_version(policy, cases),
        "memory_version": fingerprint(memory_text(policy.folder)),
    }


def policy_version(policy: Policy) -> str:
    """Without where the model and the store are: mending an address after an outage must not forbid a resume."""
    settings = structs.replace(policy.settings, model=None, runtime=None, store=None, prices={})
    return fingerprint([policy.hooks, policy.evaluators, policy.tool_files, settings])


def fixture_version(cases: list[ReadyCase]) -> str:
    templates = {folder: _folder_hash(folder) for folder in {case.template for case in cases} if folder}
    fixtures = [(case.spec, _stubs(case), case.template and templates[case.template]) for case in cases]
    return fingerprint(fixtures)


def watched_conditions(frozen: dict[str, str], named: Sequence[str]) -> list[str]:
    """Those that a hook's `freeze` names, with the files behind them. With none named, all."""
    behind = [_ALSO_FROZEN[name] for name in named if name in _ALSO_FROZEN]
    return list(dict.fromkeys([*named, *behind])) or list(frozen)


def changed_conditions(
    plan: SuitePlan, policy: Policy, cases: dict[CaseKey, ReadyCase], runtime: Runtime, watched: Iterable[str]
) -> list[str]:
    planned = [case for each in plan.cases if (case := cases.get((each.skill_id, each.case_id)))]
    now = frozen_conditions(policy, planned, runtime, plan.options.without_skill)
    return [name for name in watched if plan.frozen.get(name) != now.get(name)]


def _stubs(case: ReadyCase) -> dict[str, object]:
    """A function stands for its file's content, not its path, so that a checkout elsewhere has the same hash."""
    stubs: dict[str, object] = dict(case.stubs)
    for name, stub in case.stubs.items():
        source, _, function = str(stub.get("call", "")).rpartition(":")
        if source.endswith(".py"):
            stubs[name] = [file_hash(source), function]
    return stubs


def _folder_hash(folder: Path) -> str:
    return fingerprint({name: file_hash(os.path.join(folder, name)) for name in listing(str(folder))})
