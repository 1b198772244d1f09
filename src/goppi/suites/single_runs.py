"""Starts and resumes one real run, which is in no suite."""

import msgspec

from goppi.calls.run import Run
from goppi.core.errors import (
    UsageError,
    raise_on_errors,
    suggest,
)
from goppi.core.names import new_id
from goppi.core.spec import fingerprint
from goppi.engine.engine import Engine
from goppi.runs.results import Answer, Evaluation
from goppi.runtimes.conversation import Conversation, instructions_for, load_checkpoint
from goppi.suites.active_run import ActiveRun, SavedRun, is_answered, supervised, take_verdict, timed_out
from goppi.suites.agents import require_prices, runtime_for
from goppi.suites.plan import SuiteOptions
from goppi.suites.tested_skills import engine_for, settled
from goppi.suites.unusable_options import refuse_unusable
from goppi.system.process_scopes import ProcessOwner, ProcessScope
from goppi.system.processes import end_running_processes
from goppi.workspace.skill_folders import skill_names


def run_prompt(engine: Engine, prompt: str, options: SuiteOptions) -> str:
    """One run in the project itself, and its id. It is real work, so nothing is stubbed or repeated."""
    raise_on_errors(engine.problems)
    options = settled(engine.policy, options, [], needs_cases=False)
    if options.skill_id and not options.skill_folder and options.skill_id not in (names := skill_names(engine.policy)):
        raise UsageError(f"There is no skill '{options.skill_id}'. {suggest(options.skill_id, names)}")
    evaluation = Evaluation(
        run_id=(run_id := new_id()), case_id="", trial=0, status="not_run", skill_id=options.skill_id
    )
    _run(engine, run_id, SavedRun(evaluation=evaluation, options=options, prompt=prompt), resumes=False)
    return run_id


def resume_run(engine: Engine, run_id: str) -> None:
    """Goes on from the run's checkpoint. One that has ended, is still stopped or still waits is left as it is."""
    with engine.store.exclusive(f"run-{run_id}", wait=False) as is_ours:
        if not is_ours:
            raise UsageError(f"Run {run_id} is being resumed by another process.")
        checkpoint = load_checkpoint(engine.store, run_id)
        if checkpoint is None and engine.store.read_file(run_id, "eval.json") is None:
            raise UsageError(f"Run {run_id} has no checkpoint. Only what `goppi run` suspended can be resumed.")
        state = engine.state(run_id)
        if checkpoint is None and state.is_lifted:
            raise UsageError(f"Run {run_id} has no checkpoint to go on from. Start it again with `goppi run`.")
        may_go_on = checkpoint and not state.stop and is_answered(engine, run_id, checkpoint.ticket)
        if checkpoint and may_go_on and not take_verdict(engine, run_id):
            _run(engine, run_id, msgspec.convert(checkpoint.notes, SavedRun), resumes=True)


def _run(engine: Engine, run_id: str, notes: SavedRun, resumes: bool) -> None:
    options = notes.options
    refuse_unusable(engine.policy, options)
    engine = engine_for(engine, options) if options.skill_id else engine
    runtime = runtime_for(engine, options)
    require_prices(engine, runtime, {options.skill_id}, None)
    instructions = instructions_for(engine.policy, None if options.without_skill else options.skill_id)
    run = Run.start(engine, run_id=run_id, skill_id=options.skill_id)
    conversation = Conversation(run, runtime, instructions=instructions, timeout=options.timeout, resumes=resumes)
    with (owner := ProcessOwner(fingerprint(run_id))).sole_copy(), ProcessScope(owner):
        active = ActiveRun(run, conversation, notes)
        try:
            trouble = supervised(
                lambda: active.turns([notes.prompt], lambda turn, response: Answer(response=run.mask(response))),
                lambda: timed_out(options.timeout) if active.is_overdue() else None,
            )
            active.finish(trouble)
        finally:
            end_running_processes()
