"""An evaluator from a user's file: typed rules first, then the judge, then a person."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec import structs

from goppi.core.errors import GoppiError
from goppi.core.evaluation import Sample
from goppi.core.expectations import EvaluatorRule, EvaluatorSpec, JudgeSpec, ReviewTrigger
from goppi.core.verdicts import Verdict, worst
from goppi.evaluators.expected import check_expected
from goppi.evaluators.judges import total_spent
from goppi.evaluators.subjects import CannotEvaluate, not_evaluated

if TYPE_CHECKING:
    from goppi.evaluators.registry import Evaluators


class DeclaredEvaluator:
    def __init__(self, spec: EvaluatorSpec, evaluators: "Evaluators") -> None:
        self._spec = spec
        self._evaluators = evaluators

    def evaluate(self, sample: Sample) -> Verdict:
        spec = self._spec
        parts = [verdict for rule in spec.rules for verdict in self._check(rule, sample)]
        if any(part.failed and not part.needs_review for part in parts):
            # The rules have settled it, so neither a judge's money nor a person's time is spent.
            return structs.replace(_combined(spec.id, parts), needs_review=False)
        if spec.asks_judge:
            parts.append(self._judge(sample))
        verdict = _combined(spec.id, parts)
        if why := self._why_review(verdict, sample):
            verdict.needs_review = True
            verdict.reason = f"{verdict.reason} {why}".strip()
        return verdict

    def _check(self, rule: EvaluatorRule, sample: Sample) -> list[Verdict]:
        verdicts = check_expected(rule, sample, self._evaluators)
        if rule.severity is None:
            return verdicts
        return [structs.replace(each, verdict=f"{rule.severity}_fail") if each.failed else each for each in verdicts]

    def _judge(self, sample: Sample) -> Verdict:
        from goppi.evaluators.adversary import critique_verdict
        from goppi.evaluators.rubrics import judged
        from goppi.evaluators.scoring import criteria_of

        spec, judges = self._spec, self._evaluators.judges
        settings = spec.llm_judge or JudgeSpec()
        try:
            if spec.type == "critique":
                return critique_verdict(spec, sample, judges)
            # A skill's criteria describe its answer, not each file or call on the way.
            criteria = criteria_of(spec, None if sample.event.tool_name or sample.event.path else sample.skill)
            if not criteria:
                raise CannotEvaluate(f"{spec.id} has no criteria. Give it `llm_judge.rubric` or sentences as `rules`.")
            return judged(criteria, sample, judges, spec, settings)
        except GoppiError as error:
            return not_evaluated(spec.id, error)

    def _why_review(self, verdict: Verdict, sample: Sample) -> str | None:
        spec = self._spec
        if spec.type == "human" and not spec.review_triggers:
            questions = [spec.description, *(rule.sentence for rule in spec.rules)]
            return " ".join(filter(None, ["A person must review this.", *questions]))
        evidence = verdict.evidence or {}
        reasons = [reason for trigger in spec.review_triggers if (reason := _triggered(trigger, evidence, sample))]
        return f"A person must review this: {' and '.join(reasons)}." if reasons else None


def _triggered(trigger: ReviewTrigger, evidence: dict[str, Any], sample: Sample) -> str | None:
    """Why, if every key of the trigger holds."""
    reasons = []
    if (limit := trigger.llm_judge_score_below) is not None:
        score = evidence.get("score")
        reasons.append(score is not None and score < limit and f"the judge's score {score:.3g} is below {limit:g}")
    if trigger.policy_sensitive is not None:
        holds = trigger.policy_sensitive == sample.policy_sensitive
        reasons.append(holds and f"it is {'' if sample.policy_sensitive else 'not '}policy-sensitive")
    if trigger.judges_disagree is not None:
        holds = trigger.judges_disagree == bool(evidence.get("disagreement"))
        reasons.append(holds and f"the judges {'disagree' if trigger.judges_disagree else 'agree'}")
    return " and ".join(map(str, reasons)) if all(reasons) else None


def _combined(evaluator: str, parts: Sequence[Verdict]) -> Verdict:
    name = worst(parts)
    usage, cost = total_spent(parts)
    scores = [part.score for part in parts if part.score is not None]
    return Verdict(
        evaluator,
        name,
        " ".join(part.reason for part in parts if part.reason),
        code=next((part.code for part in parts if part.code and part.verdict == name), None),
        needs_review=any(part.needs_review for part in parts),
        usage=usage,
        cost=cost,
        evidence={key: value for part in parts for key, value in (part.evidence or {}).items()} or None,
        score=sum(scores) / len(scores) if scores else None,
    )
