"""What a gate does about tests that fail or have been weakened: it says so once, and then tells the person."""

from collections.abc import Iterable, Mapping, Sequence
from shlex import quote
from typing import Any

from msgspec import Struct, structs

from goppi.core.decisions import CHANGES_ACCEPTED, HOLDING, TESTS_WEAKENED, Vote
from goppi.core.events import Event
from goppi.core.hooks import Hook
from goppi.core.policy import Policy
from goppi.core.records import Facts, Record
from goppi.core.state import RunState
from goppi.core.text import one_line
from goppi.core.verdicts import Verdict
from goppi.evaluators.weakening.names import may_run_tests
from goppi.evaluators.weakening.prompts import asks_for_red_tests, asks_for_removal, is_about_tests

_MOST_LINES = 6
_ONLY_POINTED_OUT = {"assertion": "assertions", "retired": "retired"}
_TITLES = {
    "weakened": "The tests are weaker than at the start of the session",
    "assertions": "Assertions were changed in this session",
    "retired": "Tests were deleted with the code that they tested",
}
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
    weakened: list[str] = []
    """As found at the last check, and not accepted since."""
    is_only_weakened: bool = False
    """Nothing else stood against the last check."""
    accepted: set[str] = set()
    reached: set[str] = set()
    """The other worktrees in which the agent, or a subagent that has ended, has made a call that may write."""
    reached_by_subagents: dict[str, set[str]] = {}
    """The same for each subagent that is still at work. Its half-done work is not held against an answer."""
    handed_over: set[str] = set()
    """Those of the subagents that have ended since the last answer, which may have been in an earlier turn."""
    worktrees: list[str] = []
    """Those that were checked at the last answer."""
    branches: dict[str, str] = {}
    """The same for the branches that the agent had pushed and left, with their commits."""
    pushed: set[str] = set()
    """The branches that calls have pushed to since the last answer that went ahead."""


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
        self.watches = hook.when.changed if hook.when else None

    def start(self) -> GateMemory:
        return GateMemory()

    def fold(self, memory: GateMemory, record: Record, state: RunState) -> GateMemory:
        if record.event == "on_user_prompt":
            memory.sent_back = set()
        noted = record.facts.notes.get(self._hook.id, {})
        if record.event == "pre_tool_use" and record.went_ahead:
            memory.pushed.update(name for name in record.facts.pushes_to if name != "*")
        if record.agent_id is None:
            memory.reached.update(noted.get("reaches", ()))
            if record.event == "pre_response" and record.went_ahead:
                memory.handed_over, memory.pushed = set(), set()
        elif record.event == "on_agent_stop":
            memory.handed_over |= memory.reached_by_subagents.pop(record.agent_id, set())
            memory.reached |= memory.handed_over
        elif reaches := noted.get("reaches"):
            memory.reached_by_subagents.setdefault(record.agent_id, set()).update(reaches)
        if record.code == CHANGES_ACCEPTED:
            memory.accepted.update((record.arguments or {}).get("tests", ()))
            memory.weakened = [each for each in memory.weakened if each not in memory.accepted]
        if verdicts := record.facts.verdicts.get(self._hook.id):
            memory.heard |= {*_failures(verdicts), *_keys(verdicts, "weakened", "assertions", "retired")}
            memory.weakened = sorted(_keys(verdicts, "weakened"))
            memory.is_only_weakened = all(
                each.verdict == "pass" or (each.evidence or {}).get("has_passed") for each in verdicts
            )
            if record.event == "pre_response":
                memory.worktrees = list(noted.get("worktrees", ()))
                memory.branches = dict(noted.get("branches", {}))
                memory.is_open = any(_is_red(each) or each.code == TESTS_WEAKENED for each in verdicts)
                memory.sent_back |= {"red"} if any(map(_is_red, verdicts)) and not record.went_ahead else set()
                memory.sent_back |= {"weakened"} if _keys(verdicts, "weakened") and not record.went_ahead else set()
        return memory

    def is_due(self, event: Event, facts: Facts, state: RunState) -> bool:
        """Whether an answer is checked although none of the files under `when.changed` has changed in this turn."""
        if not (self.checks and self.watches and event.event == "pre_response"):
            return False
        noted = facts.notes.get(self._hook.id, {})
        found = [each for one in noted.get("weakened", {}).values() for each in one]
        is_weakened = any(each["kind"] not in _ONLY_POINTED_OUT for each in found)
        return state.of(self).is_open or is_weakened or bool(noted.get("worktrees") or noted.get("branches"))

    def other_worktrees(self, facts: Facts, state: RunState) -> list[str]:
        """Where the agent has changed files, besides the worktree in which it gives its answer."""
        found = facts.notes.get(self._hook.id, {}).get("worktrees", ())
        return [root for root in found if root != (facts.worktree or state.root)]

    def left_branches(self, facts: Facts) -> dict[str, str]:
        """The commit of each branch on which the agent has pushed work that is no longer on disk."""
        return dict(facts.notes.get(self._hook.id, {}).get("branches", {}))

    def amend(self, verdict: Verdict, facts: Facts, worktree: str | None = None) -> Verdict:
        """A pass of weakened tests is no pass. `worktree` is one of `other_worktrees` or `left_branches`."""
        noted, evidence = facts.notes.get(self._hook.id, {}), verdict.evidence or {}
        if worktree:
            where = "on the branch" if worktree in noted.get("branches", ()) else "in the worktree"
            verdict = structs.replace(verdict, reason=f"{where} {worktree}, {verdict.reason}")
        found = noted.get("weakened", {}).get(verdict.evaluator, [])
        found = [each for each in found if each.get("worktree") == worktree]
        if not evidence.get("runs_tests") and not any(each["kind"] == "command" for each in found):
            return verdict
        if (fault := noted.get("fault")) and verdict.verdict == "pass":
            reason = f"{verdict.reason}, but the tests could not be compared with how they were. {fault}"
            return structs.replace(verdict, verdict="not_evaluated", reason=reason, code="unverified")
        lines = dict[str, list[str]]()
        for each in found:
            lines.setdefault(_ONLY_POINTED_OUT.get(each["kind"], "weakened"), []).append(finding_line(each))
        if "weakened" in lines and verdict.verdict == "pass":
            evidence = evidence | {"has_passed": True}
        verdict = structs.replace(verdict, evidence=evidence | lines)
        if "weakened" in lines:
            verdict.code, verdict.verdict = TESTS_WEAKENED, verdict.verdict if verdict.failed else "not_evaluated"
        verdict.reason += "".join(f"\n{title}:{_list(lines[name])}" for name, title in _TITLES.items() if name in lines)
        return verdict

    def revise(self, vote: Vote, verdicts: Sequence[Verdict], event: Event, state: RunState) -> Vote:
        """`vote` is what the hook would say of any other check."""
        if not self.checks:
            return vote
        memory, chosen, is_answer = state.of(self), self._hook.decision, event.event == "pre_response"
        red, weakened = list(filter(_is_red, verdicts)), _keys(verdicts, "weakened")
        if not red and not weakened:
            news = ["assertions"] if asks_for_removal(state.prompt or "") else ["assertions", "retired"]
            if vote.decision == "allow" and _keys(verdicts, *news) - memory.heard:
                said = "\n".join(f"{each.evaluator} passed: {each.reason}" for each in verdicts if _keys([each], *news))
                code = "assertion_changed" if _keys(verdicts, "assertions") else "tests_retired"
                return Vote("warn", said, code, tells_person=True)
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
        said = f"{vote.reason}\nThe run is unverified."
        if weakened:
            said += f" If the change to the tests is wanted, the person can run `goppi accept {quote(event.run_id)}`."
        return Vote("warn", said, vote.code, unverified=True, tells_person=True)

    def unaccepted(self, state: RunState) -> list[str]:
        """The lines that tell how the tests were weaker at the last check."""
        return state.of(self).weakened if self.checks else []

    def vote_on_accepting(self, lines: Sequence[str], state: RunState) -> Vote | None:
        """A check that passed counts once nothing is left to accept."""
        waiting = set(self.unaccepted(state))
        if not waiting or waiting - set(lines) or not state.of(self).is_only_weakened:
            return None
        return Vote("allow", "The changes to the tests are accepted.", hook_id=self._hook.id)


def _is_red(verdict: Verdict) -> bool:
    return verdict.failed and bool((verdict.evidence or {}).get("runs_tests"))


def _is_owed(red: Sequence[Verdict], memory: GateMemory, state: RunState) -> bool:
    """The agent need not mend a failure that was asked for, nor an old one unless the prompt is about tests."""
    prompt = state.prompt or ""
    is_wanted = asks_for_red_tests(prompt)
    for evidence in (each.evidence or {} for each in red):
        if evidence.get("is_untouched") or (is_wanted and evidence.get("is_code_untouched")):
            continue
        names = set(evidence.get("failures", ()))
        if not names or names - set(evidence.get("failed_before", ())):
            return True
        if names - memory.heard and is_about_tests(prompt):
            return True
    return False


def _failures(verdicts: Iterable[Verdict]) -> set[str]:
    return _keys((each for each in verdicts if not (each.evidence or {}).get("is_untouched")), "failures")


def _keys(verdicts: Iterable[Verdict], *names: str) -> set[str]:
    return {each for verdict in verdicts for name in names for each in (verdict.evidence or {}).get(name, ())}


def finding_line(found: Mapping[str, Any]) -> str:
    return one_line(f"{'::'.join(filter(None, (found['file'], found['test'])))}: {found['what']}".lstrip(": "), 400)


def _list(lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _MOST_LINES} more"] if len(lines) > _MOST_LINES else []
    return "".join(f"\n- {line}" for line in (*lines[:_MOST_LINES], *more))
