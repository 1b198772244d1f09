"""One run of one prompt, in the project itself. It is real work, so nothing is stubbed or repeated."""

import msgspec

from goppi.calls.run import Run
from goppi.core.errors import UsageError, raise_on_errors, suggest
from goppi.core.names import new_id
from goppi.engine.engine import Engine
from goppi.runtimes.conversation import Conversation, instructions_for, load_checkpoint
from goppi.suites.active_run import ActiveRun, SavedRun, is_answered, supervised, take_verdict, timed_out
from goppi.suites.plan import SuiteOptions
from goppi.suites.results import Answer, Evaluation
from goppi.suites.running import require_prices, runtime_for
from goppi.system.processes import end_running_processes


def run_prompt(engine: Engine, prompt: str, options: SuiteOptions) -> str:
    """The run's id."""
    raise_on_errors(engine.problems)
    if options.skill_id and options.skill_id not in engine.policy.skills:
        raise UsageError(f"There is no skill '{options.skill_id}'. {suggest(options.skill_id, engine.policy.skills)}")
    evaluation = Evaluation(
        run_id=(run_id := new_id()), case_id="", trial=0, status="not_run", skill_id=options.skill_id
    )
    _run(engine, run_id, SavedRun(evaluation=evaluation, options=options, prompt=prompt), resumes=False)
    return run_id


def resume_run(engine: Engine, run_id: str) -> None:
    """Goes on from the run's checkpoint. A run that has ended, or whose ticket still waits, is left as it is."""
    with engine.store.exclusive(f"run-{run_id}", wait=False) as is_ours:
        if not is_ours:
            raise UsageError(f"Run {run_id} is being resumed by another process.")
        checkpoint = load_checkpoint(engine.store, run_id)
        if checkpoint is None and engine.store.read_file(run_id, "eval.json") is None:
            raise UsageError(f"Run {run_id} has no checkpoint. Only what `goppi run` suspended can be resumed.")
        if checkpoint and is_answered(engine, run_id, checkpoint.ticket) and not take_verdict(engine, run_id):
            _run(engine, run_id, msgspec.convert(checkpoint.notes, SavedRun), resumes=True)


def _run(engine: Engine, run_id: str, notes: SavedRun, resumes: bool) -> None:
    options = notes.options
    runtime = runtime_for(engine, options)
    require_prices(engine, runtime, {options.skill_id}, None)
    instructions = instructions_for(engine.policy, None if options.without_skill else options.skill_id)
    run = Run.start(engine, run_id=run_id, skill_id=options.skill_id)
    conversation = Conversation(run, runtime, instructions=instructions, timeout=options.timeout, resumes=resumes)
    active = ActiveRun(run, conversation, notes)
    try:
        trouble = supervised(
            lambda: active.turns([notes.prompt], lambda turn, response: Answer(response=run.mask(response))),
            lambda: timed_out(options.timeout) if active.is_overdue() else None,
        )
        active.finish(trouble)
    finally:
        end_running_processes()
