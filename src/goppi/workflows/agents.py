"""Has an agent perform a step."""

from goppi.calls.run import Run
from goppi.core.errors import ProviderError, describe_error
from goppi.core.matching import as_text
from goppi.core.stop_reasons import UnfinishedReply
from goppi.engine.handoff import handoff_of
from goppi.runtimes.conversation import Conversation, load_checkpoint
from goppi.runtimes.opening import open_runtime
from goppi.workflows.loading import WorkflowPlan
from goppi.workflows.specs import Artifact, Step
from goppi.workflows.work import Work

_FAILED = "The last attempt at this step failed. Put this right:"


class AgentSteps:
    def __init__(self, run: Run, plan: WorkflowPlan, runtime: str | None, model: str | None) -> None:
        """Raises `UsageError` if the workflow needs an agent and none can be opened."""
        self._run, self._engine, self._plan = run, run.engine, plan
        needs_agent = any(not step.run for step in plan.steps)
        self._runtime = open_runtime(runtime, run.engine, model) if needs_agent else None
        self._is_resumed = run.engine.store.has_run(run.run_id)
        self._conversations: dict[str, Conversation] = {}

    def is_suspended(self, step: Step) -> bool:
        return not step.run and load_checkpoint(self._engine.store, self._key(step)) is not None

    def perform(self, step: Step, feedback: str | None, *, resumes: bool) -> Work:
        """A retry goes on in the same conversation, so the agent knows what it tried."""
        run = Run(self._engine, self._run.run_id, step.skill, self._run.caller, joined=True)
        if conversation := self._conversations.get(step.id):
            conversation.checkpoint.feedback, conversation.checkpoint.seconds_used = f"{_FAILED}\n{feedback}", 0
        else:
            conversation = self._conversations[step.id] = self._open(run, step, feedback, resumes)
        waited = run.state.tickets.get(conversation.checkpoint.ticket or "")
        if waited and waited.status == "pending" and not waited.is_expired(self._engine.clock()):
            return _waiting(run, waited.id)
        work = _ask(conversation, run, step)
        if work.status != "pending":
            conversation.close()
        return work

    def _open(self, run: Run, step: Step, feedback: str | None, resumes: bool) -> Conversation:
        assert self._runtime
        key = self._key(step)
        conversation = Conversation(run, self._runtime, case_id=step.id, timeout=step.timeout, key=key, resumes=resumes)
        if not resumes:
            conversation.is_saved = self._is_resumed  # So that closing erases one left from other inputs.
            conversation.checkpoint.notes = self._request(step) + f"\n\n{_FAILED}\n{feedback}" * bool(feedback)
            if skill := self._engine.policy.skills.get(step.skill or ""):
                run.emit("skill_loaded", skill_version=skill.version)
        return conversation

    def _key(self, step: Step) -> str:
        return f"{self._run.run_id}-{step.id}"

    def _request(self, step: Step) -> str:
        parts = [step.prompt or f"Perform the step '{step.id}' of the workflow '{self._plan.workflow.id}'."]
        if step.inputs:
            parts.append("\n- ".join(["Inputs:", *(each.path for each in step.inputs)]))
        if step.outputs:
            parts.append("\n- ".join(["Write these outputs, even if they exist:", *map(self._described, step.outputs)]))
        if self._is_resumed:
            parts.append(handoff_of(self._engine.policy, self._engine.store, self._run.run_id).text())
        return "\n\n".join(parts)

    def _described(self, output: Artifact) -> str:
        schema = self._plan.contract(output).schema
        version = f", with the field 'version' set to {output.version}" if output.version else ""
        return f"{output.path}{version}" + (f", to this JSON Schema: {as_text(schema.document)}" if schema else "")


def _ask(conversation: Conversation, run: Run, step: Step) -> Work:
    try:
        reply = conversation.ask(conversation.checkpoint.notes)
    except ProviderError as error:
        return Work("error", "provider_error", run.mask(str(error)))
    except UnfinishedReply as cut:
        return Work("failed", "step_failed", str(cut))
    except TimeoutError:
        return Work("failed", "step_failed", f"The agent did not answer in {step.timeout:g} s.")
    except (Exception, SystemExit) as error:
        return Work("failed", "step_failed", run.mask(f"The agent crashed: {describe_error(error)}"))
    if reply.ticket:
        return _waiting(run, reply.ticket)
    if reply.refusal:
        return Work("failed", reply.refusal.code, reply.refusal.reason, reply.response)
    return Work(response=reply.response)


def _waiting(run: Run, ticket: str) -> Work:
    asked = run.state.tickets[ticket].asked
    return Work("pending", asked.code if asked else None, f"The agent waits for ticket {ticket}.", ticket=ticket)
