"""Which of the workspace's cases a suite is to run."""

from fnmatch import fnmatchcase

from msgspec import Struct

from goppi.core.errors import UsageError, suggest
from goppi.core.fixtures import Case
from goppi.core.patterns import composed
from goppi.suites.plan import SuitePlan

CaseKey = tuple[str | None, str]
"""A skill's id and a case's."""


class CaseChoice(Struct, kw_only=True):
    skill_id: str | None = None
    skill_folder: str | None = None
    """One whose own evals are the cases, if it has any."""
    patterns: list[str] = []
    """Ids or globs."""
    tags: list[str] = []
    """Any one will do."""
    among: frozenset[CaseKey] | None = None
    limit: int | None = None
    """The first so many of those that the rest choose."""

    @classmethod
    def of_plan(cls, plan: SuitePlan) -> "CaseChoice":
        """The very cases that it began with, whatever rows have been added since."""
        planned = frozenset((case.skill_id, case.case_id) for case in plan.cases)
        return cls(skill_id=plan.options.skill_id, skill_folder=plan.options.skill_folder, among=planned)


class Chooser:
    """Takes cases one by one, and remembers what it was offered, to say why an option chose nothing."""

    def __init__(self, choice: CaseChoice) -> None:
        self.choice = choice
        self._tags = {composed(tag) for tag in choice.tags}
        self._left = min(choice.limit or float("inf"), float("inf") if choice.among is None else len(choice.among))
        self._ids_seen: list[str] = []
        self._tags_seen: set[str] = set()

    @property
    def was_offered_any(self) -> bool:
        return bool(self._ids_seen)

    def wants_more_of(self, skill_id: str | None) -> bool:
        return self._left > 0 and self.choice.skill_id in (None, skill_id)

    def takes(self, skill_id: str | None, case: Case) -> bool:
        choice = self.choice
        if choice.skill_id not in (None, skill_id):
            return False
        self._ids_seen.append(case.id)
        if self._tags:
            self._tags_seen.update(tags := [composed(tag) for tag in case.tags])
            if self._tags.isdisjoint(tags):
                return False
        if choice.patterns and not any(_is_named(case.id, pattern) for pattern in choice.patterns):
            return False
        if not self._left or (choice.among is not None and (skill_id, case.id) not in choice.among):
            return False
        self._left -= 1
        return True

    def refuse_idle_options(self) -> None:
        """Unless the limit was reached first, in which case some rows were never read."""
        for pattern in self.choice.patterns if self._left else ():
            if not any(_is_named(case_id, pattern) for case_id in self._ids_seen):
                raise UsageError(f"No case matches '{pattern}'. {suggest(pattern, set(self._ids_seen))}")
        for tag in sorted(self._tags - self._tags_seen) if self._left else ():
            advice = suggest(tag, self._tags_seen) if self._tags_seen else "No case has 'tags'."
            raise UsageError(f"No case has the tag '{tag}'. {advice}")


def _is_named(case_id: str, pattern: str) -> bool:
    return case_id == pattern or fnmatchcase(case_id, pattern)
