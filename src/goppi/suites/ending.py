"""Ends a run: the hooks on its end, any review, and its stored result."""

import contextlib

from goppi.calls.run import Run
from goppi.calls.task_state import end_state
from goppi.core.decisions import Vote
from goppi.core.errors import GoppiError
from goppi.core.gaps import has_gaps
from goppi.core.records import WholeRecord
from goppi.core.state import RunState
from goppi.engine.claims import cause_of
from goppi.engine.faults import fault_of
from goppi.runs.result_files import store_outcome
from goppi.runs.results import Answer, Evaluation
from goppi.runs.status import RunOutcome, outcome_of_checks, refused
from goppi.suites.grading import trial_outcome, was_checked
from goppi.suites.recording import end_recording, missed_request


def conclude(run: Run, evaluation: Evaluation, trouble: RunOutcome | None = None) -> None:
    """Completes `evaluation` and stores it. `trouble` is what kept the agent from finishing, if anything did."""
    fault, state = fault_of(run.engine, run.run_id), run.known_state
    if state.stop and not (trouble and trouble.status == "error"):
        trouble = refused(state.stop, state.stop)
    if fault:
        trouble = RunOutcome("error", fault, "internal_error")
    trouble = missed_request(run) or trouble
    outcome = outcome_of_checks(evaluation.answers, state.unverified)
    if trouble and not (trouble.status == "unverified" and outcome.status == "failed"):
        outcome = trouble
    if outcome.status != "pending":
        outcome = _end(run, evaluation, outcome, state, is_open=not trouble and outcome.status != "failed")
        if state.trial and outcome.status != "pending":
            _withdraw_tickets(run, state)
    end_state(run.engine.store, run.run_id, may_resume=outcome.status == "pending")
    store_outcome(run, evaluation, end_recording(run, outcome), state)


def _withdraw_tickets(run: Run, state: RunState) -> None:
    """No answer can change a trial that has its verdict, so nobody is to be asked for one."""
    with contextlib.suppress(OSError, GoppiError):  # They expire in any case.
        for ticket in state.open_tickets():
            if stored := run.engine.tickets.get(ticket.id):
                run.engine.tickets.close(stored, "expired")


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
        response=_real_answer(run, answers[-1]) if answers and (votes or has_hooks) else None,
        votes=votes,
    )
    if not is_open:
        return outcome
    if decision.holds and decision.ticket:
        return RunOutcome("pending", cause_of(decision.reason), "needs_review", decision.ticket)
    if not decision.proceeds:
        return refused(decision, state.end)
    if state.trial:
        return trial_outcome(answers, state.unverified, was_checked(answers, state))
    return outcome_of_checks(answers, state.unverified)


def _real_answer(run: Run, answer: Answer) -> str:
    """Hooks decide on what was said. The trace and a reviewer's ticket mask it again."""
    if not has_gaps(answer.response):
        return answer.response
    said = [each for each in run.records() if each.event == "pre_response" and not each.agent_id][-1:]
    kept = (each.response for each in run.engine.originals.restore(run.run_id, said) if isinstance(each, WholeRecord))
    return next(kept, None) or answer.response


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
