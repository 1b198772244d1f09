"""Reads a workspace's fixtures. They are no part of the policy: a slip in one must not block an agent at work."""

from goppi.core.errors import Problem, suggest
from goppi.core.fixtures import Fixture
from goppi.core.policy import Policy
from goppi.workspace.scopes import Reading


def read_fixtures(policy: Policy, problems: list[Problem]) -> list[Fixture]:
    """The valid fixtures. What is wrong with the rest adds to `problems`."""
    reading = Reading()
    fixtures = reading.items(policy.folder / "fixtures", Fixture)
    for skill_id in dict.fromkeys(fixture.skill_id for fixture in fixtures):
        reading.unique([case for fixture in fixtures if fixture.skill_id == skill_id for case in fixture.cases])
    problems += reading.problems
    for fixture in fixtures:
        if not fixture.cases:
            problems.append(fixture.at.of("cases").problem("this fixture has no cases. Add one under 'cases'."))
        if fixture.skill_id and fixture.skill_id not in policy.skills:
            message = f"there is no skill '{fixture.skill_id}'. {suggest(fixture.skill_id, policy.skills)}"
            problems.append(fixture.at.of("skill_id").problem(message, "warning"))
    return fixtures
