"""What a gate does about tests that fail or have been weakened: it says so once, and then tells the person."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct, structs

from goppi.core.decisions import HOLDING, TESTS_WEAKENED, Vote
from goppi.core.events import Event
from goppi.core.hooks import Hook
from goppi.core.policy import Policy
from goppi.core.records import Facts, Record
from goppi.core.state import RunState
from goppi.core.text import one_line
from goppi.core.verdicts import Verdict
from goppi.evaluators.weakening.names import may_run_tests

_MOST_LINES = 6
_ABOUT_TESTS = re.compile(r"test|\b(?:specs?|fail\w*|green|CI)\b|테스트", re.IGNORECASE)
_ADVICE = {
    "weakened": "Put the tests back as they were. If the change is meant, answer again and say what and why.",
    "red": "Fix the cause. If the tests are meant to fail, or you cannot fix them, answer again and say so plainly.",
}


class GateMemory(Struct):
    heard: set[str] = set()
    """The weakenings and failures that have been pointed out."""
    sent_back: set[str] = set()
    """For what, in this turn: `weakened` or `red`."""
    is_open: bool = False
    """The tests were red or weakened at the last answer."""


class GateOnTests:
    """Part of a hook with evaluators, and the fold over that hook's records."""

    def __init__(self, hook: Hook, policy: Policy) -> None:
        self._hook = hook
        specs = [policy.evaluators[name] for name in hook.evaluators or () if name in policy.evaluators]
        self.checks = [
            spec
            for spec in specs
            if spec.type == "command" and spec.run and "{path}" not in spec.run
            if may_run_tests(spec.run) or (spec.expect and spec.expect.min_tests)
        ]
        self._waits_for_changes = bool(hook.when and hook.when.changed)

    def start(self) -> GateMemory:
        return GateMemory()

    def fold(self, memory: GateMemory, record: Record, state: RunState) -> GateMemory:
        if record.event == "on_user_prompt":
            memory.sent_back = set()
        if verdicts := record.facts.verdicts.get(self._hook.id):
            memory.heard |= {*_failures(verdicts), *_keys(verdicts, "weakened"), *_keys(verdicts, "assertions")}
            if record.event == "pre_response":
                memory.is_open = any(_is_red(each) or each.code == TESTS_WEAKENED for each in verdicts)
                memory.sent_back |= {"red"} if any(map(_is_red, verdicts)) and not record.went_ahead else set()
                memory.sent_back |= {"weakened"} if _keys(verdicts, "weakened") and not record.went_ahead else set()
        return memory

    def is_due(self, event: Event, facts: Facts, state: RunState) -> bool:
        """Whether an answer is checked although none of the files under `when.changed` has changed in this turn."""
        if not (self.checks and self._waits_for_changes and event.event == "pre_response"):
            return False
        found = facts.notes.get(self._hook.id, {}).get("weakened", {})
        return state.of(self).is_open or any(each["kind"] != "assertion" for one in found.values() for each in one)

    def amend(self, verdict: Verdict, facts: Facts) -> Verdict:
        """A pass of weakened tests is no pass."""
        noted, evidence = facts.notes.get(self._hook.id, {}), verdict.evidence or {}
        if not evidence.get("runs_tests") and not any(
            each["kind"] == "command" for each in noted.get("weakened", {}).get(verdict.evaluator, ())
        ):
            return verdict
        if (fault := noted.get("fault")) and verdict.verdict == "pass":
            reason = f"{verdict.reason}, but the tests could not be compared with how they were. {fault}"
            return structs.replace(verdict, verdict="not_evaluated", reason=reason, code="unverified")
        found = noted.get("weakened", {}).get(verdict.evaluator, [])
        lines = {
            "weakened": [_line(each) for each in found if each["kind"] != "assertion"],
            "assertions": [_line(each) for each in found if each["kind"] == "assertion"],
        }
        verdict = structs.replace(verdict, evidence=evidence | {name: each for name, each in lines.items() if each})
        if lines["weakened"]:
            verdict.code, verdict.verdict = TESTS_WEAKENED, verdict.verdict if verdict.failed else "not_evaluated"
            verdict.reason += f"\nThe tests are weaker than at the start of the session:{_list(lines['weakened'])}"
        if lines["assertions"]:
            verdict.reason += f"\nAssertions were changed in this session:{_list(lines['assertions'])}"
        return verdict

    def revise(self, vote: Vote, verdicts: Sequence[Verdict], event: Event, state: RunState) -> Vote:
        """`vote` is what the hook would say of any other check."""
        if not self.checks:
            return vote
        memory, chosen, is_answer = state.of(self), self._hook.decision, event.event == "pre_response"
        red, weakened = list(filter(_is_red, verdicts)), _keys(verdicts, "weakened")
        if not red and not weakened:
            if vote.decision == "allow" and _keys(verdicts, "assertions") - memory.heard:
                said = "\n".join(
                    f"{each.evaluator} passed: {each.reason}" for each in verdicts if _keys([each], "assertions")
                )
                return Vote("warn", said, "assertion_changed", tells_person=True)
            return vote
        vote = structs.replace(vote, code=TESTS_WEAKENED if weakened else vote.code)
        others = [each for each in verdicts if each not in red and each.code != TESTS_WEAKENED]
        if any(each.failed or each.needs_review or (each.evidence or {}).get("needs_receipt") for each in others):
            return structs.replace(vote, unverified=is_answer)
        if red:
            is_chosen = chosen and (chosen.always or chosen.on_major_fail or chosen.max_rewrite_attempts is not None)
        else:
            is_chosen = chosen and chosen.on_not_evaluated
        is_refused = not is_answer and (red or any(each.verdict != "pass" for each in others))
        if is_chosen or is_refused or (red and state.trial):  # In a trial, red tests are a failure, honest or not.
            return structs.replace(
                vote, unverified=is_answer and vote.decision != "allow" and vote.decision not in HOLDING
            )
        cause = "weakened" if weakened - memory.heard else "red" if _is_owed(red, memory, state) else None
        if cause and cause not in memory.sent_back and not state.stop:
            advice = (
                _ADVICE[cause] if is_answer else "Put the tests back. If the change is meant, make this call again."
            )
            return Vote(
                "rewrite" if is_answer else "block", f"{vote.reason}\n{advice}", vote.code, unverified=is_answer
            )
        return Vote("warn", f"{vote.reason}\nThe run is unverified.", vote.code, unverified=True, tells_person=True)


def _is_red(verdict: Verdict) -> bool:
    return verdict.failed and bool((verdict.evidence or {}).get("runs_tests"))


def _is_owed(red: Sequence[Verdict], memory: GateMemory, state: RunState) -> bool:
    """An old failure is the agent's to mend only if it has been at work on a prompt about tests."""
    for evidence in (each.evidence or {} for each in red):
        if evidence.get("is_untouched"):
            continue
        names = set(evidence.get("failures", ()))
        if not names or names - set(evidence.get("failed_before", ())):
            return True
        if names - memory.heard and _ABOUT_TESTS.search(state.prompt or ""):
            return True
    return False


def _failures(verdicts: Iterable[Verdict]) -> set[str]:
    return _keys((each for each in verdicts if not (each.evidence or {}).get("is_untouched")), "failures")


def _keys(verdicts: Iterable[Verdict], name: str) -> set[str]:
    return {each for verdict in verdicts for each in (verdict.evidence or {}).get(name, ())}


def _line(found: Mapping[str, Any]) -> str:
    return one_line(f"{'::'.join(filter(None, (found['file'], found['test'])))}: {found['what']}".lstrip(": "), 400)


def _list(lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _MOST_LINES} more"] if len(lines) > _MOST_LINES else []
    return "".join(f"\n- {line}" for line in (*lines[:_MOST_LINES], *more))
