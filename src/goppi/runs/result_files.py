"""result.md: what a run came to, and what was and was not verified."""

from collections.abc import Sequence

from goppi.core.masking import shorten
from goppi.core.policy import Policy
from goppi.core.records import Record
from goppi.core.state import RunState
from goppi.core.wording import counted, dollars, duration, fenced, inline
from goppi.engine.stop_report import StopReport, stop_report
from goppi.runs.checks import required_checks
from goppi.suites.results import Evaluation

_MAX_ANSWER_CHARACTERS = 65_536


def stop_of(evaluation: Evaluation, records: Sequence[Record], state: RunState) -> StopReport | None:
    """A run that got over a refusal and ended well was not stopped."""
    has_cause = state.stop or state.tickets or state.blocks
    return stop_report(records, state) if has_cause and evaluation.status not in ("passed", "completed") else None


def spending_line(evaluation: Evaluation) -> str:
    calls = f"{counted(evaluation.model_calls, 'model call')}, {counted(evaluation.tool_calls, 'tool call')}"
    hooks = f"{counted(evaluation.hook_blocks, 'block')}, {counted(evaluation.approvals, 'approval')}"
    return f"Cost {dollars(evaluation.cost)}; {duration(evaluation.seconds)}; {calls}; {hooks}."


def result_markdown(evaluation: Evaluation, records: Sequence[Record], state: RunState, policy: Policy) -> str:
    skill = f"Skill {inline(evaluation.skill_id)}. " if evaluation.skill_id else ""
    case = f"Case {inline(evaluation.case_id)}, trial {evaluation.trial}. " if evaluation.suite_id else ""
    parts = [f"# Run {inline(evaluation.run_id)}: {evaluation.status}", f"{skill}{case}{spending_line(evaluation)}"]
    if evaluation.reason:
        parts.append(fenced(evaluation.reason))
    checks = [
        f"- {inline(check.evaluator)} ({inline(check.required_by)}): **{check.outcome}**"
        + "".join(f"\n  - {inline(detail, 1000)}" for detail in check.details())
        for check in required_checks(evaluation, records, state, policy)
    ]
    parts += ["## Checks", "\n".join(checks) or "No check applies to this run, so nothing was verified."]
    if stop := stop_of(evaluation, records, state):
        parts.append(f"## Stop report: {stop.condition.replace('_', ' ')}")
        for title, lines in stop.sections().items():
            parts += [f"### {title}", "\n".join(f"- {inline(line, 1000)}" for line in lines)]
    for turn, answer in enumerate(evaluation.answers, 1):
        title = f"## Answer {turn}" if len(evaluation.answers) > 1 else "## Answer"
        parts += [title, fenced(shorten(answer.response, _MAX_ANSWER_CHARACTERS))]
    return "\n\n".join(parts) + "\n"
