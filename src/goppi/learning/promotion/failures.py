"""Runs that keep failing the same way, with no call to blame, become a known failure pattern."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from goppi.core.expectations import Expected
from goppi.learning.promotion.drafts import Draft, brief, draft_id
from goppi.learning.promotion.stories import Story


class _Failure(NamedTuple):
    run_id: str
    request: str
    said: str


class RepeatedFailures:
    """For the runs that can become no case: trials have theirs already, and others recorded no prompt."""

    def __init__(self, min_runs: int) -> None:
        self._min_runs = min_runs
        self._failures: dict[tuple[str | None, str], list[_Failure]] = defaultdict(list)

    def add(self, story: Story) -> None:
        if story.failed and story.cause and (story.case_id is not None or not story.prompts):
            failure = _Failure(story.run_id, brief(" ".join(story.prompts), 80), brief(story.said))
            self._failures[story.skill_id, story.cause].append(failure)

    def drafts(self, explained: Collection[str], known_failures: str) -> Iterator[Draft]:
        """`explained` are the runs that another draft accounts for."""
        for (skill_id, cause), failures in self._failures.items():
            failures = [each for each in failures if each.run_id not in explained]
            subject = f"{f'Skill {skill_id}' if skill_id else 'The agent'} failed on `{cause}`"
            if len(failures) >= self._min_runs and f"- {subject}" not in known_failures:
                lesson = f"{subject} in {len(failures)} runs{_particulars(cause, failures)}"
                yield Draft(
                    id=draft_id("memory", [skill_id, cause]),
                    kind="memory",
                    title=lesson,
                    runs=[each.run_id for each in failures],
                    file="memory/failure_patterns.md",
                    content=lesson,
                )


def _particulars(cause: str, failures: list[_Failure]) -> str:
    [(said, _)] = Counter(each.said for each in failures).most_common(1)
    # The agent reads the memory, so what a case expects must stay out of it.
    text = f": {said.rstrip('.')}." if said and cause not in Expected.__struct_fields__ else "."
    requests = Counter(each.request for each in failures if each.request).most_common(3)
    return text + (f" Most often on: {'; '.join(request for request, _ in requests)}" if requests else "")
