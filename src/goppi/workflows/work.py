"""Does a step's work, has it judged, and says what it came to. Nothing here is recorded: that is the caller's job."""

import contextlib

from msgspec import Struct, structs

from goppi.calls.run import Run
from goppi.core.decisions import DecisionName, Vote
from goppi.core.errors import ConfigError
from goppi.core.events import Event
from goppi.core.expectations import CommandCheck, EvaluatorSpec
from goppi.core.verdicts import Verdict
from goppi.evaluators.command import CommandEvaluator
from goppi.system.files import read_text
from goppi.workflows.contracts import ContractFinding
from goppi.workflows.specs import Step
from goppi.workflows.status import HOOK_ID, Status

_MOST_FINDINGS = 40


class Work(Struct):
    status: Status = "passed"
    code: str | None = None
    reason: str = ""
    response: str | None = None
    """An agent's answer."""
    ticket: str | None = None
    """What an agent waits for in mid-step."""
    verdicts: list[Verdict] = []
    findings: list[ContractFinding] = []

    def add_findings(self, findings: list[ContractFinding]) -> None:
        if findings:
            self.findings = findings = findings[:_MOST_FINDINGS]
            self.status, self.code, self.reason = "failed", findings[0].code, "\n".join(map(str, findings))

    def add_verdict(self, verdict: Verdict) -> None:
        self.verdicts.append(verdict)
        if verdict.verdict != "pass" and (verdict.failed or not verdict.needs_review):
            self.status = "failed" if verdict.failed else "unverified"
            self.code = verdict.code or ("check_failed" if verdict.failed else "unverified")
            self.reason = f"{verdict.evaluator}: {verdict.reason}"

    def vote(self, on_failure: DecisionName) -> Vote:
        if self.status != "passed":
            is_open = self.status == "unverified" and on_failure == "block"
            return Vote(on_failure, self.reason, self.code, HOOK_ID, unverified=is_open)
        if reviewed := [f"{each.evaluator}: {each.reason}" for each in self.verdicts if each.needs_review]:
            return Vote("require_human_review", "\n".join(reviewed), "needs_review", HOOK_ID)
        return Vote("allow", "The step's contract holds.", None, HOOK_ID)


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
    work.add_verdict(verdict)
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
        work.add_verdict(verdict)
        if work.status != "passed":
            return


def _text_of_outputs(run: Run, step: Step) -> str:
    texts = []
    for output in step.outputs:
        with contextlib.suppress(ConfigError):  # A folder or a binary file has no text to judge.
            texts.append(read_text(run.root / output.path))
    return "\n\n".join(texts)
