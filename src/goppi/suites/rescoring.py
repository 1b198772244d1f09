"""Grades stored answers with today's evaluators. The result is a new suite or matrix; the old one stays as it is."""

import contextlib
import functools
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from msgspec import structs

from goppi.core.evaluation import BUILT_IN_EVALUATORS, Sample
from goppi.core.events import Event
from goppi.core.gaps import NOT_KEPT, has_gaps, is_cut
from goppi.core.masking import Masker, encode
from goppi.core.records import decode_record
from goppi.core.state import RunState
from goppi.core.verdicts import Verdict
from goppi.engine.engine import Engine
from goppi.evaluators.subjects import NotKept
from goppi.recordings.client import TrialReplies
from goppi.runs.report import paid_for, set_cost
from goppi.runs.results import Answer, Evaluation, TrialResult, read_evaluation, write_evaluation
from goppi.runs.status import RunOutcome
from goppi.suites import workdirs
from goppi.suites.cases import ReadyCase, select_cases
from goppi.suites.choosing import CaseChoice
from goppi.suites.columns import load_matrix_plan, new_matrix_id, store_matrix_plan
from goppi.suites.dialogue import as_played, ending_checks
from goppi.suites.frozen import check_files_version, fixture_version, policy_version
from goppi.suites.grading import ask_oracles, grade, masked, trial_outcome
from goppi.suites.journal import Attempt, Invalidated, SuiteJournal, new_suite_id
from goppi.suites.matrix_report import MatrixReport, load_matrix
from goppi.suites.plan import Slot, SuitePlan
from goppi.suites.planning import make_gates
from goppi.suites.preparing import NotPrepared, Preparer
from goppi.suites.results import SuiteReport
from goppi.suites.sandboxing import require_sandbox, sandbox_use, terms_of
from goppi.suites.skill_delivery import SkillSupplier
from goppi.suites.start_states import state_after
from goppi.suites.tested_skills import engine_for
from goppi.suites.upkeep import close


def rescore_matrix(engine: Engine, matrix_id: str, no_sandbox: bool = False, judge: str | None = None) -> MatrixReport:
    old = load_matrix_plan(engine.store, matrix_id)
    new = structs.replace(old, matrix_id=new_matrix_id(), rescored_from=old.rescored_from or matrix_id, columns=[])
    for column in old.columns:
        suite = rescore(engine, column.suite_id, no_sandbox, judge, new.matrix_id)
        new.columns.append(structs.replace(column, suite_id=suite.suite_id))
    store_matrix_plan(engine.store, new)
    return load_matrix(engine, new.matrix_id)


def rescore(
    engine: Engine, suite_id: str, no_sandbox: bool = False, judge: str | None = None, matrix_id: str | None = None
) -> SuiteReport:
    """The new suite belongs to `matrix_id`, or stands alone."""
    old = SuiteJournal.load(engine.store, suite_id)
    if old.plan.rescored_from:
        return rescore(engine, old.plan.rescored_from, no_sandbox, judge, matrix_id)
    old.plan.options.judge = judge or old.plan.options.judge
    engine = engine_for(engine, old.plan.options)
    cases = select_cases(engine, CaseChoice.of_plan(old.plan))
    current = [cases.get((each.skill_id, each.case_id)) for each in old.plan.cases]
    skills = list(dict.fromkeys(case.skill_id for case in old.plan.cases))
    options = structs.replace(old.plan.options, baseline=None, no_sandbox=no_sandbox or old.plan.options.no_sandbox)
    options = structs.replace(options, matrix_id=matrix_id) if matrix_id else structs.replace(options, column=None)
    require_sandbox(engine.policy, list(filter(None, current)), None, options)
    use = sandbox_use(engine.policy, list(filter(None, current)), None, options)
    versions = {
        "fixture_version": fixture_version(list(filter(None, current))),
        "policy_version": policy_version(engine.policy),
        "check_files": check_files_version(engine.policy, list(filter(None, current))),
    }
    plan = structs.replace(
        old.plan,
        suite_id=new_suite_id(),
        started=datetime.now(UTC),
        rescored_from=suite_id,
        cases=[
            structs.replace(planned, scores=case.score_names(engine.evaluators) if case else [])
            for planned, case in zip(old.plan.cases, current, strict=True)
        ],
        options=options,
        gates=make_gates(engine.policy, skills, options),
        frozen=old.plan.frozen | versions,
        sandbox=use if use.is_off and not old.plan.sandbox.is_off else old.plan.sandbox,
    )
    supplier = SkillSupplier(engine.policy, plan.runtime, options.without_skill)
    preparer = Preparer(engine.policy, plan.suite_id, supplier.copies_for)

    has_same_fixtures = old.plan.frozen.get("fixture_version") == versions["fixture_version"]

    def regraded(slot: Slot) -> TrialResult:
        case = current[slot[0]]
        is_same_task = case is not None and case.task_hash == plan.cases[slot[0]].task_hash
        now, before = case.check_hashes(engine.policy) if case else {}, plan.cases[slot[0]].check_hashes
        unchanged = {key for key in now if now[key] == before.get(key) or (not before and has_same_fixtures)}
        return _regraded(engine, plan, old.attempts[slot][-1], case if is_same_task else None, unchanged, preparer)

    with contextlib.closing(preparer), ThreadPoolExecutor(options.trials_at_once) as pool:
        results = list(pool.map(regraded, old.attempts))
    journal = SuiteJournal.create(engine.store, plan)
    for (slot, attempts), result in zip(old.attempts.items(), results, strict=True):
        for attempt in (*attempts[:-1], result):
            journal.add(Attempt(slot[0], attempt, old.elapsed))
    if old.invalid_because:
        journal.add(Invalidated(old.invalid_because))
    return close(engine, journal)


def _regraded(
    engine: Engine,
    plan: SuitePlan,
    result: TrialResult,
    case: ReadyCase | None,
    unchanged: set[str],
    preparer: Preparer,
) -> TrialResult:
    if result.status not in ("passed", "failed", "unverified"):
        return result
    run_id = result.run_id or ""
    evaluation = read_evaluation(engine.store, run_id)
    if evaluation is None or case is None:
        reason = "Its run was removed." if case else "Its case was removed, or asks something else now."
        return structs.replace(result, status="unverified", reason=reason, code="cannot_rescore")
    state = engine.state(run_id)
    case = as_played(case, evaluation.answers)
    if len(evaluation.answers) == len(case.turns) and not state.stop and not _was_refused_for_good(state):
        try:
            outcome = _Regrading(engine, case, plan, state, unchanged).outcome(evaluation, preparer)
        except NotPrepared as error:
            outcome = RunOutcome("error", Masker().text(str(error)), error.code)
        evaluation.status, evaluation.reason, evaluation.code = outcome.status, outcome.reason, outcome.code
        evaluation.judge_errors = sum(check.code == "judge_error" for check in evaluation.checks_made)
        evaluation.note_scores()
        set_cost(evaluation, paid_for(state), evaluation.checks_made)
    evaluation.suite_id = plan.suite_id
    write_evaluation(engine.store, run_id, evaluation, plan.suite_id)
    engine.forget(run_id)
    return evaluation.as_result()


def _was_refused_for_good(state: RunState) -> bool:
    """By a person, or by a hook that asks no evaluator."""
    return any(
        not record.went_ahead and (record.code == "rejected" or record.hook_id not in record.facts.verdicts)
        for record in filter(None, (state.response, state.end))
    )


class _Regrading:
    def __init__(self, engine: Engine, case: ReadyCase, plan: SuitePlan, state: RunState, unchanged: set[str]) -> None:
        """`unchanged` are the keys of `expected` that ask what they asked at the first grading."""
        self._unchanged = unchanged
        self._engine, self._case, self._runtime, self._state = engine, case, plan.runtime, state
        self._sandbox = terms_of(case, plan.options)
        self._masker = Masker()
        last = list(filter(None, (state.response, state.end)))
        self._was_reviewed = any(record.ticket for record in last)
        self._hooks_verdicts = [each for record in last for given in record.facts.verdicts.values() for each in given]

    def outcome(self, evaluation: Evaluation, preparer: Preparer) -> RunOutcome:
        for turn, answer in enumerate(evaluation.answers):
            workdir = workdirs.create(workdirs.scratch_folder())
            try:
                preparer.prepare(self._case, workdir, self._sandbox)
                workdirs.fill(workdir, None, answer.files)
                workdirs.fill(workdir, None, dict.fromkeys(answer.files_not_kept, ""))
                sample = self._sample(evaluation.run_id or "", answer, workdir)
                changes = workdirs.ChangedFiles(answer.files, answer.files_not_kept)
                case = preparer.as_graded(self._case)
                checks = grade(self._engine, case, turn, sample, answer.records[0], changes, self._runtime)
                checks += self._hooks_checks(sample, is_last=answer is evaluation.answers[-1])
                checks += ending_checks(answer, turn)
            finally:
                workdirs.remove(workdir)
            known = [self._as_far_as_known(check, checks[:index], answer) for index, check in enumerate(checks)]
            answer.checks = [masked(check, self._masker) for check in known]
        # What the hooks could not check in mid-run stays unchecked. Those on the answer have been asked again.
        last = [vote.hook_id for record in (self._state.response, self._state.end) if record for vote in record.votes]
        unchecked = {hook: why for hook, why in self._state.unverified.items() if hook not in last}
        return trial_outcome(evaluation.answers, unchecked, self._was_reviewed or bool(evaluation.checks_made))

    def _sample(self, run_id: str, answer: Answer, workdir: str) -> Sample:
        """The run as it stood at this answer, moved to the rebuilt work directory."""
        old, new = (encode(root)[1:-1] for root in (self._state.root, workdir))
        lines = list(self._engine.store.trace(run_id).lines())[: answer.records[1]]
        records = [decode_record(line.replace(old, new)) for line in lines]
        event = Event(event="pre_response", run_id=run_id, skill_id=self._case.skill_id, response=answer.response)
        prompt = next((record.prompt for record in reversed(records) if record.event == "on_user_prompt"), None)
        sample = structs.replace(self._engine.sample(event), root=Path(workdir), records=lambda: records, input=prompt)
        sample.is_stored, sample.files_not_kept = answer.masked, answer.files_not_kept
        sample.sandbox = self._sandbox
        sample.task_state = functools.partial(state_after, self._case.start_state, answer.state_changes)
        sample.replies = TrialReplies(self._engine.store, run_id, Masker, None, is_graded_again=True)
        return sample

    def _hooks_checks(self, sample: Sample, is_last: bool) -> list[Verdict]:
        answered = [record for record in sample.records() if record.event == "pre_response" and not record.agent_id]
        checks: list[Verdict] = []
        for record in (*answered[-1:], *([self._state.end] if is_last and self._state.end else ())):
            if not (record.ticket and record.went_ahead):
                checks += ask_oracles(self._engine, record, record.facts, self._state, sample)
        return checks

    def _as_far_as_known(self, check: Verdict, before: list[Verdict], answer: Answer) -> Verdict:
        """`answer.checks` are still those of the first grading, which saw the work whole and unmasked."""
        if check.needs_review and not self._was_reviewed:
            return structs.replace(check, verdict="not_evaluated", needs_review=False)
        evidence = check.evidence or {}
        if check.code != NOT_KEPT and not self._read_a_partial_copy(check, answer):
            return check
        looks_right = evidence.get("looks_right") if check.code == NOT_KEPT else not check.failed
        first = self._first_verdict(check, sum(each.evaluator == check.evaluator for each in before), answer)
        if first and looks_right in (None, not first.failed):
            return structs.replace(first, usage=check.usage, cost=check.cost)
        reason = check.reason if check.code == NOT_KEPT else str(NotKept("Part of this work"))
        return structs.replace(check, verdict="not_evaluated", reason=reason, code=NOT_KEPT)

    def _read_a_partial_copy(self, check: Verdict, answer: Answer) -> bool:
        """For the checks that cannot tell so themselves. A mask hides nothing that a judge would have seen."""
        reads_it_all = check.evaluator in BUILT_IN_EVALUATORS or self._engine.evaluators.asks_judge(check.evaluator)
        if answer.masked and is_cut(answer.response) and (reads_it_all or "sources" in (check.evidence or {})):
            return True
        if "files_hash" in (check.evidence or {}):
            return bool(answer.files_not_kept) or (answer.masked and any(map(has_gaps, answer.files.values())))
        reads_notes = check.evaluator in ("preserve_frontmatter", "preserve_wikilinks")
        return reads_notes and check.failed and (answer.masked or bool(answer.files_not_kept))

    def _first_verdict(self, check: Verdict, position: int, answer: Answer) -> Verdict | None:
        """What this very check found at the first grading. Several checks may have one name."""
        earlier = [old for old in (*answer.checks, *self._hooks_verdicts) if old.evaluator == check.evaluator]
        if position >= len(earlier):
            return None
        version = (check.evidence or {}).get("version")
        is_same = (
            version == (earlier[position].evidence or {}).get("version")
            if version
            else check.evaluator in self._unchanged
        )
        return earlier[position] if is_same else None
