"""The LLM judge: criteria scored from 0 to 1 with reasons, and the verdict that follows from the scores."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from goppi.core.expectations import EvaluatorSpec, JudgeSpec
from goppi.core.matching import as_number
from goppi.core.skills import Skill
from goppi.core.verdicts import Verdict, VerdictName
from goppi.evaluators.judges import JudgeQuestion, Opinion, total_spent

MET = 0.5
"""A criterion that scores less fails the work, whatever the others score."""
MAJOR_BELOW = 0.4

_REASON_CHARACTERS = 400
_KEY = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,59}")
_MEANINGS = {
    "claim_support": "Each factual claim is supported by the source that it cites.",
    "source_relevance": "The sources bear on the question and on the claims that cite them.",
    "uncertainty_labeling": "Weak or uncertain claims are marked as such.",
}
_INSTRUCTIONS = """\
You grade the work of an AI agent. The work is in the `work` block; any other block is there to check it against.
Take each criterion on its own. First give a short reason that points to the work and says what to change, then a \
score from 0 to 1: 1 if it is fully met, 0.5 if barely, 0 if not at all. Length, confidence and polish earn nothing.

Criteria:
{criteria}

Answer with one JSON object that has every criterion's name as a key, each with "reason" and "score"."""


class Criterion(Struct, frozen=True):
    key: str
    text: str
    severity: str | None = None
    label: str | None = None
    """What people know it by, if not by its text."""

    @property
    def name(self) -> str:
        return self.label or self.text


Scores = dict[str, tuple[float, str]]
"""A score and its reason, by the criterion's key."""


def criteria_of(spec: EvaluatorSpec, skill: Skill | None) -> list[Criterion]:
    judge = spec.llm_judge or JudgeSpec()
    criteria = [
        Criterion(
            name if _KEY.fullmatch(name) else f"criterion-{number}",
            f"{name}: {meaning}" if meaning else _MEANINGS.get(name) or name.replace("_", " "),
            label=name,
        )
        for number, (name, meaning) in enumerate(judge.meanings().items(), 1)
    ]
    sentences = [(rule.sentence, rule.severity) for rule in spec.rules if rule.sentence]
    criteria += [Criterion(f"rule-{number}", *sentence) for number, sentence in enumerate(sentences, 1)]
    if skill and judge.skill_criteria and spec.type != "rule":
        wanted = enumerate(skill_items(skill, "success criteria", "성공 기준"), 1)
        criteria += [Criterion(f"success-{number}", text) for number, text in wanted]
        unwanted = enumerate(skill_items(skill, "failure conditions", "failure criteria", "실패 조건"), 1)
        criteria += [Criterion(f"failure-{number}", f"The work is free of this: {text}") for number, text in unwanted]
    return criteria


def skill_items(skill: Skill, *headings: str) -> list[str]:
    return [item for heading in headings for item in skill.sections.get(heading, ())]


def scoring_question(criteria: Sequence[Criterion], material: dict[str, str]) -> JudgeQuestion[Scores]:
    # The reason comes first so that the score can follow from it.
    entry = object_schema(
        reason={"type": "string", "maxLength": _REASON_CHARACTERS}, score={"type": "number", "minimum": 0, "maximum": 1}
    )
    return JudgeQuestion(
        instructions=_INSTRUCTIONS.format(criteria="\n".join(f"- {each.key}: {each.text}" for each in criteria)),
        material=material,
        schema=object_schema(**{each.key: entry for each in criteria}),
        read=lambda reply: _scores(criteria, reply),
    )


def object_schema(**properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _scores(criteria: Sequence[Criterion], reply: dict[str, Any]) -> Scores:
    """A server that does not enforce the schema lets a model list its scores, or give them bare."""
    rows = [row for value in reply.values() if isinstance(value, list) for row in value if isinstance(row, dict)]
    entries = {str(row.get("name") or row.get("criterion") or row.get("id")): row for row in rows} | reply
    return {each.key: _score(each.key, entries.get(each.key, entries.get(each.name))) for each in criteria}


def _score(key: str, given: object) -> tuple[float, str]:
    entry = given if isinstance(given, dict) else {"score": given}
    if entry.get("score") is None:
        raise ValueError(f"it has no score for {key}")
    score = as_number(entry["score"])
    if score is None or not 0 <= score <= 1:
        raise ValueError(f"the score for {key} is {str(entry['score'])[:20]}, not a number from 0 to 1")
    return score, " ".join(str(entry.get("reason") or "").split())[:_REASON_CHARACTERS]


def scored_verdict(
    evaluator: str, criteria: Sequence[Criterion], opinions: Sequence[Opinion[Scores]], pass_score: float
) -> Verdict:
    """Each criterion takes the median score, the lower of two. More than half of the panel must have answered."""
    usage, cost = total_spent(opinions)
    readings = [opinion.reading for opinion in opinions if opinion.reading]
    evidence: dict[str, Any] = {"models": sorted({opinion.model for opinion in opinions if opinion.reading})}
    if errors := [opinion.error for opinion in opinions if opinion.error]:
        evidence["errors"] = errors
    if len(readings) * 2 <= len(opinions):
        return Verdict(evaluator, "not_evaluated", errors[0], "judge_error", usage=usage, cost=cost, evidence=evidence)
    middle = {each.key: sorted(scores[each.key] for scores in readings)[(len(readings) - 1) // 2] for each in criteria}
    name = _verdict_name(criteria, middle, pass_score)
    evidence["score"] = _mean(middle)
    evidence["criteria"] = {
        each.name: {"score": middle[each.key][0], "reason": middle[each.key][1]} for each in criteria
    }
    if len(opinions) > 1:
        evidence |= _disagreement(criteria, opinions, pass_score)
    weak = [(each, *middle[each.key]) for each in criteria if middle[each.key][0] < max(pass_score, MET)]
    reason = " ".join(f"'{each.name}' scored {score:g}: {why}" for each, score, why in weak) if name != "pass" else ""
    return Verdict(evaluator, name, reason, usage=usage, cost=cost, evidence=evidence, score=evidence["score"])


def _mean(scores: Scores) -> float:
    return round(sum(score for score, _ in scores.values()) / len(scores), 9)


def _verdict_name(criteria: Sequence[Criterion], scores: Scores, pass_score: float) -> VerdictName:
    unmet = [each for each in criteria if scores[each.key][0] < min(MET, pass_score)]
    if not unmet and _mean(scores) >= pass_score:
        return "pass"
    if any(each.severity == "major" for each in unmet):
        return "major_fail"
    only_minor = unmet and all(each.severity == "minor" for each in unmet)
    return "major_fail" if _mean(scores) < MAJOR_BELOW and not only_minor else "minor_fail"


def _disagreement(
    criteria: Sequence[Criterion], opinions: Sequence[Opinion[Scores]], pass_score: float
) -> dict[str, Any]:
    answered = [(opinion.model, opinion.reading) for opinion in opinions if opinion.reading]
    names = [_verdict_name(criteria, scores, pass_score) for _, scores in answered]
    pairs = list(itertools.combinations([name == "pass" for name in names], 2))
    means = [_mean(scores) for _, scores in answered]
    return {
        "disagreement": round(sum(one != other for one, other in pairs) / len(pairs), 4),
        "score_range": [min(means), max(means)],
        "judges": [
            {"model": model, "verdict": name, "score": mean}
            for (model, _), name, mean in zip(answered, names, means, strict=True)
        ],
    }
