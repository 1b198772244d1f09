"""Takes a workflow through its steps. What it knows of earlier attempts comes from the trace."""

import time
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import structs

from goppi.calls.run import Run
from goppi.core.decisions import HOLDING, Decision, DecisionName, Vote
from goppi.core.events import Event, EventName, StepAttempt, WorkflowEnd, WorkflowStart
from goppi.core.names import new_id
from goppi.core.records import Facts, Record
from goppi.core.spec import fingerprint
from goppi.core.verdicts import Verdict
from goppi.system.process_scopes import ProcessOwner, ProcessScope
from goppi.system.processes import end_running_processes
from goppi.workflows.agents import AgentSteps
from goppi.workflows.gates import Gates
from goppi.workflows.loading import WorkflowPlan
from goppi.workflows.outputs import LastGood, content_hash, stamps
from goppi.workflows.specs import Step
from goppi.workflows.status import HOOK_ID, doubts_of
from goppi.workflows.work import Work, evaluate, run_command

Progress = Callable[[str, int], None]
"""Told a step's id and the number of the attempt that starts."""

_WRITERS = "step_writer"
"""The documents that say which run last performed each step."""


class WorkflowExecution:
    def __init__(self, run: Run, plan: WorkflowPlan, agents: AgentSteps, progress: Progress) -> None:
        self._run, self._engine, self._plan, self._agents, self._progress = run, run.engine, plan, agents, progress
        self._root = run.engine.policy.root
        self._gates = Gates(plan, run.engine.policy)
        self._last = {each.step_id: each for each in run.records() if each.event in ("pre_step", "post_step")}
        self._executions: dict[str, str] = {}
        verdicts = {name: last.facts.verdicts.get(HOOK_ID, []) for name, last in self._last.items()}
        self._tested = {step.id for step in plan.steps if _has_passed_tests(step, verdicts.get(step.id, []))}
        """The steps whose tests have passed, and which do not say what those cover."""
        self._outdated = self._tested - self._still_tested()

    def _still_tested(self) -> set[str]:
        """What later steps wrote is part of the workflow. What has changed since it stopped is not."""
        bounds = [each for each in self._run.records() if each.workflow or each.workflow_end] if self._tested else []
        end = bounds[-1].workflow_end if bounds else None
        return set(end.reached) if end and end.files_hash == self._gates.project_hash() else set()

    def execute(self, runtime: str | None, model: str | None, owner: ProcessOwner) -> None:
        steps = self._plan.steps
        checks = [name for step in steps for name in step.checks]
        start = WorkflowStart(self._plan.workflow.id, [step.id for step in steps], checks, runtime, model)
        opening = self._run.emit("on_run_start", workflow=start)
        work = Work() if opening.proceeds else _refused(opening)
        # An input that no step will write is missing now, so nothing is spent on the steps ahead of its reader.
        unready = [step for step in steps if self._gates.input_findings(step, ahead=True)][:1]
        reached = [step.id for step in steps if unready and step is not unready[0] and self._has_passed(step)]
        try:
            for step in unready or steps:
                if work.status == "passed":
                    reached.append(step.id)
                    with ProcessScope(owner):
                        work = self._advance(step, only_inputs=bool(unready))
        except KeyboardInterrupt:
            end_running_processes()
            work = Work("unverified", "interrupted", "The workflow was interrupted.")
        is_tested = self._tested and self._outdated.isdisjoint(reached)
        end = WorkflowEnd(reached, work.ticket, work.code, self._gates.project_hash() if is_tested else None)
        self._run.emit("on_run_end", status=work.status, reason=work.reason or None, workflow_end=end)

    def _has_passed(self, step: Step) -> bool:
        last = self._last.get(step.id)
        return bool(
            last and last.event == "post_step" and last.status == "passed" and last.went_ahead and not doubts_of(last)
        )

    def _advance(self, step: Step, only_inputs: bool) -> Work:
        last, skill = self._last.get(step.id), self._engine.policy.skills.get(step.skill or "")
        versions = [skill.version if skill else "", *map(self._engine.evaluators.version, step.evaluators)]
        inputs = self._gates.inputs_hash(step, versions, self._executions)
        earlier = last.step_attempt if last and last.step_attempt else StepAttempt()
        work = Work()
        work.add_findings(self._gates.input_findings(step, ahead=only_inputs))
        if last and earlier.inputs_hash == inputs:
            if self._has_passed(step) and not only_inputs and self._is_as_it_was_left(step, last):
                if step.id in self._outdated:  # As the same execution, so that a pass redoes no step that needs it.
                    return self._attempts(
                        step, StepAttempt(inputs, 1, earlier.execution, stamps(self._root, step)), None
                    )
                self._executions[step.id] = earlier.execution
                return Work()
            if last.decision in HOLDING and (settled := self._after_review(step, last, earlier)):
                return settled
            if last.event == "pre_step" and last.went_ahead and not work.findings and self._agents.is_suspended(step):
                return self._attempts(step, earlier, None, resumes=True)
        if work.findings:
            # A request of its own, so that no earlier approval answers it.
            refusal = {"arguments": {"request": new_id()}, "status": "failed"}
            return _outcome(work, self._emit("pre_step", step, StepAttempt(inputs), work, _final(step), **refusal))
        return self._attempts(step, StepAttempt(inputs, 1, new_id(), stamps(self._root, step)), self._feedback(last))

    def _is_as_it_was_left(self, step: Step, passed: Record) -> bool:
        """A person may mend an output. What another run has written there since came from that run's inputs."""
        writer = self._engine.store.documents.get(_WRITERS, self._key(step)) if step.outputs else None
        is_ours = writer in (None, self._run.run_id.encode()) or not self._outputs_differ(step, passed)
        return is_ours and self._gates.still_hold(step)

    def _outputs_differ(self, step: Step, ended: Record) -> bool:
        return content_hash(self._root, step.outputs) != (ended.arguments or {}).get("outputs_hash")

    def _key(self, step: Step) -> str:
        return fingerprint([str(self._root), self._plan.workflow.id, step.id])

    def _after_review(self, step: Step, held: Record, attempt: StepAttempt) -> Work | None:
        """What the person's answer settles. None if the step is to run again."""
        ticket = self._run.state.tickets.get(held.ticket or "")
        if ticket is None or ticket.is_expired(self._engine.clock()):
            return None
        if ticket.status == "pending":
            return Work("pending", held.code, held.reason or "", ticket=ticket.id)
        if ticket.status == "rejected" and ticket.answered:
            why = ticket.answered.reason or "no reason given"
            work = Work("failed", "rejected", f"{ticket.answered.by} rejected this step: {why}")
            return _outcome(work, self._emit(held.event, step, attempt, work, "block", status="failed"))
        if held.event != "post_step" or self._gates.output_findings(step):
            return None
        # An approval never lets a broken contract through. It accepts a review, or outputs that the person mended.
        is_changed = self._outputs_differ(step, held)
        if held.status != "passed" and not (attempt.breaks_contract and is_changed):
            return None
        paid_for = held.facts.verdicts.get(HOOK_ID, [])
        work = Work(
            response=held.response, verdicts=[structs.replace(each, usage=None, cost=None) for each in paid_for]
        )
        if is_changed:
            evaluate(self._run, step, work)
        return self._conclude(step, work, attempt, _final(step), held.seconds or 0)

    def _feedback(self, last: Record | None) -> str | None:
        if last is None or last.event != "post_step":
            return None
        ticket = self._run.state.tickets.get(last.ticket or "")
        said = ticket.answered.reason if ticket and ticket.answered else None
        objections = [vote.reason for vote in last.votes if vote.decision != "allow" and not vote.observed]
        return "\n".join(objections + [f"A person says: {said}"] * bool(said)) or None

    def _attempts(self, step: Step, attempt: StepAttempt, feedback: str | None, *, resumes: bool = False) -> Work:
        policy, restores = self._engine.policy, step.on_failure == "restore"
        last_good = LastGood(policy, self._plan.workflow.id, step)
        while True:
            if not resumes and not (decision := self._emit("pre_step", step, attempt)).proceeds:
                return _refused(decision)
            if restores and attempt.number == 1:
                last_good.before_step(are_valid=not self._gates.output_findings(step))
            work = self._attempt(step, attempt, feedback, resumes)
            if work.status in ("passed", "pending") or self._is_last(step, attempt):
                break
            attempt = structs.replace(attempt, number=attempt.number + 1, execution=new_id())
            feedback, resumes = work.reason, False
        if restores and work.status == "passed":
            last_good.keep()
        elif restores and work.status != "pending":
            work.reason += f"\nIts outputs are back in their last good state. What it wrote is in {last_good.restore()}"
        return work

    def _attempt(self, step: Step, attempt: StepAttempt, feedback: str | None, resumes: bool) -> Work:
        self._progress(step.id, attempt.number)
        if step.outputs:
            self._engine.store.documents.put(_WRITERS, self._key(step), self._run.run_id.encode())
        started = time.monotonic()
        if step.run:
            work = run_command(self._run, step, attempt.number, feedback)
            self._outdated.discard(step.id)
        else:
            work = self._agents.perform(step, feedback, resumes=resumes)
        if work.status == "pending":
            return work
        if work.status == "passed":
            work.add_findings(self._gates.output_findings(step, attempt.stamps))
        if work.status == "passed":
            evaluate(self._run, step, work)
        if work.status == "passed" and (doubts := self._open_doubts(step)):
            work.status, work.code, work.reason = "unverified", "unverified", doubts
        on_failure = _final(step) if self._is_last(step, attempt) else "rewrite"
        return self._conclude(step, work, attempt, on_failure, time.monotonic() - started)

    def _is_last(self, step: Step, attempt: StepAttempt) -> bool:
        return attempt.number >= step.attempts or self._run.state.stop is not None

    def _open_doubts(self, step: Step) -> str:
        """Why a hook could not check the agent's answer."""
        answer = self._run.state.response
        return doubts_of(answer) if answer and not step.run else ""

    def _conclude(self, step: Step, work: Work, attempt: StepAttempt, on_failure: DecisionName, seconds: float) -> Work:
        self._executions[step.id] = attempt.execution
        # An approval is bound to the arguments, so it covers this execution with these outputs and nothing else.
        arguments = {"execution": attempt.execution, "outputs_hash": content_hash(self._root, step.outputs)}
        fields = {
            "arguments": arguments,
            "status": work.status,
            "response": work.response,
            "seconds": round(seconds, 3),
        }
        decision = self._emit("post_step", step, structs.replace(attempt, stamps={}), work, on_failure, **fields)
        if _has_passed_tests(step, work.verdicts):
            self._tested.add(step.id)
        work = _outcome(work, decision)
        if work.status == "passed" and decision.decision != "allow" and doubts_of(self._run.records()[-1]):
            return Work("unverified", "unverified", decision.reason)
        return work

    def _emit(
        self,
        name: EventName,
        step: Step,
        attempt: StepAttempt,
        work: Work | None = None,
        on_failure: DecisionName = "block",
        **fields: Any,
    ) -> Decision:
        votes: list[Vote] = [work.vote(on_failure)] if work else []
        known = Facts(verdicts={HOOK_ID: work.verdicts}) if work and work.verdicts else None
        findings = msgspec.to_builtins(work.findings) if work else []
        command = step.run if name == "pre_step" else None
        fields["step_attempt"] = structs.replace(attempt, command=command, breaks_contract=bool(findings))
        fields["detail"] = {"findings": findings} if findings else None
        event = Event(event=name, run_id=self._run.run_id, step_id=step.id, skill_id=step.skill, **fields)
        return self._engine.decide(event, self._run.caller, votes=votes, known=known)


def _has_passed_tests(step: Step, verdicts: list[Verdict]) -> bool:
    """Tests depend on files that no step declares. Any other command may do what must not be done twice."""
    tests = (verdicts[0].evidence or {}).get("tests") if verdicts and step.run and not step.covers else None
    return bool(tests and tests.get("passed") and not tests.get("failed"))


def _final(step: Step) -> DecisionName:
    return "require_human_review" if step.on_failure == "ask" else "block"


def _refused(decision: Decision) -> Work:
    return Work("pending" if decision.holds else "failed", decision.code, decision.reason, ticket=decision.ticket)


def _outcome(work: Work, decision: Decision) -> Work:
    """The workflow's own finding stands whatever the hooks say, and they can add an objection of theirs."""
    if decision.holds and work.status != "passed":
        return structs.replace(work, status="pending", ticket=decision.ticket)
    return _refused(decision) if work.status == "passed" and not decision.proceeds else work
