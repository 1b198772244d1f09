"""Reads a workspace's fixtures. They are no part of the policy: a slip in one must not block an agent at work."""

from collections.abc import Iterable, Iterator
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


def dataset_of(fixture: Fixture, policy: Policy, problems: list[Problem]) -> Path | None:
    try:
        return find_file(fixture.cases_from, *policy.folders_for(fixture.at.file)) if fixture.cases_from else None
    except UsageError as error:
        problems.append(fixture.at.of("cases_from").problem(str(error)))
        return None


def rows_as_cases(fixture: Fixture, policy: Policy, problems: list[Problem]) -> Iterator[Case]:
    """Those of its dataset, if it has one. A row is read only when its case is asked for."""
    if path := dataset_of(fixture, policy, problems):
        from goppi.workspace.datasets import dataset_cases

        yield from dataset_cases(fixture, path, problems)


def rows_with_hidden_folders(fixture: Fixture, policy: Policy) -> Iterable[Case]:
    """All rows are read only if `hidden_files` names a folder or `state` a file, which may be another in each."""
    entries = fixture.template.node.value if fixture.template else ()
    if any(key.value in ("hidden_files", "state") and isinstance(value.value, str) for key, value in entries):
        return {
            (str(each.hidden_files), isinstance(each.state, str) and each.state): each
            for each in rows_as_cases(fixture, policy, [])
        }.values()
    return ()
