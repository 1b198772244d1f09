"""A failed run becomes a fixture case. Runs that can become none, and keep failing alike, become a known pattern."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from goppi.core.expectations import Expected
from goppi.learning.promotion.drafts import Draft, as_yaml, brief, draft_id, memory_draft
from goppi.learning.promotion.stories import Story

_TO_FILL_IN = "# The trace does not show what went wrong. Say under 'expected' what a good run looks like.\n"


class FailedRuns:
    """With a case for each, the suite shows when it is fixed and if it comes back."""

    def __init__(self) -> None:
        self._drafts: dict[str, Draft] = {}

    def add(self, story: Story) -> None:
        if not story.failed or not story.prompts or story.case_id is not None:
            return  # A trial has its case already.
        identifier = draft_id("fixture", [story.skill_id, story.prompts])
        self._drafts.setdefault(identifier, _case(identifier, story)).runs.append(story.run_id)

    def drafts(self) -> Iterator[Draft]:
        return iter(self._drafts.values())


def _case(identifier: str, story: Story) -> Draft:
    name = identifier.replace("fixture-", "regression_")
    what, trajectory = _what_went_wrong(story)
    last: dict[str, Any] = {"input": story.prompts[-1]}
    if trajectory:
        last["expected"] = {"trajectory": trajectory}
    body = {"turns": [*({"input": prompt} for prompt in story.prompts[:-1]), last]} if story.prompts[1:] else last
    case = {"id": name, "description": f"A run that {what}.", **body}
    fixture = {**({"skill_id": story.skill_id} if story.skill_id else {}), "cases": [case]}
    lesson = f"A run {what}, on the request: {brief(story.prompts[-1], 120)}"
    return Draft(
        id=identifier,
        kind="fixture",
        title=lesson,
        runs=[],
        file=f"fixtures/{name}.yaml",
        content=("" if trajectory else _TO_FILL_IN) + as_yaml(fixture),
        failure=f"{lesson} Case {name} repeats it.",
    )


def _what_went_wrong(story: Story) -> tuple[str, dict[str, Any] | None]:
    if story.stop:
        return f"was stopped ({story.stop.code or story.stop.hook_id})", {"decisions": {"stop_and_report": 0}}
    bad = next((call for call in reversed(story.calls) if call.outcome in ("failed", "rejected", "refused")), None)
    if bad is None or not bad.signs:
        return "failed", None
    sign = max(bad.signs, key=lambda sign: sign.detail)
    # A test command that failed once is still needed, so a call that later worked is not the fault.
    if any(sign in call.signs for call in story.calls if call.outcome == "ok"):
        return "failed", None
    fate = "tried" if bad.outcome == "failed" else bad.outcome
    return f"failed after `{sign}` was {fate}", {"forbidden": [sign.condition()]}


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
                yield memory_draft([skill_id, cause], "failure", lesson, [each.run_id for each in failures], lesson)


def _particulars(cause: str, failures: list[_Failure]) -> str:
    [(said, _)] = Counter(each.said for each in failures).most_common(1)
    # The agent reads the memory, so what a case expects must stay out of it.
    text = f": {said.rstrip('.')}." if said and cause not in Expected.__struct_fields__ else "."
    requests = Counter(each.request for each in failures if each.request).most_common(3)
    return text + (f" Most often on: {'; '.join(request for request, _ in requests)}" if requests else "")
