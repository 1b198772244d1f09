"""Any run's report, whoever ran it: its outcome, its checks, and what each control did."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Sequence

import msgspec
from msgspec import Struct, structs

from goppi.core.errors import GoppiError, UsageError, nearest
from goppi.core.records import Record, decode_record
from goppi.core.state import RunState
from goppi.engine.engine import Engine
from goppi.engine.stop_report import StopReport
from goppi.runs.checks import RequiredCheck, required_checks
from goppi.runs.result_files import result_markdown, stop_of
from goppi.suites.active_run import waiting
from goppi.suites.ending import add_figures, interventions
from goppi.suites.grading import RunOutcome, outcome_of_checks, refused
from goppi.suites.reading import load_report, resolve_suite
from goppi.suites.results import STATUSES, Answer, Evaluation

_EXIT_CODES = {"passed": 0, "completed": 0, "failed": 1}


class ControlUse(Struct, kw_only=True):
    hook_id: str
    kind: str
    applied: int
    """The events that it was asked about."""
    fired: dict[str, int]
    """Its decisions other than `allow`."""


class RunReport(Evaluation, kw_only=True):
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
    if not engine.store.has_run(run_id) or not (records := engine.records(run_id)):
        match = nearest(run_id, [run.run_id for run in engine.store.runs()][:2000], cutoff=0.8)
        hint = f"Did you mean '{match}'?" if match else "`goppi report` lists the latest."
        raise UsageError(f"There is no suite or run '{run_id}'. {hint}")
    return records


def first_prompt(engine: Engine, run_id: str) -> str:
    """For a list of runs, so only the trace's start is read, and a damaged one is just left blank."""
    with contextlib.suppress(GoppiError):
        for line in itertools.islice(engine.store.trace(run_id).lines(), 20):
            if prompt := decode_record(line).prompt:
                return prompt
    return ""


def run_report(engine: Engine, run_id: str) -> RunReport:
    return report_and_records(engine, run_id)[0]


def report_and_records(engine: Engine, run_id: str) -> tuple[RunReport, list[Record]]:
    """With the records that it was made from, so that a long trace need not be read again."""
    state = engine.state(run_id)
    if state.trial and state.tickets and resolve_suite(engine, state.trial.suite_id):
        load_report(engine, state.trial.suite_id)  # It takes in a verdict that a person has given since.
    records, state = find_records(engine, run_id), engine.state(run_id)
    stored = engine.store.read_file(run_id, "eval.json")
    try:
        evaluation = msgspec.json.decode(stored or b"", type=Evaluation)
    except msgspec.DecodeError:  # No suite ran it, so its trace is all there is.
        evaluation = _from_trace(run_id, records, state)
    controls = control_uses(engine, records)
    report = RunReport(
        **structs.asdict(evaluation),
        response=evaluation.answers[-1].response if evaluation.answers else None,
        checks=required_checks(evaluation, records, state, engine.policy),
        controls=controls,
        never_applied=[use.hook_id for use in controls if not use.applied],
        never_fired=[use.hook_id for use in controls if not use.fired],
        stop_report=stop_of(evaluation, records, state),
    )
    return report, records


def write_result(engine: Engine, run_id: str) -> None:
    """For a run that a host or the user's own code drives, so that its trace is all there is."""
    records, state = engine.records(run_id), engine.state(run_id)
    text = result_markdown(_from_trace(run_id, records, state), records, state, engine.policy)
    engine.store.write_file(run_id, "result.md", text.encode())


def control_uses(engine: Engine, records: Sequence[Record]) -> list[ControlUse]:
    """A hook with no objection leaves no vote, so today's policy says which events it was asked about."""
    state = RunState(str(engine.policy.root), [tracker for each in engine.bindings for tracker in each.trackers])
    applied: Counter[str] = Counter()
    for record in records:
        matching = {binding.hook.id for binding in engine.index.matching(record, record.facts, state)}
        applied.update(matching | {vote.hook_id for vote in record.votes})
        state.apply(record)
    kinds = {binding.hook.id: binding.hook.control or binding.kind for binding in engine.bindings}
    fired = interventions(records)
    return [
        ControlUse(hook_id=name, kind=kinds.get(name, "other"), applied=applied[name], fired=fired.get(name, {}))
        for name in dict.fromkeys([*kinds, *applied])
        if kinds.get(name) != "trace"
    ]


def _from_trace(run_id: str, records: Sequence[Record], state: RunState) -> Evaluation:
    outcome = _outcome_of_trace(state)
    evaluation = Evaluation(
        run_id=run_id,
        case_id=state.trial.case_id if state.trial else "",
        trial=state.trial.trial if state.trial else 0,
        suite_id=state.trial.suite_id if state.trial else None,
        skill_id=state.skills[0] if state.skills else None,
        status=outcome.status,
        reason=outcome.reason,
        code=outcome.code,
        ticket=outcome.ticket,
        answers=[Answer(response=state.response.response or "")] if state.response else [],
    )
    add_figures(evaluation, records, state)
    if evaluation.cost is None and not evaluation.unpriced and state.end and state.end.total_cost:
        evaluation.cost = evaluation.known_cost = state.end.total_cost  # Another tool's trace may have only the total.
    return evaluation


def _outcome_of_trace(state: RunState) -> RunOutcome:
    if state.stop:
        return refused(state.stop, state.stop)
    if tickets := state.open_tickets():
        return waiting(tickets[0].id)
    for last in filter(None, (state.end, state.response)):
        if not last.went_ahead:
            return refused(last, last)
    if state.end and (status := next((each for each in STATUSES if each == state.end.status != "passed"), None)):
        return RunOutcome(status, state.end.reason or "")
    if state.end is None and state.response is None:
        return RunOutcome("unverified", "The run has not ended.", "unfinished")
    outcome = outcome_of_checks([], state)
    return (
        RunOutcome("passed")
        if outcome.status == "completed" and state.end and state.end.status == "passed"
        else outcome
    )
