"""A workspace's evaluators and the built-in ones, by id. Each is imported and built when it is first used."""

import functools
import importlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from goppi.core.errors import GoppiError, Problem, UsageError, suggest
from goppi.core.evaluation import Sample
from goppi.core.expectations import EvaluatorSpec
from goppi.core.policy import Policy
from goppi.core.spec import fingerprint
from goppi.core.storage import Store
from goppi.core.verdicts import Verdict

if TYPE_CHECKING:
    from goppi.evaluators.judges import Judges

# The module that holds a function of the same name.
_BUILT_IN = {
    "preserve_frontmatter": "rewrites",
    "preserve_wikilinks": "rewrites",
    "rewrite_summary_exists": "rewrites",
    "citation_check": "citations",
    "source_freshness_check": "citations",
}
_BUILT_IN_JUDGED = ("policy_conflict_check", "critique")
_REVISION = 2
"""Raise it when a built-in check or the judge's prompt changes, so that old calibrations lapse."""


class Evaluators:
    """Safe to use from many threads."""

    def __init__(self, policy: Policy, store: Store) -> None:
        self.policy = policy
        self._store = store
        self._built: dict[str, tuple[Callable[[Sample], Verdict], str]] = {}

    @functools.cached_property
    def judges(self) -> "Judges":
        from goppi.evaluators.judges import Judges

        return Judges(self.policy)

    def ids(self) -> list[str]:
        return sorted({*self.policy.evaluators, *_BUILT_IN, *_BUILT_IN_JUDGED})

    def evaluate(self, evaluator_id: str, sample: Sample) -> Verdict:
        """Never raises: an evaluator that is unknown or crashes gives `not_evaluated`."""
        try:
            if evaluator_id not in self._built:
                self._built[evaluator_id] = self._build(evaluator_id), self.version(evaluator_id)
            evaluate, version = self._built[evaluator_id]
            verdict = evaluate(sample)
            verdict.evidence = {**(verdict.evidence or {}), "version": version}  # A calibration holds for one version.
            return verdict
        except GoppiError as error:
            return Verdict(evaluator_id, "not_evaluated", str(error))
        except Exception as error:
            return Verdict(evaluator_id, "not_evaluated", f"{evaluator_id} crashed: {type(error).__name__}: {error}")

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
        specs = self.policy.evaluators
        names = (evaluator_id, *self._used_by(evaluator_id))
        return any(specs[name].asks_judge if name in specs else name in _BUILT_IN_JUDGED for name in names)

    def version(self, evaluator_id: str) -> str:
        """A hash of the evaluator, of those that it names, and of the judges that they ask."""
        names = sorted({evaluator_id, *self._used_by(evaluator_id)})
        specs = [self.policy.evaluators.get(name) for name in names]
        panels = [self.judges.panel(spec) for name, spec in zip(names, specs, strict=True) if self.asks_judge(name)]
        # Moving a model to another server does not make it another judge.
        judges = [(model.name, model.temperature) for panel in panels for model in panel]
        return fingerprint([_REVISION, names, specs, judges])[:12]

    def problems(self) -> list[Problem]:
        """What is wrong in the evaluators' files beyond their syntax."""
        problems = [problem for spec in self.policy.evaluators.values() for problem in self._problems_of(spec)]
        return [*problems, *self._own_judge_notes()]

    def _build(self, evaluator_id: str) -> Callable[[Sample], Verdict]:
        spec = self.policy.evaluators.get(evaluator_id)
        if spec is None and evaluator_id == "policy_conflict_check":
            from goppi.evaluators.policy_conflicts import PolicyConflicts

            return PolicyConflicts(self.policy, self.judges).evaluate
        if spec is None and evaluator_id == "critique":
            spec = EvaluatorSpec(id="critique", type="critique")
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
        if spec.asks_judge and not self.judges.panel(spec):
            from goppi.evaluators.judges import NO_JUDGE

            yield spec.at.problem(f"'{spec.id}' needs a judge, so what it checks is unverified. {NO_JUDGE}", "warning")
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
