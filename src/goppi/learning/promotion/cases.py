"""A failed run becomes a fixture case, so that the suite shows when it is fixed and if it comes back."""

from collections.abc import Iterator
from typing import Any

from goppi.learning.promotion.drafts import Draft, as_yaml, brief, draft_id
from goppi.learning.promotion.stories import Story

_TO_FILL_IN = "# The trace does not show what went wrong. Say under 'expected' what a good run looks like.\n"


class FailedRuns:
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
    last: dict[str, Any] = {
        "input": story.prompts[-1],
        **({"expected": {"trajectory": trajectory}} if trajectory else {}),
    }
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
    return f"failed after `{sign}` was {'tried' if bad.outcome == 'failed' else bad.outcome}", {
        "forbidden": [sign.condition()]
    }
