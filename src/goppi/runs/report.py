"""Any run's report, whoever ran it: its outcome, its checks, and what each control did."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct, structs

from goppi.core.errors import UsageError, nearest
from goppi.core.records import Record
from goppi.core.spending import Spending
from goppi.core.state import RunState
from goppi.core.verdicts import Verdict
from goppi.engine.engine import Engine
from goppi.engine.hindsight import Hindsight, with_hindsight
from goppi.engine.stop_report import StopReport, stop_report
from goppi.runs.checks import HookDigest, RequiredCheck
from goppi.runs.results import Answer, Evaluation, TrialResult, read_evaluation
from goppi.runs.status import CUT_OFF, UNFINISHED, RunOutcome, outcome_of, status_label
from goppi.runs.suite_locks import is_known_idle

_EXIT_CODES = {"passed": 0, "completed": 0, "failed": 1}


class ControlUse(Struct, kw_only=True):
    hook_id: str
    kind: str
    applied: int
    """The events that it was asked about."""
    fired: dict[str, int]
    """Its decisions other than `allow`."""


class RunReport(Evaluation, kw_only=True):
    label: str = ""
    """What lists, pages and commands call it: its status, or a more telling word such as `stopped`."""
    response: str | None = None
    checks: list[RequiredCheck] = []
    controls: list[ControlUse] = []
    never_applied: list[str] = []
    never_fired: list[str] = []
    stop_report: StopReport | None = None

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES.get(self.status, 3)


def find_records(engine: Engine, run_id: str) -> list[Record]:
    """As they may be shown."""
    if not engine.store.has_run(run_id) or not (records := engine.records(run_id)):
        match = nearest(run_id, [run.run_id for run in engine.store.runs()][:2000], cutoff=0.8)
        hint = f"Did you mean '{match}'?" if match else "`goppi report` lists the latest."
        raise UsageError(f"There is no suite or run '{run_id}'. {hint}")
    return with_hindsight(engine.store, records)


def stream_records(engine: Engine, run_id: str) -> Iterator[Record]:
    with (log := engine.log(run_id)).noting_faults():
        yield from log.records()


def run_report(
    engine: Engine, run_id: str, records: Sequence[Record] | None = None, regraded: Evaluation | None = None
) -> RunReport:
    """Give the `records` if you have them, so that a long trace need not be read again."""
    records = records or find_records(engine, run_id)
    state, digest = engine.state(run_id), HookDigest(records)
    stored, now = regraded or read_evaluation(engine.store, run_id), engine.clock()
    if (
        state.trial
        and outcome_of(state, stored, now) == UNFINISHED
        and is_known_idle(engine.store, state.trial.suite_id)
    ):
        stored = read_evaluation(engine.store, run_id) or evaluation_of_trace(run_id, state, digest, CUT_OFF)
    outcome = structs.asdict(outcome_of(state, stored, now))
    evaluation = structs.replace(stored or evaluation_of_trace(run_id, state, digest), **outcome)
    report = explained(engine, evaluation, state, digest, records)
    report.label = status_label(state, stored, now)
    if regraded:  # The hooks on its answer were asked again, and the trace has only what they said at first.
        again = {check.evaluator for check in regraded.checks_made}
        report.checks = [
            each for each in report.checks if each.required_by.startswith("expected") or each.evaluator not in again
        ]
    report.controls = _control_uses(engine, records, digest)
    report.never_applied = [use.hook_id for use in report.controls if not use.applied]
    report.never_fired = [use.hook_id for use in report.controls if not use.fired]
    return Hindsight.among(engine.store, records).mask(report)


def explained(
    engine: Engine, evaluation: Evaluation, state: RunState, digest: HookDigest, records: Iterable[Record]
) -> RunReport:
    """The report without its controls. `records` are read only for a run that stopped short."""
    # A run that got over a refusal and ended well was not stopped.
    is_stopped = (state.stop or state.tickets or state.blocks) and evaluation.status not in ("passed", "completed")
    return RunReport(
        **structs.asdict(evaluation),
        response=evaluation.answers[-1].response if evaluation.answers else None,
        checks=digest.required_checks(evaluation, state, engine.policy),
        stop_report=stop_report(records, state, engine.clock()) if is_stopped else None,
    )


def evaluation_of_trace(
    run_id: str, state: RunState, digest: HookDigest, outcome: RunOutcome | None = None
) -> Evaluation:
    """For a run with no eval.json."""
    evaluation = Evaluation(
        **structs.asdict(outcome or outcome_of(state, None)),
        run_id=run_id,
        case_id=state.trial.case_id if state.trial else "",
        trial=state.trial.trial if state.trial else 0,
        suite_id=state.trial.suite_id if state.trial else None,
        skill_id=state.skills[0] if state.skills else None,
        answers=[Answer(response=state.response.response or "")] if state.response else [],
    )
    add_figures(evaluation, state, digest)
    if evaluation.cost is None and not evaluation.unpriced and state.end and state.end.total_cost:
        evaluation.cost = evaluation.known_cost = state.end.total_cost  # Another tool's trace may have only the total.
    return evaluation


def add_figures(evaluation: Evaluation, state: RunState, digest: HookDigest) -> None:
    checks = evaluation.checks_made
    set_cost(evaluation, paid_for(state), [check for check in checks if check.cost is None and not state.is_replay])
    evaluation.note_scores()
    evaluation.seconds = round(state.spent.seconds, 6)
    evaluation.model_calls, evaluation.tool_calls = state.spent.model_calls, state.spent.tool_calls
    evaluation.hook_blocks, evaluation.approvals, evaluation.models = state.blocks, len(state.tickets), state.models
    evaluation.judge_errors = digest.judge_errors + sum(check.code == "judge_error" for check in checks)
    evaluation.interventions, evaluation.is_replay = digest.interventions, state.is_replay


def paid_for(state: RunState) -> Spending:
    """A replay costs nothing. Its trace has the recorded prices, so that budgets decide as they did."""
    return Spending(has_cost=True, usage=state.spent.usage) if state.is_replay else state.spent


def set_cost(result: TrialResult, spent: Spending, unrecorded: Iterable[Verdict]) -> None:
    """`unrecorded` are checks whose cost is in no record: those with no known price, and those of a rescore."""
    paid = [check for check in unrecorded if check.usage or check.cost is not None]
    result.known_cost = round(spent.known_cost + sum(check.cost or 0 for check in paid), 10)
    result.unpriced = spent.unpriced or ("the judge" if any(check.cost is None for check in paid) else None)
    result.cost = result.known_cost if (spent.has_cost or paid) and not result.unpriced else None
    result.tokens = spent.usage.total_tokens + sum(check.usage.total_tokens for check in paid if check.usage)


def _control_uses(engine: Engine, records: Iterable[Record], digest: HookDigest) -> list[ControlUse]:
    """A hook with no objection leaves no vote, so today's policy says which events it was asked about."""
    state = RunState(str(engine.policy.root), [tracker for each in engine.bindings for tracker in each.trackers])
    applied: Counter[str] = Counter()
    for record in records:
        matching = {binding.hook.id for binding in engine.index.matching(record, record.facts, state)}
        applied.update(matching | {vote.hook_id for vote in record.votes})
        state.apply(record)
    kinds = {binding.hook.id: binding.hook.control or binding.kind for binding in engine.bindings}
    fired = digest.interventions
    return [
        ControlUse(hook_id=name, kind=kinds.get(name, "other"), applied=applied[name], fired=fired.get(name, {}))
        for name in dict.fromkeys([*kinds, *applied])
        if kinds.get(name) != "trace"
    ]
