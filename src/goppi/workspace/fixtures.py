"""Reads a workspace's fixtures. They are no part of the policy: a slip in one must not block an agent at work."""

import glob
from collections.abc import Iterator, Sequence
from pathlib import Path

from goppi.core.errors import Problem, UsageError, suggest
from goppi.core.fixtures import Case, Fixture
from goppi.core.policy import Policy
from goppi.system.code import find_file
from goppi.workspace.scopes import Reading
from goppi.workspace.skill_folders import skill_names


def read_fixtures(policy: Policy, problems: list[Problem]) -> list[Fixture]:
    """The valid fixtures. What is wrong with the rest adds to `problems`."""
    reading = Reading()
    fixtures = reading.items(policy.folder / "fixtures", Fixture)
    for skill_id in dict.fromkeys(fixture.skill_id for fixture in fixtures):
        reading.unique([case for fixture in fixtures if fixture.skill_id == skill_id for case in fixture.cases])
    problems += reading.problems
    for fixture in fixtures:
        if not fixture.cases and not fixture.cases_from:
            problems.append(fixture.at.of("cases").problem("this fixture has no cases. Add 'cases' or 'cases_from'."))
        if fixture.skill_id and fixture.skill_id not in policy.skills and fixture.skill_id not in skill_names(policy):
            message = f"there is no skill '{fixture.skill_id}'. {suggest(fixture.skill_id, skill_names(policy))}"
            problems.append(fixture.at.of("skill_id").problem(message, "warning"))
    return fixtures


def dataset_files(fixture: Fixture, policy: Policy, problems: list[Problem]) -> list[Path]:
    """Each once, in the order in which `cases_from` names them."""
    files: list[Path] = []
    for name in fixture.cases_from:
        try:
            files += _files_named(name, policy.folders_for(fixture.at.file), Path(fixture.at.file).resolve())
        except UsageError as error:
            problems.append(fixture.at.of("cases_from").problem(str(error)))
    return list(dict.fromkeys(files))


def _files_named(name: str, folders: Sequence[Path], fixture_file: Path) -> list[Path]:
    """A glob's are those of the first folder that has any. Excel keeps a `~$` file beside a workbook that is open."""
    if glob.escape(name) == name or any((folder / name).exists() for folder in folders):
        if (path := find_file(name, *folders)).is_dir():
            raise UsageError(f"'{name}' is a folder. Name its files, as in '{Path(name, '*.csv')}'.")
        return [path]
    for folder in folders:
        found = [folder / each for each in sorted(glob.glob(name, root_dir=folder, recursive=True))]
        files = [each.resolve() for each in found if not each.is_dir() and not each.name.startswith("~$")]
        if files := [each for each in files if each != fixture_file]:
            return files
    raise UsageError(f"no file matches '{name}'. Looked in: {', '.join(dict.fromkeys(map(str, folders)))}.")


def rows_by_file(fixture: Fixture, policy: Policy, problems: list[Problem]) -> Iterator[tuple[Path, Case]]:
    """The cases of its dataset, if it has one. A row is read only when its case is asked for."""
    if paths := dataset_files(fixture, policy, problems):
        from goppi.workspace.datasets import dataset_cases

        yield from dataset_cases(fixture, paths, problems)


def rows_as_cases(fixture: Fixture, policy: Policy, problems: list[Problem]) -> Iterator[Case]:
    return (case for _, case in rows_by_file(fixture, policy, problems))
