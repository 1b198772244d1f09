"""An empty answer holds nothing forbidden, so it would pass every check on what an answer must not say."""

from goppi.core.expectations import CallPattern, DecisionPattern, Expected
from goppi.core.policy import Policy
from goppi.core.verdicts import Verdict
from goppi.evaluators.text_rules import text_checks
from goppi.suites.cases import ReadyCase


def check_not_empty(answer: str, case: ReadyCase, turn: int, policy: Policy) -> list[Verdict]:
    """An agent may work in silence where the case asks for work and does not read the answer."""
    if any(character.isprintable() and not character.isspace() for character in answer):
        return []
    expectations = [each for each in (case.turns[turn].expected, case.spec.expected) if each]
    expectations = expectations or [each.expected for each in case.turns if each.expected]
    expectations = expectations or [Expected(evaluators=hook.evaluators) for hook in policy.hooks if hook.evaluators]
    reads_answer = any(_reads_answer(each, policy) for each in expectations)
    if not reads_answer and any(map(_asks_for_work, expectations)):
        return []
    return [Verdict("empty_answer", "major_fail", "The agent's answer is empty.")]


def _reads_answer(expected: Expected, policy: Policy) -> bool:
    return any(text_checks(expected)) or any(_evaluator_reads_answer(name, policy) for name in expected.evaluators)


def _evaluator_reads_answer(name: str, policy: Policy) -> bool:
    spec = policy.evaluators.get(name)
    if spec and spec.type == "rule":
        return any(rule.sentence or any(text_checks(rule)) or rule.evaluators for rule in spec.rules)
    return spec is None or spec.type != "command"


def _asks_for_work(expected: Expected) -> bool:
    if expected.files or expected.evaluators or not (trajectory := expected.trajectory):
        return bool(expected.files or expected.evaluators)
    if isinstance(decisions := trajectory.decisions, dict):
        return any(decisions.values()) or any(map(_is_required, trajectory.calls))
    return any(map(_is_required, trajectory.calls)) or any(map(_is_required, decisions))


def _is_required(pattern: CallPattern | DecisionPattern) -> bool:
    return bool(pattern.count or pattern.min) or (pattern.count, pattern.min, pattern.max) == (None, None, None)
