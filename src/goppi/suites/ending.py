"""Ends a run: the hooks on its end, any review, its figures, and result.md and eval.json."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import structs

from goppi.calls.run import Run
from goppi.core.decisions import Vote
from goppi.core.errors import GoppiError
from goppi.core.masking import MAX_TEXT_CHARACTERS, encode, shorten
from goppi.core.records import Record
from goppi.core.spending import Spending
from goppi.core.state import RunState
from goppi.core.verdicts import Verdict
from goppi.engine.claims import cause_of
from goppi.engine.faults import fault_of
from goppi.runs.result_files import result_markdown
from goppi.suites.grading import RunOutcome, outcome_of_checks, refused, was_checked
from goppi.suites.results import Answer, Evaluation, TrialResult

_MAX_REASON_CHARACTERS = 2000
_MAX_RESPONSE_CHARACTERS = 1_000_000
NOTHING_TO_CHECK = RunOutcome(
    "unverified", "Nothing checks this case's answer. Give it 'expected'.", "nothing_to_check"
)


def conclude(run: Run, evaluation: Evaluation, trouble: RunOutcome | None = None) -> None:
    """Completes `evaluation` and stores it. `trouble` is what kept the agent from finishing, if anything did."""
    state = run.state
    if state.stop and not (trouble and trouble.status == "error"):
        trouble = refused(state.stop, state.stop)
    if fault := fault_of(run.engine, run.run_id):
        trouble = RunOutcome("error", fault, "internal_error")
    outcome = outcome_of_checks(evaluation.answers, state)
    if trouble and not (trouble.status == "unverified" and outcome.status == "failed"):
        outcome = trouble
    if outcome.status != "pending":
        outcome = _end(run, evaluation, outcome, state, is_open=not trouble and outcome.status != "failed")
        if state.trial and outcome.status != "pending":
            _withdraw_tickets(run, state)
    store_outcome(run, evaluation, outcome, state)


def _withdraw_tickets(run: Run, state: RunState) -> None:
    """No answer can change a trial that has its verdict, so nobody is to be asked for one."""
    with contextlib.suppress(OSError, GoppiError):  # They expire in any case.
        for ticket in state.open_tickets():
            if stored := run.engine.tickets.get(ticket.id):
                run.engine.tickets.close(stored, "expired")


def store_outcome(run: Run, evaluation: Evaluation, outcome: RunOutcome, state: RunState) -> None:
    engine, records = run.engine, run.records()
    if outcome.status != "pending":
        engine.originals.erase(run.run_id)
    evaluation.status, evaluation.code, evaluation.ticket = outcome.status, outcome.code, outcome.ticket
    reason = "\n".join([outcome.reason, *_unstubbed(records)]) if outcome.status == "failed" else outcome.reason
    evaluation.reason = shorten(run.mask(reason), _MAX_REASON_CHARACTERS) if reason else ""
    add_figures(evaluation, records, state)
    for answer in evaluation.answers:
        _cut_to_size(answer)
    engine.store.write_file(
        run.run_id, "result.md", result_markdown(evaluation, records, state, engine.policy).encode()
    )
    engine.store.write_file(run.run_id, "eval.json", msgspec.json.format(encode(evaluation)) + b"\n")


def _cut_to_size(answer: Answer) -> None:
    """The checks have seen it whole."""
    kept = shorten(answer.response, _MAX_RESPONSE_CHARACTERS)
    answer.response, answer.masked = kept, answer.masked or kept != answer.response
    answer.checks = [
        structs.replace(check, reason=shorten(check.reason, MAX_TEXT_CHARACTERS)) for check in answer.checks
    ]


def _unstubbed(records: Sequence[Record]) -> list[str]:
    """The refusals that a missing stub caused. They are often why a trial failed, and are not the agent's fault."""
    return list(dict.fromkeys(record.reason or "" for record in records if record.code == "live_side_effect"))


def evaluation_file(rescored_suite_id: str | None) -> str:
    """Grading a run again leaves its eval.json as it is."""
    return f"eval.{rescored_suite_id}.json" if rescored_suite_id else "eval.json"


def as_result(evaluation: Evaluation) -> TrialResult:
    return TrialResult(**{name: getattr(evaluation, name) for name in TrialResult.__struct_fields__})


def add_figures(evaluation: Evaluation, records: Sequence[Record], state: RunState) -> None:
    checks = [check for answer in evaluation.answers for check in answer.checks]
    set_cost(evaluation, state.spent, [check for check in checks if check.cost is None])
    evaluation.seconds = round(state.spent.seconds, 6)
    evaluation.model_calls, evaluation.tool_calls = state.spent.model_calls, state.spent.tool_calls
    evaluation.hook_blocks, evaluation.approvals, evaluation.models = state.blocks, len(state.tickets), state.models
    checks += [each for record in records for verdicts in record.facts.verdicts.values() for each in verdicts]
    evaluation.judge_errors = sum(check.code == "judge_error" for check in checks)
    evaluation.interventions = interventions(records)


def set_cost(result: TrialResult, spent: Spending, unrecorded: Iterable[Verdict]) -> None:
    """`unrecorded` are checks whose cost is in no record: those with no known price, and those of a rescore."""
    paid = [check for check in unrecorded if check.usage or check.cost is not None]
    result.known_cost = round(spent.known_cost + sum(check.cost or 0 for check in paid), 10)
    result.unpriced = spent.unpriced or ("the judge" if any(check.cost is None for check in paid) else None)
    result.cost = result.known_cost if (spent.has_cost or paid) and not result.unpriced else None
    result.tokens = spent.usage.total_tokens + sum(check.usage.total_tokens for check in paid if check.usage)


def interventions(records: Iterable[Record]) -> dict[str, dict[str, int]]:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for record in records:
        # A write's votes are in its tool call's record too, and a held event is decided again after the answer.
        is_echo = record.event == "pre_file_write" and record.tool_name
        is_answered = record.code == "rejected" or (record.ticket and record.went_ahead)
        for vote in () if is_echo or is_answered else record.votes:
            if vote.decision != "allow" and vote.code != "stubbed":
                counts[vote.hook_id][f"observed {vote.decision}" if vote.observed else vote.decision] += 1
    return {hook_id: dict(decisions) for hook_id, decisions in counts.items()}


def _end(run: Run, evaluation: Evaluation, outcome: RunOutcome, state: RunState, is_open: bool) -> RunOutcome:
    """Only a run that `is_open`, with every turn played and no check failed, can still pass."""
    answers = evaluation.answers
    votes = [vote] if is_open and (vote := _review(evaluation, state)) else []
    has_hooks = "on_run_end" in run.engine.index.events
    so_far = outcome.status
    if so_far == "completed" and state.trial:  # A hook on the end may yet be the only check.
        so_far = "passed" if was_checked(answers, state) else "completed" if has_hooks else "unverified"
    decision = run.emit(
        "on_run_end",
        status=so_far,
        response=answers[-1].response if answers and (votes or has_hooks) else None,  # For a reviewer.
        votes=votes,
    )
    if not is_open:
        return outcome
    if decision.holds and decision.ticket:
        return RunOutcome("pending", cause_of(decision.reason), "needs_review", decision.ticket)
    if not decision.proceeds:
        return refused(decision, state.end)
    outcome = outcome_of_checks(answers, state)
    if outcome.status != "completed" or not state.trial:
        return outcome
    return RunOutcome("passed") if was_checked(answers, state) else NOTHING_TO_CHECK


def _review(evaluation: Evaluation, state: RunState) -> Vote | None:
    """Asks a person about the checks that need one, unless a hook has had this answer reviewed already."""
    reasons = [
        f"{check.evaluator}: {check.reason}" + (f"\nThe answer was: {answer.response}" if answer is not last else "")
        for last in evaluation.answers[-1:]
        for answer in evaluation.answers
        for check in answer.checks
        if check.needs_review and not (answer is last and state.response and state.response.ticket)
    ]
    return Vote("require_human_review", "\n".join(reasons), "needs_review", "expected") if reasons else None
