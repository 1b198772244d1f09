"""What `--proxy`, `--record` and `--replay` add to a suite and to each of its trials."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from goppi.calls.run import Run
from goppi.core.errors import UsageError, describe_error
from goppi.core.names import file_name
from goppi.core.policy import Policy
from goppi.core.recordings import RECORDING_SUFFIX, RecordingTerms
from goppi.runs.status import RunOutcome
from goppi.runtimes.runtime import Runtime
from goppi.suites.plan import SuiteOptions, TrialOrder

if TYPE_CHECKING:
    from goppi.suites.cases import ReadyCase

_NOT_PROXIED = (
    "The agent sent no model request through the proxy, so nothing was measured. It has to take its address from "
    "OPENAI_BASE_URL or ANTHROPIC_BASE_URL, and not from its code or a .env file."
)
_PARTLY_PROXIED = (
    "The agent reported model calls that did not pass through the proxy, so they can be neither recorded nor replayed. "
    "Have each of its models take its address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL."
)


def check_recordings(policy: Policy, cases: Collection["ReadyCase"], options: SuiteOptions) -> None:
    """Raises `UsageError` before anything is spent."""
    if options.record and options.replay:
        raise UsageError("--record calls the model, and --replay does not. Leave one of them out.")
    if not (folder := _folder_of(options)):
        return
    if options.replay and not next(Path(folder).rglob(f"*{RECORDING_SUFFIX}"), None):
        raise UsageError(f"{folder} holds no recordings. Make them with --record {options.replay}.")
    given = [*(case.template for case in cases), *(policy.folder / name for name in ("skills", "memory"))]
    if shown := next((each for each in given if each and Path(folder).is_relative_to(each.resolve())), None):
        raise UsageError(f"{folder} is inside {shown}, which agents can read. Keep recordings in another folder.")
    if options.record:
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError as error:
            raise UsageError(f"{folder} cannot be made ({error.strerror}). Give --record another folder.") from None


def recording_terms(options: SuiteOptions, order: TrialOrder) -> RecordingTerms | None:
    if not (folder := _folder_of(options)):
        return None
    skill, name = order.case.skill_id, f"{file_name(order.case.case_id)}.{order.trial}{RECORDING_SUFFIX}"
    return RecordingTerms(os.path.join(folder, file_name(skill) if skill else "", name), bool(options.replay))


def end_proxy(
    runtime: Runtime, options: SuiteOptions, run: Run, trouble: RunOutcome | None, has_user: bool
) -> RunOutcome | None:
    """Closes the trial's address, and returns what keeps the trial from passing."""
    end_trial = getattr(runtime, "end_trial", None)
    sent_nothing = end_trial and end_trial(run.run_id)
    if trouble and trouble.status in ("error", "pending"):
        return trouble
    if not sent_nothing:
        is_agents_own = options.recordings and not runtime.capabilities.calls_the_model
        went_round = is_agents_own and run.state.spent.reported_model_calls > run.state.proxied.model_calls
        return RunOutcome("error", _PARTLY_PROXIED, "not_proxied") if went_round else trouble
    if not options.proxy and (_has_judge(run.engine.policy) or has_user) and not run.state.spent.model_calls:
        return trouble  # An agent that asks no model, recorded for the sake of its judges or its user.
    return RunOutcome("error", f"{trouble.reason if trouble else ''} {_NOT_PROXIED}".strip(), "not_proxied")


def missed_request(run: Run) -> RunOutcome | None:
    """A judge or an agent may have made something else of it."""
    tape = run.engine.tape(run.run_id, run.caller)
    reason = tape.first_miss() if tape and tape.replays else None
    return RunOutcome("error", reason, "not_recorded") if reason else None


def end_recording(run: Run, outcome: RunOutcome) -> RunOutcome:
    """A trial that an outage has cut short leaves an earlier recording as it is."""
    if not (tape := run.engine.tape(run.run_id, run.caller)):
        return outcome
    outcome = missed_request(run) or outcome
    try:
        if not tape.replays and outcome.status not in ("error", "not_run"):
            tape.save()
    except OSError as error:
        outcome = RunOutcome("error", f"Its recording could not be written: {describe_error(error)}", "machine")
    if outcome.status != "pending":
        tape.close()
    return outcome


def _folder_of(options: SuiteOptions) -> str | None:
    """Each suite of a matrix has its own."""
    folder = options.recordings
    return os.path.join(folder, file_name(options.column)) if folder and options.column else folder


def _has_judge(policy: Policy) -> bool:
    return bool(policy.settings.judge) or any(spec.asks_judge for spec in policy.evaluators.values())
