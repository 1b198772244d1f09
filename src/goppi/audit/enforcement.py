"""Shows that a policy enforces a rule in prose, by putting to it the calls that would break the rule."""

import functools
import re
from pathlib import Path

from goppi.core.callers import Caller
from goppi.core.decisions import PROCEEDING
from goppi.core.events import read_event
from goppi.core.hooks import Hook
from goppi.core.policy import Policy
from goppi.drafting.breaches import Breach, breaches_of
from goppi.drafting.drafts import meanings_of
from goppi.drafting.instructions import Statement
from goppi.drafting.meanings import Meaning
from goppi.drafting.repository import Repository
from goppi.engine.dry_engine import DryEngine

_FORBIDS = re.compile(r"\b(?:never|not|don['’]t)\b|지\s?(?:않|마|말)|금지", re.IGNORECASE)
_COMMAND = re.compile(r"`([a-z][\w.-]*(?: [\w./:=@~*-]+)*)`")
_ONLY_COMMANDS = re.compile(
    rf"\W*(?:you must )?(?:never|not|do not|don['’]t):? (?:run |use )?"
    rf"(?P<commands>(?:{_COMMAND.pattern}(?:,|,? or)? ?)+)"
    r"(?:\W*$|[;.—-] *(?:use|prefer|run)\b|(?:without|unless|before|until|on|in|when|while|during) )",
    re.IGNORECASE,
)
"""Whatever its condition, such a rule is kept if those commands never go unchecked."""
_WAITS_FOR_A_CHECK = re.compile(r"\b(?:before|until|unless) .*\bpass")
_RUNS_TESTS = re.compile(r"test|jest|rspec|\btox\b|\bnox\b")


class Enforcement:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def meanings(self, rule: Statement) -> list[Meaning]:
        """Empty unless they are all that the rule forbids."""
        meanings = meanings_of(rule)
        if not meanings and (named := _ONLY_COMMANDS.match(rule.as_rule)):
            meanings = [Meaning("command", tuple(_COMMAND.findall(named["commands"])))]
        return meanings if len(_FORBIDS.findall(rule.text)) <= len(meanings) else []

    def enforcer(self, rule: Statement, skill_id: str | None) -> str | None:
        """The id of a hook, if every breach is refused, held or checked. Nothing is run to find out."""
        waits = bool(_WAITS_FOR_A_CHECK.search(rule.text))
        hooks = [hook for each in self.meanings(rule) for hook in self._enforcers(each, skill_id, waits) or [None]]
        return hooks[0] if hooks and all(hooks) else None

    def _enforcers(self, meaning: Meaning, skill_id: str | None, waits: bool) -> list[str | None]:
        hooks = [
            hook for hook in self._policy.hooks if hook.mode == "enforce" and hook.applies_to_any([skill_id or ""])
        ]
        if meaning.kind == "secrets":
            return [hook.id for hook in hooks if hook.control == "secrets"]
        gates = {hook.id: hook for hook in hooks if hook.evaluators}
        if meaning.kind == "tests":
            gates = {name: hook for name, hook in gates.items() if self._runs_tests(hook)}
        is_gated = meaning.kind == "tests" or waits
        found = [
            self._objecting(breach, skill_id, set(gates) if is_gated else set(), meaning.kind == "tests")
            for breach in breaches_of(meaning, self._repository)
        ]
        if meaning.kind == "tests" and "done" in meaning.names:
            found.append(next((name for name, hook in gates.items() if "pre_response" in (hook.event or ())), None))
        return found

    def _runs_tests(self, hook: Hook) -> bool:
        evaluators = (self._policy.evaluators.get(name) for name in hook.evaluators or ())
        return any(each and each.run and _RUNS_TESTS.search(str(each.run)) for each in evaluators)

    def _objecting(self, breach: Breach, skill_id: str | None, gates: set[str], needs_gate: bool) -> str | None:
        event = read_event(breach | {"skill_id": skill_id}, "audit")
        for vote in self._engine.preview(event, Caller(environ={}, replaying=True, is_example=True)).votes:
            is_checked = vote.code == "unknown" and vote.hook_id in gates
            is_refused = vote.decision not in PROCEEDING and vote.code != "unknown" and not needs_gate
            if not vote.observed and (is_checked or is_refused):
                return vote.hook_id
        return None

    @functools.cached_property
    def _engine(self) -> DryEngine:
        return DryEngine(self._policy)

    @functools.cached_property
    def _repository(self) -> Repository:
        return Repository(Path(self._policy.root))
