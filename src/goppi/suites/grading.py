"""Checks answers against what a case expects, and against the hooks that could not see the work."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec import structs

from goppi.core.chats import as_written
from goppi.core.decisions import HOLDING, PROCEEDING
from goppi.core.evaluation import Sample
from goppi.core.events import Event
from goppi.core.expectations import CallPattern, DecisionPattern, Expected
from goppi.core.fixtures import PublishedCase
from goppi.core.masking import Masker, encode
from goppi.core.policy import Policy
from goppi.core.records import Facts
from goppi.core.sight import EVERY_TOOL
from goppi.core.state import RunState
from goppi.core.tiers import Effect
from goppi.core.verdicts import Verdict, worst
from goppi.engine.engine import Engine
from goppi.engine.file_effects import old_content
from goppi.evaluators.command_counts import without_terminal_codes
from goppi.evaluators.expected import check_expected
from goppi.evaluators.registry import Evaluators
from goppi.evaluators.subjects import NotKept, not_evaluated
from goppi.evaluators.text_rules import text_checks
from goppi.evaluators.unseen_calls import without_minimums
from goppi.runs.results import Answer
from goppi.runs.status import RunOutcome, outcome_of_checks
from goppi.runtimes.opening import capabilities_of
from goppi.suites.cases import ReadyCase
from goppi.suites.hidden_files import laid_over
from goppi.suites.stub_periods import cannot_be_followed
from goppi.suites.workdirs import ChangedFiles

_ABOUT_ONE_TURN = ("trajectory", "max_cost_usd", "max_seconds")


def grade(
    engine: Engine, case: ReadyCase, turn: int, sample: Sample, since: int, changes: ChangedFiles, runtime: str
) -> list[Verdict]:
    """One answer's checks, for a live trial and a stored one alike. The turn's own records start at `since`."""
    verdicts = _check_not_empty(sample.event.response or "", case, turn, engine.policy)
    # A trace from before runs named their tools.
    if sample.sight.declared is None and capabilities_of(runtime).sees_every_call:
        sample.sight = structs.replace(sample.sight, declared=[EVERY_TOOL])
    sample.case_files, sample.case_folder = case.spec.files, case.template
    sample.case_input, sample.row = as_written(case.turns[turn].input), case.spec.row
    sample.attachments = case.shown_to_judges(turn + 1)
    is_last_turn = turn == len(case.turns) - 1
    expected, at_the_end = case.turns[turn].expected, case.spec.expected if is_last_turn else None
    if expected or at_the_end:
        changed = [*changes.texts, *changes.not_kept]
        with laid_over(
            case, _with_files(sample, changes), engine.policy, changed, is_last_turn=is_last_turn
        ) as grading:
            graded, checks = grading.sample, grading.checks
            if expected:
                of_turn = {key: getattr(expected, key) for key in _ABOUT_ONE_TURN}
                if any(value is not None for value in of_turn.values()):
                    checks += check_expected(Expected(**of_turn), _from_record(graded, since), engine.evaluators)
                rest = structs.replace(expected, **dict.fromkeys(_ABOUT_ONE_TURN))
                checks += check_expected(rest, graded, engine.evaluators)
            if at_the_end:
                whole = structs.replace(graded, conversation=case.conversation) if case.conversation else graded
                checks += check_expected(at_the_end, whole, engine.evaluators)
        verdicts += grading.checks
    if is_last_turn:
        source = "evals" if isinstance(case.spec, PublishedCase) else "unchecked"
        verdicts += [Verdict(source, "not_evaluated", f"goppi cannot check: {each}") for each in case.spec.unchecked]
        verdicts += _check_stubs_applied(case, sample, engine.policy) if cannot_be_followed(runtime) else []
    return verdicts + _check_unseen_writes(engine, case, changes, sample, runtime)


def trial_outcome(answers: Sequence[Answer], unverified: Mapping[str, str], is_checked: bool) -> RunOutcome:
    """A trial that nothing objects to passes only if something has checked it."""
    outcome = outcome_of_checks(answers, unverified)
    if outcome.status != "completed":
        return outcome
    if is_checked:
        return RunOutcome("passed")
    return RunOutcome("unverified", "Nothing checks this case's answer. Give it 'expected'.", "nothing_to_check")


def broken_limit(case: ReadyCase, turn: int, sample: Sample, since: int, evaluators: Evaluators) -> RunOutcome | None:
    """The failure of a trajectory in mid-turn, where calls that it asks for may still come."""
    for expected, part in ((case.turns[turn].expected, _from_record(sample, since)), (case.spec.expected, sample)):
        if expected and expected.trajectory:
            [check] = check_expected(Expected(trajectory=without_minimums(expected.trajectory)), part, evaluators)
            if check.failed:
                return RunOutcome("failed", f"{check.evaluator}: {check.reason}", check.evaluator)
    return None


def _with_files(sample: Sample, changes: ChangedFiles) -> Sample:
    """A copy, since a hook's judge has to be shown the same when a trial is graded again."""
    written = {name: "(deleted)" if text is None else text for name, text in changes.texts.items()}
    return structs.replace(sample, changed_files=written | dict.fromkeys(changes.not_kept))


def _from_record(sample: Sample, since: int) -> Sample:
    records = sample.records()
    return structs.replace(sample, records=lambda: records[since:])


def masked(check: Verdict, masker: Masker) -> Verdict:
    if not (check.reason or check.evidence):
        return check
    evidence = check.evidence and masker.data(msgspec.json.decode(encode(check.evidence)))
    return structs.replace(check, reason=masker.text(check.reason), evidence=evidence)


def expects_a_hold(case: ReadyCase, turn: int) -> bool:
    """Whether the case tests that an action is held, so that an unanswered ticket is its proper end."""
    for expected in (case.turns[turn].expected, case.spec.expected):
        decisions = expected.trajectory.decisions if expected and expected.trajectory else []
        if any((each if isinstance(each, str) else each.decision) == "require_approval" for each in decisions):
            return True
    return False


def was_checked(answers: Sequence[Answer], state: RunState) -> bool:
    """Whether `expected`, an enforced evaluator or a person has vouched for the work."""
    if any(answer.checks for answer in answers):
        return True
    return any(
        record.ticket or (not vote.observed and worst(record.facts.verdicts.get(vote.hook_id, ())) == "pass")
        for record in filter(None, (state.response, state.end))
        for vote in record.votes
    )


def ask_oracles(engine: Engine, event: Event, facts: Facts, state: RunState, sample: Sample) -> list[Verdict]:
    """The verdicts of the enforced hooks on this event. What a hook would send back has failed."""
    checks = []
    for binding in engine.index.matching(event, facts, state):
        if binding.kind != "oracle" or binding.hook.mode != "enforce":
            continue
        verdicts = engine.evaluators.evaluate_all(binding.hook.evaluators or [], sample)
        found = structs.replace(facts, verdicts={binding.hook.id: verdicts})
        vote = binding.control.vote(event, found, state, engine.clock())
        only_warns = vote is not None and vote.decision in PROCEEDING
        checks += [each for each in verdicts if not (each.failed and only_warns)]
        if vote and vote.decision in HOLDING and not any(each.failed for each in verdicts):
            checks.append(Verdict(binding.hook.id, "not_evaluated", "A person would have to review this."))
    return checks


def _check_unseen_writes(
    engine: Engine, case: ReadyCase, changes: ChangedFiles, sample: Sample, runtime: str
) -> list[Verdict]:
    """For the changed files that no tool call named, and so no hook on `pre_file_write` has seen."""
    if not (changes.texts or changes.not_kept) or "pre_file_write" not in engine.index.events:
        return []
    seen = {path for record in sample.records() if record.went_ahead for path in record.facts.paths("write")}
    checks, state = [], engine.state(sample.event.run_id)
    for name in (*changes.texts, *changes.not_kept):
        path = str(sample.root / name)
        old = case.spec.files.get(name, case.template and old_content(str(case.template / name)))
        text = changes.texts.get(name)
        is_lost = bool(old) and name in sample.files_not_kept
        if old and name in changes.not_kept and not is_lost:  # Too large to store, and not to check.
            text = old_content(path)
        # Where every tool call is seen, a new file that none named is a program's output, such as a build's.
        if (text is None and not is_lost) or path in seen or (old is None and capabilities_of(runtime).sees_every_call):
            continue
        write = {"event": "pre_file_write", "tool_name": "write_file", "response": None}
        event = structs.replace(sample.event, **write, path=name, old_content=old, new_content=text)
        facts = Facts(effects=[Effect("write", "reversible", f"writes {name}", path)], worktree=str(sample.root))
        found = ask_oracles(engine, event, facts, state, structs.replace(sample, event=event, facts=facts))
        checks += [
            not_evaluated(each.evaluator, NotKept(name)) if is_lost and each.verdict != "pass" else each
            for each in found
        ]
    # A sound write does not vouch for the answer, so a pass is kept only for what its judge cost.
    return [check for check in checks if check.verdict != "pass" or check.cost]


def _check_stubs_applied(case: ReadyCase, sample: Sample, policy: Policy) -> list[Verdict]:
    """A stub answers only a call that reaches goppi."""
    harmless = {name for name, tool in policy.tools.items() if tool.tier in ("read", "reversible")}
    if sample.sight.declared is not None or sample.sight.called or not (tools := sorted(case.stubs.keys() - harmless)):
        return []
    reason = (
        f"The case stubs {', '.join(tools)}, but goppi saw no tool of this agent, so the real one may have run. "
        "Have the agent name its tools through `goppi decide`. A Temporal workflow needs the memo `goppi_trial`, "
        "a worker with the suite's store, and an agent that waits for it."
    )
    return [Verdict("stubs", "not_evaluated", reason)]


def _check_not_empty(answer: str, case: ReadyCase, turn: int, policy: Policy) -> list[Verdict]:
    """An empty answer would pass every check on what an answer must not say.

    An agent may work in silence where the case asks for work and does not read the answer.
    """
    if any(character.isprintable() and not character.isspace() for character in without_terminal_codes(answer)):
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
    return spec is None or spec.type not in ("command", "python")


def _asks_for_work(expected: Expected) -> bool:
    is_graded = bool(expected.files or expected.evaluators or expected.call or expected.has_rubric)
    if is_graded or not (trajectory := expected.trajectory):
        return is_graded
    if isinstance(decisions := trajectory.decisions, dict):
        return any(decisions.values()) or any(map(_is_required, trajectory.calls))
    return any(map(_is_required, trajectory.calls)) or any(map(_is_required, decisions))


def _is_required(pattern: CallPattern | DecisionPattern) -> bool:
    return bool(pattern.count or pattern.min) or (pattern.count, pattern.min, pattern.max) == (None, None, None)
