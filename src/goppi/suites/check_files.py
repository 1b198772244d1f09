"""The files outside a trial on which its verdict depends: tests, scripts, schemas, and the code of hooks and stubs."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from goppi.core.expectations import EvaluatorSpec, Expected
from goppi.core.policy import Policy
from goppi.suites.cases import ReadyCase
from goppi.system.code import named_files
from goppi.system.imports import SCRIPT_SUFFIXES, content_version, module_files, with_imports

_WORD = re.compile(r"""(>\s*|\b(?:tee|touch|-o)\s+(?:-a\s+)?)?("[^"]*"[^\s;&|)]*|'[^']*'|[^\s"';&|()<>=]+)""")
_SOURCES = (*SCRIPT_SUFFIXES, ".go", ".rs", ".c", ".h", ".cpp", ".java", ".v", ".sv", ".bats", ".sql")
_NOT_SOURCES = frozenset({"node_modules", "__pycache__", "site-packages", "venv"})


def check_files_version(policy: Policy, cases: Sequence[ReadyCase]) -> str:
    skills = {case.skill_id for case in cases}
    hooks = [hook for hook in policy.hooks if hook.applies_to_any(skills)]
    names = {name for case in cases for name in case.spec.evaluator_ids()}
    names |= {name for hook in hooks for name in hook.evaluators or ()}
    for rule in (rule for spec in policy.evaluators.values() for rule in spec.rules):
        names.update(rule.evaluators)
    specs = [spec for name, spec in policy.evaluators.items() if name in names]
    expected = [
        each for case in cases for each in (case.spec.expected, *(turn.expected for turn in case.turns)) if each
    ]
    expected += [rule for spec in specs for rule in spec.rules]

    files = [file for spec in specs if spec.run for file in _run_by(spec, policy)]
    files += [file for each in expected for file in _schemas(each, policy)]
    code = {(hook.call or hook.run or "", hook.at.file) for hook in hooks}
    code |= {(str(stub.get("call", "")), case.spec.at.file) for case in cases for stub in case.stubs.values()}
    for reference, file in code:
        folders = policy.folders_for(file)
        files += [each for each in named_files(reference, *folders) if each.suffix in SCRIPT_SUFFIXES]
        if re.fullmatch(r"[\w.]+:\w+", reference):
            files += module_files(reference.partition(":")[0], folders)
    return content_version(with_imports(set(files), [policy.folder, policy.root]))


def _schemas(expected: Expected, policy: Policy) -> Iterator[Path]:
    for rules in (expected, *(expected.files.values() if isinstance(expected.files, dict) else expected.files)):
        if isinstance(rules.json_schema, str) and not rules.json_schema.lstrip().startswith("{"):
            yield from (folder / rules.json_schema for folder in policy.folders_for(rules.at.file))


def _run_by(spec: EvaluatorSpec, policy: Policy) -> Iterator[Path]:
    """A relative path leads into the trial's own directory, whose files are part of the case."""
    command = os.path.expandvars(re.sub(r"\$\{?GOPPI_WORKSPACE\}?", lambda _: str(policy.folder), spec.run or ""))
    words = [re.sub("[\"']", "", word).partition("::")[0] for written, word in _WORD.findall(command) if not written]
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
