"""Puts an answer or an action before evaluators, and decides on their verdicts."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from msgspec import structs

from goppi.controls.control import Control, Gathering
from goppi.controls.gate_on_tests import GateOnTests
from goppi.core.decisions import HOLDING, STRICTNESS, TESTS_WEAKENED, DecisionName, Vote
from goppi.core.evaluation import Sample
from goppi.core.events import ACTIONS, Event
from goppi.core.hooks import DecisionMap, Hook
from goppi.core.patterns import by_case, path_matcher
from goppi.core.policy import Policy
from goppi.core.records import Facts
from goppi.core.state import RunState
from goppi.core.verdicts import Verdict, worst


class OracleControl(Control):
    default_events = ("pre_response",)

    def __init__(self, hook: Hook, policy: Policy) -> None:
        super().__init__(hook, policy)
        self._policy = policy
        self._ids = hook.evaluators or []
        self._decisions = hook.decision or DecisionMap()
        specs = policy.evaluators
        self._per_file = [name for name in self._ids if name in specs and "{path}" in (specs[name].run or "")]
        globs = [glob for when in hook.when.walk() for glob in when.path or ()] if hook.when else []
        self._is_named = by_case(path_matcher, globs) if hook.when and hook.when.path else None
        self.gate = GateOnTests(hook, policy)
        self.trackers = [self.gate] if self.gate.checks else []

    def is_due(self, event: Event, facts: Facts, state: RunState) -> bool:
        return self.gate.is_due(event, facts, state)

    def gather(self, event: Event, facts: Facts, state: RunState, using: Gathering) -> None:
        held = state.ticket_for.get(facts.call_key or "")
        if event.event == "pre_response" and held and held.asked and held.status != "finished":
            # A person is judging this very answer. Asking the judge again would cost money and could overrule them.
            if earlier := held.asked.facts.verdicts.get(self.hook.id):
                facts.verdicts[self.hook.id] = [structs.replace(each, usage=None, cost=None) for each in earlier]
                return
        if event.event == "pre_response" and state.stop:
            verdicts = [Verdict(name, "not_evaluated", "The run was stopped.") for name in self._ids]
        elif event.event == "post_tool_use":
            verdicts = self._check_saved_files(event, facts, state, using)
        else:
            verdicts = [self.gate.amend(each, facts) for each in using.evaluate(self._ids, using.sample())]
            for root in self.gate.other_worktrees(facts, state):
                there = structs.replace(using.sample(), root=Path(root))
                found = using.evaluate([each.id for each in self.gate.checks], there)
                verdicts += [self.gate.amend(each, facts, root) for each in found]
            for branch, tip in self.gate.left_branches(facts).items():
                for each in self._check_commit(tip, using):
                    if state.of(self.gate).branches.get(branch) == tip:  # The agent has heard of any failure there.
                        each = structs.replace(each, evidence=(each.evidence or {}) | {"is_untouched": True})
                    verdicts.append(self.gate.amend(each, facts, branch))
        facts.verdicts[self.hook.id] = verdicts

    def _check_commit(self, commit: str, using: Gathering) -> list[Verdict]:
        from goppi.evaluators.command_earlier import sample_at

        checks = self.gate.checks
        with sample_at(commit, using.sample(), checks, using.store, self._policy) as there:
            if there:
                return using.evaluate([each.id for each in checks], there)
        reason = "the tests cannot run on a copy of the project. Check out that branch, and answer from there."
        return [Verdict(each.id, "not_evaluated", reason, "unverified") for each in checks]

    def _check_saved_files(self, event: Event, facts: Facts, state: RunState, using: Gathering) -> list[Verdict]:
        if event.status not in (None, "ok") and not facts.commands:
            return []
        sample = using.sample()
        saved = [effect.path for effect in facts.effects if effect.kind == "write" and effect.path]
        root = facts.worktree or state.root
        saved = [
            path
            for path in dict.fromkeys(saved)
            if not self._is_named or self._is_named[facts.ignores_case](path, root)
        ]
        whole = [name for name in self._ids if name not in self._per_file]
        verdicts = using.evaluate(whole, _about(sample, saved[0]) if saved else sample)
        return verdicts + [each for path in saved for each in using.evaluate(self._per_file, _about(sample, path))]

    def vote(self, event: Event, facts: Facts, state: RunState, now: datetime) -> Vote | None:
        verdicts = facts.verdicts.get(self.hook.id)
        return self.gate.revise(self._vote_on(verdicts, event, state), verdicts, event, state) if verdicts else None

    def _vote_on(self, verdicts: list[Verdict], event: Event, state: RunState) -> Vote:
        outcome = worst(verdicts)
        # A verdict that calls for a person is theirs to confirm, so only the others can turn the work away.
        settled = [verdict for verdict in verdicts if not verdict.needs_review]
        decision = self._decision_for(worst(settled) if settled else "pass", event)
        # Somebody can still run the required check, so "done" goes back to the agent.
        is_owed = outcome == "not_evaluated" and any((each.evidence or {}).get("needs_receipt") for each in verdicts)
        if is_owed and event.event == "pre_response":
            decision = self._decisions.on_not_evaluated or "rewrite"
        if state.stop and event.event == "pre_response":
            decision = "warn"  # The agent can no longer act on feedback, and its report must get out.
        if reviewed := [verdict for verdict in verdicts if verdict.needs_review]:
            if STRICTNESS[decision] < STRICTNESS["require_approval"] or outcome == "not_evaluated":
                decision = "require_approval" if event.event in ACTIONS else "require_human_review"
        telling = [verdict for verdict in verdicts if verdict.verdict != "pass"] or reviewed
        if not telling:
            return Vote(decision, f"Passed: {', '.join(dict.fromkeys(each.evaluator for each in verdicts))}.")
        is_open = any(each.verdict == "not_evaluated" and not each.needs_review for each in verdicts)
        return Vote(
            decision,
            self._reason(telling),
            next((verdict.code for verdict in telling if verdict.code), None) or _CODES[outcome],
            unverified=is_open and decision not in HOLDING and event.event != "pre_tool_use",
        )

    def _decision_for(self, outcome: str, event: Event) -> DecisionName:
        chosen = self._decisions
        is_final = event.event in ACTIONS or event.event in ("on_run_end", "post_step", "before_suite")
        if outcome == "pass":
            return chosen.on_pass or "allow"
        if outcome == "not_evaluated":
            return chosen.on_not_evaluated or ("block" if event.event in ACTIONS else "warn")
        mapped = chosen.on_minor_fail if outcome == "minor_fail" else chosen.on_major_fail
        return mapped or chosen.always or ("block" if is_final else "rewrite")

    def _reason(self, verdicts: Sequence[Verdict]) -> str:
        lines = [f"{each.evaluator} {_outcome_in_words(each)}: {each.reason}" for each in verdicts]
        return "\n".join([self.hook.reason, *lines] if self.hook.reason else lines)


_CODES = {
    "pass": "needs_review",
    "minor_fail": "check_failed",
    "major_fail": "check_failed",
    "not_evaluated": "unverified",
}


def _outcome_in_words(verdict: Verdict) -> str:
    if verdict.failed:
        return "failed"
    if verdict.code == TESTS_WEAKENED:
        return "does not count"
    return "asks for a person's review" if verdict.needs_review else "could not check this"


def _about(sample: Sample, path: str) -> Sample:
    return structs.replace(sample, event=structs.replace(sample.event, path=path))
