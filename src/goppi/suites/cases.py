"""The workspace's cases, checked and selected."""

import os.path
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from goppi.core.errors import ConfigError, Problem, UsageError, raise_on_errors, suggest
from goppi.core.fixtures import Case, Fixture, GitWorkdir, Stub, Turn
from goppi.core.policy import Policy
from goppi.core.records import ScriptedAnswer
from goppi.core.sandboxing import SandboxTerms
from goppi.core.spec import fingerprint
from goppi.engine.engine import Engine
from goppi.evaluators.expected import definitions_of, expected_problems
from goppi.evaluators.registry import Evaluators
from goppi.suites.git_workdirs import GitTree, read_tree
from goppi.system.code import anchor_reference, find_file
from goppi.workspace.fixtures import read_fixtures

CaseKey = tuple[str | None, str]
"""A skill's id and a case's."""


class ReadyCase(Struct, kw_only=True):
    """A case with what it takes from its fixture, and with its paths found."""

    spec: Case
    skill_id: str | None
    turns: list[Turn]
    template: Path | None
    stubs: dict[str, dict[str, object]]
    approvals: list[ScriptedAnswer]
    tree: GitTree | None
    hidden_folder: Path | None
    sandbox: SandboxTerms

    @property
    def is_furnished(self) -> bool:
        """Whether its work directory starts with anything in it."""
        return bool(self.template or self.tree or self.spec.files or self.spec.setup)

    @property
    def task_hash(self) -> str:
        """Of what the agent is given, apart from what is expected of it."""
        given = [
            [turn.input for turn in self.turns],
            self.spec.files,
            self.tree.version if self.tree else self.spec.workdir,
        ]
        return fingerprint([*given, self.spec.setup] if self.spec.setup else given)[:12]

    def check_hashes(self, policy: Policy) -> dict[str, str]:
        """Of what each key of `expected` asks, over all the turns. Evaluators have versions of their own."""
        asked: dict[str, list[object]] = {}
        for place, expected in enumerate([self.spec.expected, *(turn.expected for turn in self.turns)]):
            for key, definition in definitions_of(expected, policy).items() if expected else ():
                asked.setdefault(key, []).append([place, definition])
        return {key: fingerprint(definitions)[:12] for key, definitions in asked.items()}


def read_cases(policy: Policy, evaluators: Evaluators, problems: list[Problem]) -> dict[CaseKey, ReadyCase]:
    """Every valid case. What is wrong with the fixtures adds to `problems`."""
    cases = {}
    fixtures = read_fixtures(policy, problems)
    answers = _answer_folders(fixtures, policy)
    trees: dict[str, GitTree] = {}
    everywhere = SandboxTerms(hidden=answers).widened(policy.settings.sandbox)
    for fixture in fixtures:
        shared = everywhere.widened(fixture.sandbox)
        for case in fixture.cases:
            for expected in filter(None, [case.expected, *(turn.expected for turn in case.turns)]):
                problems += expected_problems(expected, evaluators)
            stubs = fixture.tools | case.tools
            cases[fixture.skill_id, case.id] = ReadyCase(
                spec=case,
                skill_id=fixture.skill_id,
                turns=case.turns or [Turn(input=case.input)],
                template=_template(case, policy, problems),
                tree=_tree(case, policy, answers, trees, problems),
                hidden_folder=_folder(case, "hidden_files", policy, problems),
                sandbox=shared.widened(case.sandbox) if case.sandbox else shared,
                stubs={name: _plain_stub(stub, policy, problems) for name, stub in stubs.items()},
                approvals=[
                    ScriptedAnswer(each.tool_name, "reject" if each.answer == "reject" else "approve", each.arguments)
                    for each in case.approvals
                ],
            )
    return cases


def select_cases(
    engine: Engine, skill_id: str | None, patterns: list[str], warnings: list[Problem] | None = None
) -> dict[CaseKey, ReadyCase]:
    """Raises `ConfigError` with every error of the workspace at once. Adds the fixtures' `warnings`."""
    policy, problems = engine.policy, [] if warnings is None else warnings
    cases = read_cases(policy, engine.evaluators, problems)
    raise_on_errors(dict.fromkeys([*engine.problems, *problems]))
    skills = {*policy.skills, *(skill for skill, _ in cases if skill)}
    if skill_id and skill_id not in skills:
        raise UsageError(f"There is no skill '{skill_id}'. {suggest(skill_id, skills)}")
    cases = {key: case for key, case in cases.items() if skill_id in (None, case.skill_id)}
    if not cases:
        whose, key = (f" for '{skill_id}'", f"'skill_id: {skill_id}' and ") if skill_id else ("", "")
        message = f"there are no cases{whose}. Add a YAML file here with {key}a list of 'cases'."
        if not skill_id:
            message += (
                " `goppi init --example` writes some to try."
                " Your hooks need none: `goppi install` enforces them, and `goppi verify` runs your checks."
            )
        raise ConfigError([Problem(str(policy.folder / "fixtures"), 0, message)])
    for pattern in patterns:
        if not any(_is_named(case_id, [pattern]) for _, case_id in cases):
            raise UsageError(f"No case matches '{pattern}'. {suggest(pattern, {case_id for _, case_id in cases})}")
    return {key: case for key, case in cases.items() if not patterns or _is_named(key[1], patterns)}


def _is_named(case_id: str, patterns: list[str]) -> bool:
    return any(case_id == pattern or fnmatchcase(case_id, pattern) for pattern in patterns)


def _template(case: Case, policy: Policy, problems: list[Problem]) -> Path | None:
    folder = _folder(case, "workdir", policy, problems)
    hidden = folder and _folder(case, "hidden_files", policy, [])
    if folder and hidden and hidden.is_relative_to(folder):
        message = f"'{case.hidden_files}' is inside the 'workdir', where the agent would see it. Move it out."
        problems.append(case.at.of("hidden_files").problem(message))
    return folder


def _folder(case: Case, key: str, policy: Policy, problems: list[Problem]) -> Path | None:
    name = getattr(case, key)
    if not isinstance(name, str):
        return None
    try:
        folder = find_file(name, *policy.folders_for(case.at.file))
        if not folder.is_dir():
            otherwise = "use 'files'" if key == "workdir" else "give a mapping of path to text"
            raise UsageError(f"'{name}' is a file. Name a folder, or {otherwise}.")
        if (policy.folder / "fixtures").resolve().is_relative_to(folder):
            fix = " For this repository, write `workdir: {git: HEAD}`." * (key == "workdir")
            raise UsageError(f"'{name}' holds the fixtures, which an agent must not read. Name another folder.{fix}")
    except UsageError as error:
        problems.append(case.at.of(key).problem(str(error)))
        return None
    return folder


def _answer_folders(fixtures: list[Fixture], policy: Policy) -> list[str]:
    """Those outside the workspace, from the project root. One case's are hidden from every other case too."""
    folders = {_folder(case, "hidden_files", policy, []) for fixture in fixtures for case in fixture.cases}
    folders.add((policy.folder / "fixtures").resolve())
    outside = [folder for folder in folders if folder and not folder.is_relative_to(policy.folder.resolve())]
    return sorted(os.path.relpath(folder, policy.root.resolve()) for folder in outside)


def _tree(
    case: Case, policy: Policy, answers: list[str], trees: dict[str, GitTree], problems: list[Problem]
) -> GitTree | None:
    if not isinstance(case.workdir, GitWorkdir):
        return None
    ref = case.workdir.git
    try:
        if ref not in trees:
            own = [os.path.relpath(folder, policy.root) for folder in (policy.folder, policy.runs) if folder]
            trees[ref] = read_tree(policy.root, ref, [*own, *answers])
    except UsageError as error:
        problems.append(case.at.of("workdir").problem(str(error)))
    return trees.get(ref)


def _plain_stub(stub: Stub, policy: Policy, problems: list[Problem]) -> dict[str, object]:
    if stub.call is None:
        return {"raises": stub.raises} if stub.raises is not None else {"returns": stub.returns}
    try:
        return {"call": anchor_reference(stub.call, *policy.folders_for(stub.at.file))}
    except UsageError as error:
        problems.append(stub.at.of("call").problem(str(error)))
        return {}
