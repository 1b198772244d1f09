"""Does a step's work and has it judged. Nothing here is recorded: that is the caller's job."""

from msgspec import structs

from goppi.calls.run import Run
from goppi.core.errors import ConfigError
from goppi.core.events import Event
from goppi.core.expectations import CommandCheck, EvaluatorSpec
from goppi.evaluators.command import CommandEvaluator
from goppi.system.files import read_text
from goppi.workflows.specs import Step
from goppi.workflows.work import Work


def run_command(run: Run, step: Step, attempt: int, feedback: str | None) -> Work:
    engine = run.engine
    spec = EvaluatorSpec(
        id=step.id, type="command", **{key: getattr(step, key) for key in CommandCheck.__struct_fields__}
    )
    told = {"GOPPI_STEP": step.id, "GOPPI_ATTEMPT": str(attempt), "GOPPI_FEEDBACK": (feedback or "").replace("\0", "")}
    caller = structs.replace(run.caller, environ={**run.caller.environ, **told})
    sample = engine.sample(Event(event="post_step", run_id=run.run_id, step_id=step.id), caller)
    paths = [[artifact.path for artifact in artifacts] for artifacts in (step.inputs, step.outputs)]
    verdict = CommandEvaluator(spec, engine.policy, engine.store).run_as_step(sample, *paths)
    work = Work()
    work.add_verdicts([verdict])
    if verdict.failed and (verdict.evidence or {}).get("exit_code"):
        work.code = "step_failed"  # It said so itself, so this is no silent pass.
    return work


def evaluate(run: Run, step: Step, work: Work) -> None:
    """Adds the verdicts of the step's evaluators, up to the first that objects."""
    engine = run.engine
    for name in step.evaluators:
        spec = engine.policy.evaluators.get(name)
        event = Event(event="post_step", run_id=run.run_id, step_id=step.id, skill_id=step.skill)
        if spec and spec.type == "command":  # No host waits here, so even a check that is not inline may run.
            verdict = CommandEvaluator(spec, engine.policy, engine.store).verify(engine.sample(event, run.caller))
        else:
            event.response = _text_of_outputs(run, step) if work.response is None else work.response
            verdict = engine.evaluators.evaluate(name, engine.sample(event, run.caller))
        work.add_verdicts([verdict])
        if work.status != "passed":
            return


def _text_of_outputs(run: Run, step: Step) -> str:
    texts = []
    for output in step.outputs:
        try:
            texts.append(read_text(run.root / output.path))
        except ConfigError:
            continue  # A folder or a binary file has no text to judge.
    return "\n\n".join(texts)
