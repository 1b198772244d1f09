"""The conditions that a suite's trials share, as content hashes."""

import functools
import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import structs

from goppi.core.expectations import EvaluatorSpec, Expected
from goppi.core.hooks import Hook
from goppi.core.masking import Masker
from goppi.core.policy import Policy
from goppi.core.sandboxing import SandboxTerms
from goppi.core.settings import ModelSpec
from goppi.core.spec import fingerprint
from goppi.models.endpoints import SIMULATED
from goppi.runtimes.runtime import Runtime
from goppi.suites.answer_paths import scorer_files
from goppi.suites.cases import ReadyCase
from goppi.suites.choosing import CaseKey
from goppi.suites.package_versions import PREFIX, package_versions
from goppi.suites.plan import SuitePlan
from goppi.suites.prompt_files import prompt_files
from goppi.suites.simulated_user import user_models, version_of
from goppi.suites.skill_delivery import tested_versions
from goppi.suites.workdirs import listing
from goppi.system.files import file_hash
from goppi.system.imports import SCRIPT_SUFFIXES, content_version, scripts_named, with_imports
from goppi.workspace.memory import memory_text

_ALSO_FROZEN = {"tool_versions": "agent_code", "fixture_version": "check_files", "policy_version": "check_files"}
_WORD = re.compile(r"""(>\s*|\b(?:tee|touch|-o)\s+(?:-a\s+)?)?("[^"]*"[^\s;&|)]*|'[^']*'|[^\s"';&|()<>=]+)""")
_SOURCES = (*SCRIPT_SUFFIXES, ".go", ".rs", ".c", ".h", ".cpp", ".java", ".v", ".sv", ".bats", ".sql")
_NOT_SOURCES = frozenset({"node_modules", "__pycache__", "site-packages", "venv"})


def frozen_conditions(
    policy: Policy, cases: Iterable[ReadyCase], runtime: Runtime, without_skill: bool
) -> dict[str, str]:
    """`model_version` is the name asked for. A report replaces it with the ids that the provider returned."""
    cases = list(cases)
    skills = tested_versions(policy, cases)
    model = policy.settings.model if runtime.capabilities.calls_the_model else None
    versions, code = runtime.versions(), runtime.code_files()
    users = user_models((case.spec.user for case in cases), policy)
    return {
        "runtime": Masker().text(runtime.name, is_shell=True),
        "model_version": runtime.model or "unknown",
        "model_settings": fingerprint(_settings_of(model)),
        "skill_version": fingerprint(skills) if skills and not without_skill else "none",
        "fixture_version": fixture_version(cases),
        "tool_versions": fingerprint([versions, policy.tools]),
        "agent_code": content_version(
            file for file in code | prompt_files(code, policy.root) if file_hash(file) not in versions.values()
        ),
        **package_versions(code, runtime.name, policy.root),
        "policy_version": policy_version(policy),
        "check_files": check_files_version(policy, cases),
        "memory_version": fingerprint(memory_text(policy.folder)),
        **({"user_model": ", ".join(sorted(map(version_of, users)))} if users else {}),
    }


def _settings_of(model: ModelSpec | None) -> list[object]:
    """Headers count as they are written, so a key that one takes from a variable may change."""
    if model is None:
        return [None, None]
    return [model.temperature, model.max_tokens, *filter(None, [model.settings])]


def policy_version(policy: Policy) -> str:
    """Without where the model and the store are: mending an address after an outage must not forbid a resume."""
    settings = structs.replace(policy.settings, model=None, runtime=None, store=None, prices={}, notify=[], runs=None)
    return fingerprint([policy.hooks_in_trials, policy.evaluators, policy.tool_files, settings])


def fixture_version(cases: list[ReadyCase]) -> str:
    folders = {folder for case in cases for folder in (case.template, case.hidden_folder) if folder}
    hashes: dict[Path | None, str] = {folder: _folder_hash(folder) for folder in folders}
    fixtures, hash_of = [], functools.cache(file_hash)
    for case in cases:
        sandbox = case.sandbox if case.sandbox != SandboxTerms() else None
        further = filter(None, [case.tree and case.tree.version, hashes.get(case.hidden_folder), sandbox])
        start = case.start_state and case.start_state.version
        given = [[case.offer, start]] if start or case.offer is not None else []
        attached = [hash_of(each.source) for each in case.attachments]
        fixtures.append((case.spec, _stubs(case), hashes.get(case.template), *further, *given, *attached))
    return fingerprint(fixtures)


def watched_conditions(frozen: dict[str, str], named: Sequence[str]) -> list[str]:
    """Those that a hook's `freeze` names, with the files behind them. With none named, all."""
    behind = [_ALSO_FROZEN[name] for name in named if name in _ALSO_FROZEN]
    behind += [name for name in frozen if name.startswith(PREFIX) and "agent_code" in (*named, *behind)]
    behind += ["user_model"] * bool(named and "user_model" in frozen)
    return list(dict.fromkeys([*named, *behind])) or list(frozen)


def changed_conditions(
    plan: SuitePlan, policy: Policy, cases: dict[CaseKey, ReadyCase], runtime: Runtime, watched: Iterable[str]
) -> list[str]:
    planned = [case for each in plan.cases if (case := cases.get((each.skill_id, each.case_id)))]
    now = frozen_conditions(policy, planned, runtime, plan.options.without_skill)
    return [name for name in watched if name in now and plan.frozen.get(name) != now[name]]


def _stubs(case: ReadyCase) -> dict[str, object]:
    """A function stands for its file's content, not its path, so that a checkout elsewhere has the same hash."""
    stubs: dict[str, object] = dict(case.stubs)
    for name, stub in case.stubs.items():
        source, _, function = str(stub.get("call", "")).rpartition(":")
        if source.endswith(".py"):
            definition = {key: value for key, value in stub.items() if key != "call"}
            stubs[name] = [file_hash(source), function, *filter(None, [definition])]
    return stubs


def _folder_hash(folder: Path) -> str:
    return fingerprint({name: file_hash(os.path.join(folder, name)) for name in listing(str(folder))})


def _hooks_of(policy: Policy, cases: Collection[ReadyCase]) -> list[Hook]:
    skills = {case.skill_id for case in cases}
    return [hook for hook in policy.hooks if hook.applies_to_any(skills)]


def evaluators_of(policy: Policy, cases: Collection[ReadyCase]) -> list[EvaluatorSpec]:
    """Those that may judge a trial of these cases."""
    names = {name for case in cases for name in case.spec.evaluator_ids()}
    names |= {name for hook in _hooks_of(policy, cases) for name in hook.evaluators or ()}
    for rule in (rule for spec in policy.evaluators.values() for rule in spec.rules):
        names.update(rule.evaluators)
    return [spec for name, spec in policy.evaluators.items() if name in names]


def check_files_version(policy: Policy, cases: Sequence[ReadyCase]) -> str:
    """Of the files outside a trial that its verdict depends on: tests, scripts, schemas, hooks' and stubs' code."""
    hooks, specs = _hooks_of(policy, cases), evaluators_of(policy, cases)
    expected = [each for case in cases for each in case.spec.expectations()]
    expected += [rule for spec in specs for rule in spec.rules]

    files = [file for spec in specs if spec.run for file in _run_by(spec, policy)]
    files += [file for each in expected for file in _schemas(each, policy)]
    files += scorer_files(policy, (case.spec for case in cases))
    code = {(hook.call or hook.run or "", hook.at.file) for hook in hooks}
    code |= {(str(stub.get("call", "")), case.spec.at.file) for case in cases for stub in case.stubs.values()}
    users = user_models((case.spec.user for case in cases), policy)
    code |= {(each.name.removeprefix(SIMULATED), each.at.file) for each in users if each.name.startswith(SIMULATED)}
    files += [each for reference, file in code for each in scripts_named(reference, policy.folders_for(file))]
    return content_version(with_imports(set(files), [policy.folder, policy.root]))


def _schemas(expected: Expected, policy: Policy) -> Iterator[Path]:
    for rules in (expected, *(expected.files.values() if isinstance(expected.files, dict) else expected.files)):
        if isinstance(rules.json_schema, str) and not rules.json_schema.lstrip().startswith("{"):
            yield from (folder / rules.json_schema for folder in policy.folders_for(rules.at.file))


def _run_by(spec: EvaluatorSpec, policy: Policy) -> Iterator[Path]:
    """A relative path leads into the trial's own directory, whose files are part of the case."""
    command = os.path.expandvars(re.sub(r"\$\{?GOPPI_WORKSPACE\}?", lambda _: str(policy.folder), spec.run or ""))
    words = [re.sub("[\"']", "", word).partition("::")[0] for written, word in _WORD.findall(command) if not written]
    words += [name for word in words if "*" in word for name in glob.glob(word, root_dir=spec.cwd or os.devnull)]
    for word in (".", *words) if os.path.isabs(spec.cwd or "") else words:
        path = Path(spec.cwd or "", os.path.expanduser(word))
        if not path.is_absolute():
            continue
        path = Path(os.path.normpath(path))
        is_ours = path.is_relative_to(policy.root) and policy.runs not in (path, *path.parents)
        if os.path.isdir(path):
            is_tests = "test" in path.name.lower() and len(path.parts) > 2
            yield from _sources_in(path, policy) if is_ours or is_tests else ()
        elif path.suffix in _SOURCES or (is_ours and path.suffix != ".log" and ".venv" not in path.parts):
            yield from (path, path.with_name("conftest.py"))


def _sources_in(top: Path, policy: Policy) -> Iterator[Path]:
    """Not its other files, which the check itself may write."""
    for folder, folders, names in os.walk(top):
        folders[:] = [
            name
            for name in folders
            if name[0] != "." and name not in _NOT_SOURCES and Path(folder, name) != policy.runs
        ]
        yield from (Path(folder, name) for name in names if name.endswith(_SOURCES))
