"""A workspace's evaluators and the built-in ones, by id. Each is imported and built when it is first used."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, cast

from goppi.core.errors import GoppiError, Problem, UsageError, describe_error, suggest
from goppi.core.evaluation import BUILT_IN_EVALUATORS, JUDGED_CHECKS, REWRITE_CHECKS, SOURCE_CHECKS, Sample
from goppi.core.expectations import RUBRIC, EvaluatorSpec
from goppi.core.policy import Policy
from goppi.core.settings import ModelSpec
from goppi.core.spec import fingerprint
from goppi.core.storage import Store
from goppi.core.verdicts import Verdict
from goppi.evaluators.subjects import NotKept, not_evaluated

if TYPE_CHECKING:
    from goppi.evaluators.judges import Judges

Evaluate = Callable[[Sample], Verdict]

_REVISION = 3
"""Raise it when a built-in check or the judge's prompt changes, so that old calibrations lapse."""
_OWN_REVISIONS = {"citation_check": 1}
"""The same for a change to one built-in check alone."""


class Evaluators:
    """Safe to use from many threads."""

    def __init__(self, policy: Policy, store: Store) -> None:
        self.policy = policy
        self._store = store
        self._built: dict[str, tuple[Evaluate, str]] = {}

    @functools.cached_property
    def judges(self) -> "Judges":
        from goppi.evaluators.judges import Judges

        return Judges(self.policy)

    def ids(self) -> list[str]:
        return sorted({*self.policy.evaluators, *BUILT_IN_EVALUATORS})

    def evaluate(self, evaluator_id: str, sample: Sample) -> Verdict:
        """Never raises: an evaluator that is unknown or crashes gives `not_evaluated`."""
        try:
            if evaluator_id not in self._built:
                self._built[evaluator_id] = self._build(evaluator_id), self.version(evaluator_id)
            evaluate, version = self._built[evaluator_id]
            try:
                verdict = evaluate(sample)
            except NotKept as error:
                verdict = not_evaluated(evaluator_id, error)
            # A calibration holds for one version. A scorer has its own, which covers its code.
            is_code = evaluator_id in self.policy.evaluators and self.policy.evaluators[evaluator_id].call
            verdict.evidence = {**(verdict.evidence or {}), **({} if is_code else {"version": version})}
            return verdict
        except GoppiError as error:
            return Verdict(evaluator_id, "not_evaluated", str(error))
        except Exception as error:
            return Verdict(evaluator_id, "not_evaluated", f"{evaluator_id} crashed: {describe_error(error)}")

    def evaluate_all(self, evaluator_ids: Sequence[str], sample: Sample, *, failed: bool = False) -> list[Verdict]:
        """Runs the cheap ones first. No judge is paid for work that has `failed` already, or is a major failure."""
        verdicts: dict[str, Verdict] = {}
        for evaluator_id in sorted(evaluator_ids, key=self.asks_judge):
            if failed and self.asks_judge(evaluator_id):
                break
            verdict = verdicts[evaluator_id] = self.evaluate(evaluator_id, sample)
            failed = failed or (verdict.verdict == "major_fail" and not self.asks_judge(evaluator_id))
        return [verdicts[evaluator_id] for evaluator_id in evaluator_ids if evaluator_id in verdicts]

    def asks_judge(self, evaluator_id: str) -> bool:
        return any(map(self._has_judge, (evaluator_id, *self._used_by(evaluator_id))))

    def gives_a_score(self, evaluator_id: str) -> bool:
        spec = self.policy.evaluators.get(evaluator_id)
        return bool(spec.call or (spec.asks_judge and spec.type != "critique")) if spec else evaluator_id == RUBRIC

    def version(self, evaluator_id: str) -> str:
        """A hash of the evaluator, of those that it names, and of the judges that they ask."""
        names = sorted({evaluator_id, *self._used_by(evaluator_id)})
        specs = [self.policy.evaluators.get(name) for name in names]
        # Moving a model to another server does not make it another judge.
        judges = [(model.name, model.temperature) for model in self._judges_of(evaluator_id)]
        revision = _REVISION + sum(_OWN_REVISIONS.get(name, 0) for name in names if name not in self.policy.evaluators)
        return fingerprint([revision, names, specs, judges])[:12]

    def unpriced_judge(self, evaluator_ids: Iterable[str]) -> str | None:
        """A model that one of these evaluators asks, and whose cost no limit on dollars could count."""
        models = (model for evaluator_id in evaluator_ids for model in self._judges_of(evaluator_id))
        return next((model.name for model in models if self.judges.is_unpriced(model)), None)

    def problems(self) -> list[Problem]:
        """What is wrong in the evaluators' files beyond their syntax."""
        problems = [problem for spec in self.policy.evaluators.values() for problem in self._problems_of(spec)]
        return [*problems, *self._own_judge_notes()]

    def _build(self, evaluator_id: str) -> Evaluate:
        if spec := self.policy.evaluators.get(evaluator_id):
            return self._build_declared(spec)
        if evaluator_id == "critique":
            return self._build_declared(EvaluatorSpec(id="critique", type="critique"))
        if evaluator_id == "policy_conflict_check":
            from goppi.evaluators.policy_conflicts import PolicyConflicts

            return PolicyConflicts(self.policy, self.judges).evaluate
        if evaluator_id in REWRITE_CHECKS:
            from goppi.evaluators import rewrites

            return cast(Evaluate, getattr(rewrites, evaluator_id))
        if evaluator_id in SOURCE_CHECKS:
            from goppi.evaluators import citations

            return cast(Evaluate, getattr(citations, evaluator_id))
        raise UsageError(f"There is no evaluator '{evaluator_id}'. {suggest(evaluator_id, self.ids())}")

    def _build_declared(self, spec: EvaluatorSpec) -> Evaluate:
        if spec.type == "command":
            if not self.policy.trusted and self.policy.scope_of(spec.at.file) == "project":
                raise UsageError(f"{spec.id} runs a command, and this project is not trusted. Run `goppi trust`.")
            from goppi.evaluators.command import CommandEvaluator

            return CommandEvaluator(spec, self.policy, self._store).evaluate
        if spec.call:
            from goppi.evaluators.scorers import run_scorer

            scorer = functools.partial(run_scorer, spec.id, spec.call, spec.at)
            return lambda sample: scorer(sample, self.policy, spec.min_score, spec.timeout)
        if spec.id in self._used_by(spec.id):
            raise UsageError(f"{spec.id} names itself under 'evaluators'.")
        from goppi.evaluators.declared import DeclaredEvaluator

        return DeclaredEvaluator(spec, self).evaluate

    def _judges_of(self, evaluator_id: str) -> list[ModelSpec]:
        """Its own, and those of the evaluators that it names."""
        names = filter(self._has_judge, sorted({evaluator_id, *self._used_by(evaluator_id)}))
        return [model for name in names for model in self.judges.panel(self.policy.evaluators.get(name))]

    def _has_judge(self, evaluator_id: str) -> bool:
        spec = self.policy.evaluators.get(evaluator_id)
        return spec.asks_judge if spec else evaluator_id in (*JUDGED_CHECKS, RUBRIC)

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
        if spec.call:
            from goppi.evaluators.expected import scorer_problems

            yield from scorer_problems([spec.call], spec.at.of("call"), self.policy)
        if spec.rules:
            from goppi.evaluators.expected import expected_problems

            for rule in spec.rules:
                yield from expected_problems(rule, self)
        if spec.id in self._used_by(spec.id):
            yield spec.at.of("rules").problem(f"'{spec.id}' names itself under 'evaluators', or through another.")
        if spec.asks_judge and not self.judges.panel(spec):
            fix = self.judges.how_to_configure
            yield spec.at.problem(f"'{spec.id}' needs a judge, so what it checks is unverified. {fix}", "warning")
        if prose := [rule for rule in spec.rules if rule.sentence and spec.type != "human"]:
            said = "this rule is" if len(prose) == 1 else f"this rule and {len(prose) - 1} more are"
            message = f"{said} prose, which only a judge can apply. A typed rule such as `min_sources: 1` runs as code."
            yield prose[0].at.problem(message, "note")
        for trigger in spec.review_triggers:
            if trigger.llm_judge_score_below is not None and not self.asks_judge(spec.id):
                message = f"'{spec.id}' asks no judge, so 'llm_judge_score_below' never holds. Add `llm_judge.rubric`."
                yield trigger.at.problem(message, "warning")
            if trigger.judges_disagree and len(self.judges.panel(spec)) == 1:
                message = "one judge never disagrees with itself. Set `llm_judge.samples` or `llm_judge.models`."
                yield trigger.at.problem(message, "warning")

    def _own_judge_notes(self) -> Iterator[Problem]:
        settings = self.policy.settings
        agents = {settings.model.name if settings.model else None, settings.runtime}
        named = [model for spec in self.policy.evaluators.values() if spec.llm_judge for model in spec.llm_judge.models]
        for judge in (settings.judge, *named):
            if judge and judge.name in agents:
                message = f"the judge is the agent's own model, {judge.name}, and models favour their own work."
                yield judge.at.problem(f"{message} Name another.", "note")
