"""A workspace's evaluators and the built-in ones, by id. Each is imported and built when it is first used."""

import importlib
from collections.abc import Callable, Iterator, Sequence

from goppi.core.errors import GoppiError, Problem, UsageError, suggest
from goppi.core.evaluation import Sample
from goppi.core.expectations import EvaluatorSpec
from goppi.core.policy import Policy
from goppi.core.storage import Store
from goppi.core.verdicts import Verdict

# The module that holds a function of the same name.
_BUILT_IN = {
    "preserve_frontmatter": "rewrites",
    "preserve_wikilinks": "rewrites",
    "rewrite_summary_exists": "rewrites",
    "citation_check": "citations",
    "source_freshness_check": "freshness",
    "policy_conflict_check": "policy_conflicts",
}


class Evaluators:
    """Safe to use from many threads."""

    def __init__(self, policy: Policy, store: Store) -> None:
        self.policy = policy
        self._store = store
        self._built: dict[str, Callable[[Sample], Verdict]] = {}

    def ids(self) -> list[str]:
        return sorted({*self.policy.evaluators, *_BUILT_IN})

    def evaluate(self, evaluator_id: str, sample: Sample) -> Verdict:
        """Never raises: an evaluator that is unknown or crashes gives `not_evaluated`."""
        try:
            if evaluator_id not in self._built:
                self._built[evaluator_id] = self._build(evaluator_id)
            return self._built[evaluator_id](sample)
        except GoppiError as error:
            return Verdict(evaluator_id, "not_evaluated", str(error))
        except Exception as error:
            return Verdict(evaluator_id, "not_evaluated", f"{evaluator_id} crashed: {type(error).__name__}: {error}")

    def evaluate_all(self, evaluator_ids: Sequence[str], sample: Sample, *, failed: bool = False) -> list[Verdict]:
        """A verdict for each evaluator. `failed` says that the work has failed a cheaper check already."""
        return [self.evaluate(evaluator_id, sample) for evaluator_id in evaluator_ids]

    def problems(self) -> list[Problem]:
        """What is wrong in the evaluators' files beyond their syntax."""
        return [problem for spec in self.policy.evaluators.values() for problem in self._problems_of(spec)]

    def _build(self, evaluator_id: str) -> Callable[[Sample], Verdict]:
        spec = self.policy.evaluators.get(evaluator_id)
        if spec is None:
            if evaluator_id not in _BUILT_IN:
                raise UsageError(f"There is no evaluator '{evaluator_id}'. {suggest(evaluator_id, self.ids())}")
            module = importlib.import_module(f"goppi.evaluators.{_BUILT_IN[evaluator_id]}")
            return getattr(module, evaluator_id)  # type: ignore[no-any-return]
        if spec.type == "command":
            if not self.policy.trusted and self.policy.scope_of(spec.at.file) == "project":
                raise UsageError(f"{spec.id} runs a command, and this project is not trusted. Run `goppi trust`.")
            command = importlib.import_module("goppi.evaluators.command")
            return command.CommandEvaluator(spec, self.policy, self._store).evaluate  # type: ignore[no-any-return]
        if spec.id in self._used_by(spec.id):
            raise UsageError(f"{spec.id} names itself under 'evaluators'.")
        from goppi.evaluators.declared import DeclaredEvaluator

        return DeclaredEvaluator(spec, self).evaluate

    def _used_by(self, evaluator_id: str) -> set[str]:
        """The evaluators that this one's rules name, directly or through others."""
        used: set[str] = set()
        waiting = [evaluator_id]
        while waiting:
            spec = self.policy.evaluators.get(waiting.pop())
            named = {name for rule in spec.rules for name in rule.evaluators} - used if spec else set()
            used |= named
            waiting += named
        return used

    def _problems_of(self, spec: EvaluatorSpec) -> Iterator[Problem]:
        if spec.rules:
            from goppi.evaluators.expected import expected_problems

            for rule in spec.rules:
                yield from expected_problems(rule, self)
        if spec.id in self._used_by(spec.id):
            yield spec.at.of("rules").problem(f"'{spec.id}' names itself under 'evaluators', or through another.")
