"""Repeated context becomes memory, and a repeated procedure a skill."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from goppi.learning.promotion.drafts import Draft, as_yaml, brief, draft_id, memory_draft, slug
from goppi.learning.promotion.stories import Story

_SENTENCE_END = re.compile(r"(?<=[.!?。])\s+|\n+")
_FEWEST_WORDS = 4
_FEWEST_STEPS, _MOST_STEPS = 3, 8
_MOST_CANDIDATES = 200_000

Steps = tuple[str, ...]


class RepeatedContext:
    """Sentences that a person has had to say in one run after another."""

    def __init__(self, min_runs: int) -> None:
        self._min_runs = min_runs
        self._runs: dict[str, list[str]] = defaultdict(list)
        self._as_written: dict[str, str] = {}

    def add(self, story: Story) -> None:
        if story.case_id is not None:
            return  # A suite repeats its prompts on purpose.
        for sentence in (each.strip("-* ") for prompt in story.prompts for each in _SENTENCE_END.split(prompt[:8000])):
            key = plain_words(sentence)
            is_statement = not sentence.endswith("?") and not sentence.startswith("<") and len(sentence) <= 400
            if is_statement and key.count(" ") + 1 >= _FEWEST_WORDS and self._runs[key][-1:] != [story.run_id]:
                self._runs[key].append(story.run_id)
                if len(self._runs[key]) == self._min_runs:
                    self._as_written[key] = sentence
        _drop_the_rarest(self._runs)

    def drafts(self, remembered: str) -> Iterator[Draft]:
        known = plain_words(remembered)
        together: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for key, sentence in self._as_written.items():
            if key not in known and key in self._runs:
                together[tuple(self._runs[key])].append(sentence)
        for runs, sentences in together.items():
            text = brief(" ".join(sentences), 3000)
            title = f"A person said in {len(runs)} runs: {brief(text, 120)}"
            yield memory_draft(plain_words(text), "context", title, list(runs), text)


def plain_words(text: str) -> str:
    return " ".join(re.findall(r"\w+", unicodedata.normalize("NFC", text).casefold()))


class RepeatedProcedures:
    """The same successful steps in the same order, in runs that followed no skill."""

    def __init__(self, min_runs: int) -> None:
        self._min_runs = min_runs
        self._runs: dict[Steps, list[str]] = defaultdict(list)
        self._asked: dict[str, str] = {}

    def add(self, story: Story) -> None:
        if story.skill_id or story.failed:
            return
        taken = (step for call in story.calls if call.outcome in ("ok", "unknown") for step in call.steps)
        steps = [step for step, _ in groupby(taken)]
        found = {
            window
            for start in range(len(steps))
            for end in range(start + _FEWEST_STEPS, min(start + _MOST_STEPS, len(steps)) + 1)
            if len(set(window := tuple(steps[start:end]))) == len(window)
        }
        for window in found:
            self._runs[window].append(story.run_id)
            if len(self._runs[window]) == self._min_runs and story.prompts:
                self._asked[story.run_id] = brief(story.prompts[0])
        _drop_the_rarest(self._runs)

    def drafts(self) -> Iterator[Draft]:
        repeated = [(steps, runs) for steps, runs in self._runs.items() if len(runs) >= self._min_runs]
        chosen: list[set[str]] = []
        for steps, runs in sorted(repeated, key=lambda item: (-len(item[0]) * len(item[1]), item[0])):
            if all(2 * len(other.intersection(steps)) <= len(steps) for other in chosen):
                chosen.append(set(steps))
                yield self._skill(steps, runs)

    def _skill(self, steps: Steps, runs: list[str]) -> Draft:
        identifier = draft_id("skill", steps)
        name = "-".join(filter(None, [slug(f"{steps[0]} to {steps[-1]}", "-"), identifier[-4:]]))
        asked = next((f" Use it for requests such as: {self._asked[run]}" for run in runs if run in self._asked), "")
        header = as_yaml({"name": name, "description": f"Runs {', '.join(steps)}, in that order.{asked}"})
        procedure = "".join(f"{number}. Run `{step}`.\n" for number, step in enumerate(steps, 1))
        return Draft(
            id=identifier,
            kind="skill",
            title=f"{len(runs)} runs took the same steps: {' → '.join(steps)}",
            runs=runs,
            file=f"skills/{name}/SKILL.md",
            content=f"---\n{header}---\n\n# {name}\n\n## Procedure\n\n{procedure}",
        )


def _drop_the_rarest(runs: dict[str, list[str]] | dict[Steps, list[str]]) -> None:
    """Keeps memory flat: what was seen once, long ago, makes room."""
    if len(runs) > _MOST_CANDIDATES:
        rarest = sorted(runs.items(), key=lambda item: len(item[1]))[: _MOST_CANDIDATES // 2]
        for key, _ in rarest:
            del runs[key]  # type: ignore[arg-type]
