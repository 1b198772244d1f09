"""Which of a record's verdicts and custom hooks' answers hold under the policy that is being replayed."""

import functools

from msgspec import structs

from goppi.controls.custom import HookCode
from goppi.core.records import Facts
from goppi.core.verdicts import Verdict
from goppi.evaluators.registry import Evaluators


class RecordedVerdicts:
    def __init__(self, evaluators: Evaluators) -> None:
        self._evaluators, self._policy = evaluators, evaluators.policy
        self._wanted = {hook.id: hook.evaluators for hook in self._policy.hooks if hook.evaluators}
        self._version = functools.cache(self._current_version)
        custom = (hook for hook in self._policy.hooks if hook.call or hook.run)
        self._hook_versions = {hook.id: HookCode(hook, self._policy).version() for hook in custom}

    def still_true(self, facts: Facts) -> Facts:
        """A hook that is left with no verdicts or answer would have to run, so its outcome is unknown."""
        if outdated := {name for name, now in self._hook_versions.items() if facts.notes.get(name) != now}:
            answers = {name: vote for name, vote in facts.answers.items() if name not in outdated}
            facts = structs.replace(facts, answers=answers)
        if not facts.verdicts:
            return facts
        kept = {hook_id: self._kept(self._wanted.get(hook_id, []), facts, hook_id) for hook_id in facts.verdicts}
        return structs.replace(facts, verdicts=kept)

    def _kept(self, wanted: list[str], facts: Facts, hook_id: str) -> list[Verdict]:
        recorded = [each for each in facts.verdicts[hook_id] if each.evaluator in wanted]
        kept = [each for each in recorded if self._is_current(each)]
        missing = set(wanted) - {each.evaluator for each in recorded}
        is_whole = kept == recorded and not any(self._has_work(name, facts) for name in missing)
        # Nothing that the others might find outweighs a major failure.
        return kept if is_whole or any(each.verdict == "major_fail" for each in kept) else []

    def _has_work(self, name: str, facts: Facts) -> bool:
        spec = self._policy.evaluators.get(name)
        return not (spec and "{path}" in (spec.run or "")) or bool(facts.paths("write"))

    def _is_current(self, verdict: Verdict) -> bool:
        """One that did not get to run has no version."""
        return (verdict.evidence or {}).get("version") in (None, self._version(verdict.evaluator))

    def _current_version(self, name: str) -> str:
        if (spec := self._policy.evaluators.get(name)) and spec.call:
            from goppi.evaluators.scorers import unloaded_version

            return unloaded_version(spec, self._policy)
        return self._evaluators.version(name)
