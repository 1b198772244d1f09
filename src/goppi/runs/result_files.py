"""Writes a run's eval.json, and its result.md: what it came to, and what was and was not verified."""

from msgspec import structs

from goppi.calls.run import Run
from goppi.core.masking import MAX_TEXT_CHARACTERS, shorten
from goppi.core.state import RunState
from goppi.core.wording import counted, dollars, duration, fenced, inline
from goppi.engine.engine import Engine
from goppi.engine.hindsight import Hindsight
from goppi.runs.checks import HookDigest
from goppi.runs.report import RunReport, add_figures, evaluation_of_trace, explained, stream_records
from goppi.runs.results import Answer, Evaluation, write_evaluation
from goppi.runs.status import RunOutcome

_MAX_ANSWER_CHARACTERS = 65_536
_MAX_REASON_CHARACTERS = 2000
_MAX_RESPONSE_CHARACTERS = 1_000_000


def store_outcome(run: Run, evaluation: Evaluation, outcome: RunOutcome, state: RunState) -> None:
    """For a run that goppi drives. Completes `evaluation` and writes both files."""
    engine, digest = run.engine, HookDigest(stream_records(run.engine, run.run_id))
    if outcome.status != "pending":
        engine.originals.erase(run.run_id)
    evaluation.status, evaluation.code, evaluation.ticket = outcome.status, outcome.code, outcome.ticket
    reason = "\n".join([outcome.reason, *digest.unstubbed]) if outcome.status == "failed" else outcome.reason
    evaluation.reason = shorten(run.mask(reason), _MAX_REASON_CHARACTERS) if reason else ""
    add_figures(evaluation, state, digest)
    if len(evaluation.answers) > 1:  # The last was masked with all that the run knows.
        hindsight = _hindsight(engine, run.run_id)
        evaluation.answers = [_masked_again(each, hindsight) for each in evaluation.answers]
    for answer in evaluation.answers:
        _cut_to_size(answer)
    _write_markdown(engine, run.run_id, evaluation, state, digest)
    write_evaluation(engine.store, run.run_id, evaluation)


def write_result(engine: Engine, run_id: str) -> None:
    """For a run that a host or the user's own code drives, so that its trace is all there is."""
    state, digest = engine.state(run_id), HookDigest(stream_records(engine, run_id))
    _write_markdown(engine, run_id, evaluation_of_trace(run_id, state, digest), state, digest)


def _write_markdown(engine: Engine, run_id: str, evaluation: Evaluation, state: RunState, digest: HookDigest) -> None:
    hindsight = _hindsight(engine, run_id)
    records = map(hindsight.mask, stream_records(engine, run_id))
    report = hindsight.mask(explained(engine, evaluation, state, digest, records))
    engine.store.write_file(run_id, "result.md", result_markdown(report).encode())


def _hindsight(engine: Engine, run_id: str) -> Hindsight:
    """Most runs meet no secret, and their traces need not be read again."""
    secrets = engine.log(run_id).secrets
    return Hindsight.of(engine.store, run_id) if secrets or secrets.has_unseen else Hindsight(engine.store, [])


def _masked_again(answer: Answer, hindsight: Hindsight) -> Answer:
    masked = hindsight.mask(answer)
    masked.masked = answer.masked or masked.response != answer.response
    return masked


def _cut_to_size(answer: Answer) -> None:
    """The checks have seen it whole."""
    kept = shorten(answer.response, _MAX_RESPONSE_CHARACTERS)
    answer.response, answer.masked = kept, answer.masked or kept != answer.response
    answer.checks = [
        structs.replace(check, reason=shorten(check.reason, MAX_TEXT_CHARACTERS)) for check in answer.checks
    ]


def spending_line(evaluation: Evaluation) -> str:
    calls = f"{counted(evaluation.model_calls, 'model call')}, {counted(evaluation.tool_calls, 'tool call')}"
    hooks = f"{counted(evaluation.hook_blocks, 'block')}, {counted(evaluation.approvals, 'hold')}"
    replay = " This is a replay of recorded model replies." * evaluation.is_replay
    if evaluation.is_replay and not evaluation.model_calls:
        replay += " None of them is the agent's, which sent no model request through goppi."
    return f"Cost {dollars(evaluation.cost)}; {duration(evaluation.seconds)}; {calls}; {hooks}.{replay}"


def result_markdown(report: RunReport) -> str:
    skill = f"Skill {inline(report.skill_id)}. " if report.skill_id else ""
    case = f"Case {inline(report.case_id)}, trial {report.trial}. " if report.suite_id else ""
    parts = [f"# Run {inline(report.run_id)}: {report.status}", f"{skill}{case}{spending_line(report)}"]
    if report.reason:
        parts.append(fenced(report.reason))
    checks = [
        f"- {inline(check.evaluator)} ({inline(check.required_by)}): **{check.outcome}**"
        + "".join(f"\n  - {inline(detail, 1000)}" for detail in check.details())
        for check in report.checks
    ]
    parts += ["## Checks", "\n".join(checks) or "No check applies to this run, so nothing was verified."]
    if stop := report.stop_report:
        parts.append(f"## Stop report: {stop.condition.replace('_', ' ')}")
        for title, lines in stop.sections().items():
            parts += [f"### {title}", "\n".join(f"- {inline(line, 1000)}" for line in lines)]
    for turn, answer in enumerate(report.answers, 1):
        title = f"## Answer {turn}" if len(report.answers) > 1 else "## Answer"
        parts += [title, fenced(shorten(answer.response, _MAX_ANSWER_CHARACTERS))]
    return "\n\n".join(parts) + "\n"
