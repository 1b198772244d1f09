"""Starts and resumes suites."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import structs

from goppi.calls.run import Run
from goppi.calls.trial_processes import hosting_trials
from goppi.core.errors import (
    Problem,
    ProviderError,
    Refused,
    StoreError,
    UsageError,
    describe_error,
    raise_on_errors,
)
from goppi.core.masking import MASK
from goppi.core.policy import Policy
from goppi.core.spec import fingerprint
from goppi.engine.engine import Engine
from goppi.hosts.registry import HOSTS
from goppi.runs.results import TrialResult
from goppi.runs.suite_locks import try_lock
from goppi.runtimes.python import AgentSource, PythonRuntime
from goppi.runtimes.runtime import Runtime
from goppi.suites.active_run import is_answered
from goppi.suites.agents import require_prices, runtime_for
from goppi.suites.cases import ReadyCase, select_cases
from goppi.suites.choosing import CaseChoice, CaseKey
from goppi.suites.frozen import changed_conditions
from goppi.suites.journal import Baseline, Invalidated, Resumed, SuiteJournal, suite_ids
from goppi.suites.matrix_report import MatrixReport, find_suite_or_matrix
from goppi.suites.plan import Slot, SuiteOptions, SuitePlan
from goppi.suites.planning import make_plan
from goppi.suites.preparing import remove_kept_folders
from goppi.suites.reading import find_report
from goppi.suites.recording import check_recordings
from goppi.suites.results import SuiteReport
from goppi.suites.sandboxing import require_sandbox
from goppi.suites.scheduler import Executor, Scheduler, TrialGate
from goppi.suites.simulated_user import require_user_models
from goppi.suites.stub_periods import stub_period
from goppi.suites.tested_skills import engine_for, policy_for, settled
from goppi.suites.trial import TrialRunner
from goppi.suites.unusable_options import refuse_unusable, unused_model_keys
from goppi.suites.upkeep import close, end_interrupted, take_verdicts
from goppi.system.limits import allow_open_files
from goppi.system.process_scopes import ProcessOwner
from goppi.system.turns import MOST_IN_FLIGHT
from goppi.workspace.loading import is_current, load_policy
from goppi.workspace.scopes import stamp_of
from goppi.workspace.skills import read_skill

if TYPE_CHECKING:
    from goppi.suites.workers import WorkerPool

__all__ = ["Executor", "Suite", "worker_runner"]

_FILES_FOR_A_TRIAL = 16


class Suite:
    """A suite that is ready to run. Making one checks all that can be checked before anything is spent."""

    def __init__(
        self, engine: Engine, options: SuiteOptions, plan: SuitePlan | None = None, *, may_fork: bool = False
    ) -> None:
        """If this process has one thread and so `may_fork`, a Python agent runs in workers, for one call of `run`."""
        self.warnings: list[Problem] = unused_model_keys(engine.policy, options)
        refuse_unusable(engine.policy, options)
        options = options if plan else settled(engine.policy, options, self.warnings)
        self.engine = engine = engine_for(engine, options)
        self._is_new = plan is None
        self._cases = _chosen_cases(engine, options, plan, self.warnings)
        check_recordings(engine.policy, self._cases.values(), options)
        files = {str(file) for case in self._cases.values() for file in (case.spec.at.file, case.dataset) if file}
        self._stamps = {file: stamp_of(file) for file in files}
        self._workers = self._start_workers(options) if may_fork else None
        try:
            self._prepare(options, plan)
        except BaseException:
            self.close()
            raise

    def _prepare(self, options: SuiteOptions, plan: SuitePlan | None) -> None:
        engine = self.engine
        self.runtime: Runtime = self._workers.runtime if self._workers else runtime_for(engine, options)
        self.plan = plan or make_plan(engine, self._cases, self.runtime, options)
        if plan:
            plan.options = options
            self._refuse_changes()
        cases = self._cases.values()
        graders = [name for case in cases for name in case.spec.evaluator_ids()]
        require_prices(engine, self.runtime, {case.skill_id for case in cases}, options.max_cost, graders)
        users = (case.spec.user for case in cases)
        require_user_models(engine, users, is_capped=options.max_cost is not None, replays=bool(options.replay))
        if not options.temporal:  # Otherwise each worker proves its own.
            self.warnings += require_sandbox(engine.policy, cases, self.runtime, options)
        self._baseline = self._read_baseline(options.baseline) if options.baseline and not plan else None

    @classmethod
    def load(cls, engine: Engine, suite_id: str, *, may_fork: bool = False, **changes: Any) -> "Suite":
        """A suite that was started before. `changes` replace its options, such as `max_cost`."""
        plan = SuiteJournal.load(engine.store, suite_id).plan
        if plan.rescored_from:
            raise UsageError(f"{suite_id} holds the answers of {plan.rescored_from}, graded again. Resume that one.")
        if plan.runtime in HOSTS and not plan.installs_skills and any(case.skill_id for case in plan.cases):
            raise UsageError(
                f"goppi 0.1.0 began suite {suite_id} and gave {plan.runtime} the skill in another way, so more trials "
                "would not be comparable. Start a new suite with `goppi run`."
            )
        options = structs.replace(plan.options, **{"retry_errors": 0, **changes})
        if plan.model is None:  # 0.1.0 passed no model on to a user's agent.
            options.model = None
        for option, text in (("--runtime", options.runtime), ("--base-url", options.base_url)):
            if MASK in (text or ""):
                raise UsageError(f"The suite's {option} held a secret, which was not stored. Give {option} again.")
        return cls(engine, options, plan, may_fork=may_fork)

    def _start_workers(self, options: SuiteOptions) -> "WorkerPool | None":
        kind, _, reference = (options.runtime or self.engine.policy.settings.runtime or "").partition(":")
        if kind != "python" or not reference or options.temporal or options.overheard:
            if options.workers:
                raise UsageError(
                    "--workers is for a python: agent, without --temporal or the proxy. Use --concurrency."
                )
            return None
        from goppi.suites.workers import WorkerPool

        def open_agent() -> "tuple[TrialRunner, AgentSource]":
            runtime = runtime_for(self.engine, options)
            assert isinstance(runtime, PythonRuntime)
            self.engine.keeps_hash_key = True
            return TrialRunner(self.engine, runtime, self._cases, options), runtime.source

        allow_open_files(_FILES_FOR_A_TRIAL * options.trials_at_once)
        return WorkerPool(self.engine, options, reference, open_agent)

    def close(self) -> None:
        """Ends the workers of a suite that is not going to run."""
        if workers := self._workers:
            self._workers = None
            workers.close()

    def trial_runner(self) -> TrialRunner:
        return TrialRunner(self.engine, self.runtime, self._cases, self.plan.options)

    def run(
        self,
        on_start: Callable[[int], None] = lambda outstanding: None,
        on_result: Callable[[TrialResult], None] = lambda result: None,
        executor: Executor | None = None,
        gate: TrialGate | None = None,
    ) -> SuiteReport:
        """Runs the outstanding trials. After Ctrl-C it returns the report so far, which says how to go on."""
        with self._journal() as journal, self._resumable(), ProcessOwner(self.plan.suite_id).sole_copy():
            if not self._is_new:
                end_interrupted(self.engine, journal)
            slots = [slot for slot in self.plan.order() if self._is_outstanding(journal, slot)]
            on_start(len(slots))
            adapts = self.runtime.capabilities.calls_the_model and not (self.plan.options.concurrency or executor)
            at_once = MOST_IN_FLIGHT if adapts else self.plan.options.trials_at_once
            allow_open_files(_FILES_FOR_A_TRIAL * min(at_once, len(slots)))
            stubbing = stub_period(self.engine, self.plan.suite_id, self.runtime.name, self._cases.values())
            with hosting_trials(), stubbing, contextlib.closing(self._workers or self.trial_runner()) as here:
                self._workers = None
                Scheduler(journal, executor or here, slots, on_result, adapts=adapts, gate=gate).run()
            if not executor:
                remove_kept_folders(self.plan.suite_id)
            if journal.halted:
                end_interrupted(self.engine, journal)
            if slots and (changed := self._changed_midway()):
                journal.add(Invalidated(changed))
            self._is_new = False
            report = close(self.engine, journal)
        reviewed = take_verdicts(self.engine, report.suite_id) if report.counts["pending"] else None
        return reviewed or report

    @contextlib.contextmanager
    def _resumable(self) -> Iterator[None]:
        """Once the suite has begun, a store that fails leaves it incomplete, which is no fault of usage."""
        try:
            yield
        except (OSError, StoreError) as error:
            suite_id = self.plan.suite_id
            raise ProviderError(
                f"Suite {suite_id} was cut short. {describe_error(error).rstrip('.')}. Its finished trials are kept: "
                f"put that right, then run `goppi resume {suite_id}`."
            ) from error

    @contextlib.contextmanager
    def _journal(self) -> Iterator[SuiteJournal]:
        store, suite_id = self.engine.store, self.plan.suite_id
        with try_lock(store, suite_id) as is_ours:
            if not is_ours:
                raise UsageError(f"Suite {suite_id} is running in another process. Wait for it, or end that one.")
            if self._is_new:
                self.announce()
                journal = self._create_journal()
            else:
                journal = SuiteJournal.load(store, suite_id)
                journal.add(Resumed(self.plan.options))
            yield journal

    def store(self) -> None:
        """Records the suite ahead of `run`, once it has been announced, so that it can be resumed."""
        self._create_journal()
        self._is_new = False

    def _create_journal(self) -> SuiteJournal:
        journal = SuiteJournal.create(self.engine.store, self.plan)
        if self._baseline:
            journal.add(Baseline(self._baseline))
        return journal

    def announce(self) -> None:
        """Lets the hooks on `before_suite`, such as a check that the tests pass, refuse the suite."""
        if "before_suite" not in self.engine.index.events:
            return
        for skill_id in dict.fromkeys(case.skill_id for case in self.plan.cases):
            # An approval belongs to its run, so the same suite must ask in the same run when it is started again.
            run_id = f"before-suite-{fingerprint([self.plan.frozen, self.plan.trials, skill_id])[:12]}"
            decision = Run(self.engine, run_id, skill_id).emit("before_suite")
            if not decision.proceeds:
                raise Refused(f"Hook '{decision.hook_id}' refuses the suite. {decision.reason}")

    def _is_outstanding(self, journal: SuiteJournal, slot: Slot) -> bool:
        result = journal.result(slot)
        if result is None or result.status == "not_run" or result.code == "usage_limit":
            return True
        if result.status == "pending":
            return is_answered(self.engine, result.run_id or "", result.ticket)
        return result.status == "error" and self.plan.options.retry_errors > 0

    def _refuse_changes(self) -> None:
        missing = any((case.skill_id, case.case_id) not in self._cases for case in self.plan.cases)
        if changed := self._changed(self.engine.policy, self._cases) or ["fixture_version"] * missing:
            raise UsageError(
                f"{', '.join(changed)} changed since suite {self.plan.suite_id} began, so more trials would make it "
                "invalid. Undo the change, or start a new suite with `goppi run`."
            )

    def _changed_midway(self) -> list[str]:
        policy = self.engine.policy
        try:
            engine, cases = self.engine, self._cases
            if is_current(policy):  # A skill's other files have no stamps.
                skills = {name: read_skill(Path(skill.at.file)) for name, skill in policy.skills.items()}
                policy = structs.replace(policy, skills=skills)
            else:
                policy = policy_for(load_policy(policy.folder, hosts=policy.hosts, trusted=True), self.plan.options)
                engine = Engine(policy, engine.store)
                raise_on_errors(engine.problems)
            if any(stamp_of(file) != stamp for file, stamp in self._stamps.items()):
                cases = select_cases(engine, CaseChoice.of_plan(self.plan))
            changed = self._changed(policy, cases)
        except UsageError as error:
            return [f"the workspace changed midway and no longer loads ({error})"]
        return [f"{name} changed midway" for name in changed]

    def _changed(self, policy: Policy, cases: dict[CaseKey, ReadyCase]) -> list[str]:
        return changed_conditions(self.plan, policy, cases, self.runtime, self.plan.watched)

    def _read_baseline(self, reference: str) -> SuiteReport:
        report = find_report(self.engine, reference)
        if {case.case_id for case in report.cases if case.counted}.isdisjoint(case.case_id for case in self.plan.cases):
            raise UsageError(f"The baseline {reference} has none of these cases, so there is nothing to compare.")
        return structs.replace(report, baseline=None, cases=[structs.replace(case, trials=[]) for case in report.cases])


def _chosen_cases(
    engine: Engine, options: SuiteOptions, plan: SuitePlan | None, warnings: list[Problem]
) -> dict[CaseKey, ReadyCase]:
    if plan:
        return select_cases(engine, CaseChoice.of_plan(plan), warnings)
    choice = CaseChoice(skill_id=options.skill_id, patterns=options.cases, tags=options.tags, limit=options.limit)
    choice.skill_folder = options.skill_folder
    if options.failed:
        earlier = find_suite_or_matrix(engine, options.failed)
        gated = earlier.gated_suites if isinstance(earlier, MatrixReport) else [earlier]
        choice.among = frozenset(
            (case.skill_id, case.case_id)
            for suite in gated
            for case in suite.cases
            if case.counts["passed"] + case.counts["not_run"] < case.planned
        )
        if not choice.among:
            raise UsageError(f"No case of suite {options.failed} failed, so there is none to run again.")
    if cases := select_cases(engine, choice, warnings):
        if options.without_skill:  # Whether it fires says nothing then, and would pass for a difference that it makes.
            return {key: case for key, case in cases.items() if not case.checks_only_firing} or cases
        return cases
    raise UsageError("No case fits all of --case, --tag and --failed as they are given. Leave one out.")


def worker_runner(engine: Engine, suite_id: str, cwd: str) -> TrialRunner:
    """For a process that runs trials of a suite that another began. Raises `UsageError` if it is not fit to."""
    if suite_id not in suite_ids(engine.store):
        raise UsageError("its store does not have the suite. Give both the same `store: postgresql://...`.")
    plan = SuiteJournal.load(engine.store, suite_id).plan
    options = structs.replace(plan.options, cwd=cwd)
    engine = engine_for(engine, options)
    cases, runtime = select_cases(engine, CaseChoice.of_plan(plan)), runtime_for(engine, options)
    if differing := changed_conditions(plan, engine.policy, cases, runtime, plan.frozen):
        raise UsageError(f"its workspace differs in {', '.join(differing)}. Give it the same commit.")
    require_sandbox(engine.policy, cases.values(), runtime, options)
    return TrialRunner(engine, runtime, cases, options)
