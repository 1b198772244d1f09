"""Runs one trial, from a plain order to a plain result."""

import contextlib
import functools
import os

from goppi.calls.run import Run
from goppi.calls.task_state import begin_state, end_state, stored_changes
from goppi.core.events import Event
from goppi.core.fixtures import PublishedCase
from goppi.core.masking import Masker
from goppi.core.records import Record, TrialTerms
from goppi.core.verdicts import Verdict
from goppi.engine.engine import Engine
from goppi.evaluators.skill_use import has_loaded
from goppi.runs.result_files import store_outcome
from goppi.runs.results import Answer, Evaluation, TrialResult, read_evaluation
from goppi.runs.status import CUT_OFF, RunOutcome
from goppi.runtimes.conversation import CHECKPOINT_KIND, Conversation
from goppi.runtimes.runtime import Runtime
from goppi.suites import workdirs
from goppi.suites.active_run import ActiveRun, SavedRun, supervised, take_verdict, timed_out
from goppi.suites.cases import ReadyCase
from goppi.suites.choosing import CaseKey
from goppi.suites.dialogue import Dialogue
from goppi.suites.ending import conclude
from goppi.suites.grading import broken_limit, expects_a_hold, grade, masked
from goppi.suites.plan import SuiteOptions, TrialOrder
from goppi.suites.preparing import NotPrepared, Preparer
from goppi.suites.recording import end_proxy, end_recording, recording_terms
from goppi.suites.sandboxing import confines_commands, terms_of
from goppi.suites.skill_delivery import SkillSupplier
from goppi.suites.start_states import masked_changes, state_after
from goppi.system.process_scopes import ProcessOwner, ProcessScope
from goppi.system.processes import end_running_processes
from goppi.system.turns import own_turns

_NO_TURNS = contextlib.nullcontext()


class TrialRunner:
    """Safe to share among threads. It is the scheduler's `Executor` for this process."""

    def __init__(
        self, engine: Engine, runtime: Runtime, cases: dict[CaseKey, ReadyCase], options: SuiteOptions
    ) -> None:
        self._engine, self._runtime, self._cases, self._options = engine, runtime, cases, options
        self._scratch = workdirs.scratch_folder()
        self._skills = SkillSupplier(engine.policy, runtime.name, options.without_skill)
        self._is_in_process = runtime.capabilities.runs_in_process
        self._home = os.getcwd()
        self.has_timed_out = False
        """Some agent's thread or task may still be at work."""
        self._preparers: dict[str, Preparer] = {}
        self._confines_commands = confines_commands(runtime)
        self._owners: dict[str, ProcessOwner] = {}
        self._unused: list[str] = []
        """Work directories that their trials never touched."""
        self._active: dict[str, ActiveRun] = {}
        """Those in progress. Whoever takes one out has the sole right to end it."""

    def run(self, order: TrialOrder) -> TrialResult | None:
        owner = self._owners.get(order.suite_id) or self._owners.setdefault(
            order.suite_id, ProcessOwner(order.suite_id)
        )
        with ProcessScope(owner), own_turns() if self._runtime.capabilities.calls_the_model else _NO_TURNS:
            return self._run(order)

    def _run(self, order: TrialOrder) -> TrialResult | None:
        if order.resumes and (judged := take_verdict(self._engine, order.run_id)):
            return judged.as_result()
        case = self._cases[order.case.skill_id, order.case.case_id]
        active = self._active[order.run_id] = self._begin(order, case)
        inputs = [turn.input for turn in case.turns]
        play = functools.partial(active.turns, inputs)
        if case.spec.user:
            dialogue = Dialogue(active, case, inputs)
            case, play = dialogue.case, functools.partial(dialogue.play)
        trouble = self._prepare(active, case, order) or play(
            functools.partial(self._graded, active, case, self._preparer(order)),
            functools.partial(expects_a_hold, case),
        )
        if trouble and trouble.status == "pending":
            trouble = self._broken_limit(active, case) or trouble
        return self._end(active, trouble) if self._active.pop(order.run_id, None) else None

    @property
    def runtime(self) -> Runtime:
        return self._runtime

    def run_alone(self, order: TrialOrder) -> TrialResult:
        """`run` for a caller with no scheduler: it returns at the time-out even if the agent never does."""
        with contextlib.closing(self):
            result = supervised(lambda: self.run(order), lambda: self._give_up(order.run_id))
        return result or cut_off(self._engine, order)

    def give_up_overdue(self) -> list[TrialResult]:
        return [result for run_id in list(self._active) if (result := self._give_up(run_id))]

    def interrupt(self) -> None:
        active_runs, self._active = self._active, {}
        if not self._options.matrix_id:  # Another suite would take the end of its own processes for a crash.
            end_running_processes()
        for active in list(active_runs.values()):
            active.end_processes()
            if not active.conversation.is_saved and not self._options.keep_workdirs:
                workdirs.remove(active.run.state.root)

    def _give_up(self, run_id: str) -> TrialResult | None:
        active = self._active.get(run_id)
        if active and active.is_overdue() and self._active.pop(run_id, None):
            return self._end(active, timed_out(self._options.timeout))
        return None

    def close(self) -> None:
        for preparer in list(self._preparers.values()):
            preparer.close()
        for owner in list(self._owners.values()):
            owner.close()
        with contextlib.suppress(IndexError):
            while True:
                workdirs.remove(self._unused.pop())

    def _end(self, active: ActiveRun, trouble: RunOutcome | None) -> TrialResult:
        self.has_timed_out = self.has_timed_out or (trouble is not None and trouble.code == "timeout")
        has_user = bool(active.notes.user_said or active.notes.user_heard)
        trouble = end_proxy(self._runtime, self._options, active.run, trouble, has_user)
        if (trial := active.run.known_state.trial) and trial.skills and trial.skills.delivery == "offered":
            active.notes.evaluation.skill_fired = has_loaded(active.run.skill_id, active.run.records(), trial.skills)
        evaluation, workdir = active.finish(trouble), active.run.caller.root or ""
        self._engine.forget(active.run.run_id)
        if self._is_in_process and _is_inside(workdir):
            os.chdir(self._home)  # The agent moved the whole process into a folder that is about to go.
        if not evaluation.ticket and not self._options.keep_workdirs:
            is_idle = self._is_in_process and not trouble and not evaluation.tool_calls
            self._unused.append(workdir) if is_idle and workdirs.is_unused(workdir) else workdirs.remove(workdir)
        return evaluation.as_result()

    def _preparer(self, order: TrialOrder) -> Preparer:
        known, suite_id = self._preparers, order.suite_id
        return known.get(suite_id) or known.setdefault(
            suite_id, Preparer(self._engine.policy, suite_id, self._skills.copies_for)
        )

    def _new_workdir(self) -> str:
        try:
            return workdirs.create(self._scratch, self._unused.pop())
        except (IndexError, FileNotFoundError):
            return workdirs.create(self._scratch)

    def _begin(self, order: TrialOrder, case: ReadyCase) -> ActiveRun:
        supply = self._skills.for_case(case)
        terms = TrialTerms(
            suite_id=order.suite_id,
            case_id=case.spec.id,
            trial=order.trial,
            approvals=case.approvals,
            stubs=case.stubs,
            offer=case.offer,
            live_tools=self._options.live_tools,
            policy_sensitive=case.spec.policy_sensitive,
            max_cost_usd=None if self._options.replay else order.max_cost,
            skills=supply.terms,
            attachments=case.shown_to_judges(),
            recording=recording_terms(self._options, order),
            sandbox=(sandbox := terms_of(case, self._options)),
            has_own_home=sandbox.enabled and self._confines_commands,
            owns_workdir=not any(expects_a_hold(case, turn) for turn in range(len(case.turns))),
        )
        workdir = self._engine.state(order.run_id).root if order.resumes else self._new_workdir()
        tools = self._runtime.seen_tools(case.stubs)
        run = Run.start(
            self._engine, run_id=order.run_id, skill_id=case.skill_id, root=workdir, trial=terms, tools=tools
        )
        conversation = Conversation(
            run,
            self._runtime,
            instructions=supply.instructions,
            case_id=case.spec.id,
            trial=order.trial,
            timeout=self._options.timeout,
            resumes=order.resumes,
        )
        evaluation = _evaluation_for(order)
        evaluation.workdir = workdir if self._options.keep_workdirs else None
        return ActiveRun(run, conversation, SavedRun(evaluation=evaluation, options=self._options))

    def _prepare(self, active: ActiveRun, case: ReadyCase, order: TrialOrder) -> RunOutcome | None:
        workdir = active.run.caller.root or ""
        if order.resumes:
            is_whole = active.conversation.is_saved and os.path.isdir(workdir)
            return None if is_whole else RunOutcome("error", "Its checkpoint or its work directory is gone.", "machine")
        if case.start_state:
            begin_state(self._engine.store, order.run_id, case.start_state.json)
        if case.is_furnished or self._skills.copies_for(case) or isinstance(case.spec, PublishedCase):
            try:
                self._preparer(order).prepare(case, workdir, terms_of(case, self._options))
            except NotPrepared as error:
                return RunOutcome("error", active.run.mask(str(error)), error.code)
            active.notes.files_at_start = workdirs.listing(workdir)
        return None

    def _broken_limit(self, active: ActiveRun, case: ReadyCase) -> RunOutcome | None:
        """No answer to its ticket can save a trial that has tried what its case forbids."""
        run, turn = active.run, active.conversation.checkpoint.turn
        sample = self._engine.sample(Event(event="pre_response", run_id=run.run_id), run.caller)
        return broken_limit(case, turn, sample, active.first_record_of(turn), self._engine.evaluators)

    def _graded(self, active: ActiveRun, case: ReadyCase, preparer: Preparer, turn: int, response: str) -> Answer:
        run, since = active.run, active.first_record_of(turn)
        changes = workdirs.changes_since(active.notes.files_at_start, run.caller.root or "")
        event = Event(event="pre_response", run_id=run.run_id, skill_id=case.skill_id, response=response)
        sample = self._engine.sample(event, run.caller)
        state_changes = stored_changes(self._engine.store, run.run_id)
        sample.task_state = functools.partial(state_after, case.start_state, state_changes)
        checks = grade(self._engine, preparer.as_graded(case), turn, sample, since, changes, self._runtime.name)
        if turn < len(case.turns) - 1:  # The run's state forgets these once a later answer passes the same hook.
            checks += _unchecked_by_hooks(run.state.response)
        masker = Masker(run.caller.environ, self._engine.log(run.run_id).secrets)
        files = {masker.text(name): text and masker.text(text) for name, text in changes.texts.items()}
        answer = Answer(  # After the files, since the answer or a check may echo a secret that only they name.
            response=masker.text(response),
            checks=[masked(check, masker) for check in checks],
            records=(since, len(sample.records()) if len(case.turns) > 1 else None),
            files=files,
            files_not_kept=[masker.text(name) for name in changes.not_kept],
            state_changes=masked_changes(state_changes, masker),
        )
        answer.masked = (answer.response, answer.files, answer.state_changes) != (
            response,
            changes.texts,
            state_changes,
        )
        for check in checks:
            if check.cost is not None:  # "continued" keeps a judge's call out of the agent's count of calls.
                run.emit(
                    "on_cost_update",
                    cost=check.cost,
                    usage=check.usage,
                    status="continued",
                    detail={"judge": check.evaluator},
                )
        return answer


def cut_off(engine: Engine, order: TrialOrder) -> TrialResult:
    """The result of a run that has a trace and no line in the journal: what it finished with, or what it cost."""
    if stored := read_evaluation(engine.store, order.run_id):
        return stored.as_result()
    run, evaluation = Run(engine, order.run_id, order.case.skill_id), _evaluation_for(order)
    store_outcome(run, evaluation, CUT_OFF, run.state)
    end_recording(run, CUT_OFF)
    end_state(engine.store, order.run_id)
    if run.state.trial:
        workdirs.remove(run.state.root)
        if run.state.trial.unmasked:
            engine.terms.erase(order.run_id)
    return evaluation.as_result()


def end_lost_trial(engine: Engine, order: TrialOrder, outcome: RunOutcome, options: SuiteOptions) -> TrialResult:
    """For a trial whose process is gone, and which is not to run again."""
    stored = read_evaluation(engine.store, order.run_id)
    if stored and stored.status != "pending":
        return stored.as_result()
    run, evaluation = Run(engine, order.run_id, order.case.skill_id), _evaluation_for(order)
    conclude(run, evaluation, outcome)
    if order.resumes:
        engine.store.documents.erase(CHECKPOINT_KIND, order.run_id)
    if options.keep_workdirs:
        evaluation.workdir = run.state.root
    else:
        workdirs.remove(run.state.root)
    return evaluation.as_result()


def _unchecked_by_hooks(answered: Record | None) -> list[Verdict]:
    votes = answered.unverified_votes if answered else []
    return [Verdict(vote.hook_id, "not_evaluated", vote.reason) for vote in votes]


def _is_inside(workdir: str) -> bool:
    try:
        return os.getcwd().startswith(workdir)
    except FileNotFoundError:  # The agent has removed the folder that it was in.
        return True


def _evaluation_for(order: TrialOrder) -> Evaluation:
    return Evaluation(
        run_id=order.run_id,
        case_id=order.case.case_id,
        trial=order.trial,
        status="not_run",
        suite_id=order.suite_id,
        skill_id=order.case.skill_id,
    )
