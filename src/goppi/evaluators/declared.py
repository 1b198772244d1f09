"""An evaluator from a user's file: typed rules first, then the judge, then a person."""

from typing import TYPE_CHECKING

from msgspec import structs

from goppi.core.evaluation import Sample
from goppi.core.expectations import EvaluatorSpec, Rule
from goppi.core.verdicts import Verdict, worst
from goppi.evaluators.expected import check_expected

if TYPE_CHECKING:
    from goppi.evaluators.registry import Evaluators


class DeclaredEvaluator:
    def __init__(self, spec: EvaluatorSpec, evaluators: "Evaluators") -> None:
        self._spec = spec
        self._evaluators = evaluators

    def evaluate(self, sample: Sample) -> Verdict:
        spec = self._spec
        parts = [verdict for rule in spec.rules for verdict in self._check(rule, sample)]
        if spec.type != "rule" or any(rule.sentence for rule in spec.rules):
            parts.append(Verdict(spec.id, "not_evaluated", "No judge is configured."))
        return Verdict(spec.id, worst(parts), " ".join(part.reason for part in parts if part.reason))

    def _check(self, rule: Rule, sample: Sample) -> list[Verdict]:
        verdicts = check_expected(rule, sample, self._evaluators)
        if rule.severity is None:
            return verdicts
        return [structs.replace(each, verdict=f"{rule.severity}_fail") if each.failed else each for each in verdicts]
