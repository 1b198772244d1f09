"""The conditions that a suite's trials share, as content hashes."""

import os
from collections.abc import Iterable
from pathlib import Path

from goppi.core.policy import Policy
from goppi.core.spec import fingerprint
from goppi.runner.runtime import Runtime
from goppi.suites.cases import ReadyCase
from goppi.suites.workdirs import listing
from goppi.system.files import file_hash
from goppi.workspace.memory import memory_text


def frozen_conditions(
    policy: Policy, cases: Iterable[ReadyCase], runtime: Runtime, without_skill: bool
) -> dict[str, str]:
    """`model_version` is the name asked for. A report replaces it with the ids that the provider returned."""
    cases = list(cases)
    skills = {case.skill_id: policy.skills[case.skill_id].version for case in cases if case.skill_id in policy.skills}
    return {
        "runtime": runtime.name,
        "model_version": runtime.model or "unknown",
        "skill_version": fingerprint(sorted(skills.values())) if skills and not without_skill else "none",
        "fixture_version": fixture_version(cases),
        "tool_versions": fingerprint([runtime.versions(), policy.tools]),
        "policy_version": policy.version,
        "memory_version": fingerprint(memory_text(policy.folder)),
    }


def fixture_version(cases: list[ReadyCase]) -> str:
    templates = {folder: _folder_hash(folder) for folder in {case.template for case in cases} if folder}
    fixtures = [(case.spec, _stubs(case), case.template and templates[case.template]) for case in cases]
    return fingerprint(fixtures)


def changed_conditions(before: dict[str, str], now: dict[str, str], watched: list[str]) -> list[str]:
    return [name for name in watched if before.get(name) != now.get(name)]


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
