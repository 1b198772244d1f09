"""Why a run stopped short: what was done, what blocked it and what is needed. No model is asked."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from goppi.core.records import Record
from goppi.core.state import RunState
from goppi.core.text import one_line
from goppi.engine.claims import cause_of, why_stopped
from goppi.engine.history import ASK_TOOL, History, describe

StopCondition = Literal[
    "repeated_failure",
    "no_new_evidence",
    "missing_input",
    "outside_permission",
    "needs_person",
    "budget",
    "failed_check",
]

_MOST_LINES = 15
_BY_CODE: dict[str | None, StopCondition] = {
    "missing_input": "missing_input",
    "path_not_found": "missing_input",
    "schema_drift": "failed_check",
    "unverified": "failed_check",
    "step_failed": "failed_check",
}
_NEEDED: dict[StopCondition, str] = {
    "repeated_failure": "Remove the cause of the failure, or tell the agent another way.",
    "no_new_evidence": "Tell the agent where else to look, or that what it seeks does not exist.",
    "missing_input": "Provide what is missing.",
    "outside_permission": "Permit the action, do it yourself, or tell the agent another way.",
    "needs_person": "A person has to answer.",
    "budget": "Grant more budget, or narrow the task.",
    "failed_check": "Correct the work so that the check passes.",
}


class StopReport(Struct, kw_only=True):
    run_id: str
    condition: StopCondition
    code: str | None
    hook_id: str | None
    done: list[str]
    blocked: str
    failures: list[str]
    needed: str
    remaining: list[str]
    ticket: str | None

    def sections(self) -> dict[str, list[str]]:
        """Plain lines by heading. They hold an agent's text: escape them for wherever they are shown."""
        return {
            "What was done": self.done or ["Nothing yet."],
            "What blocked it": [self.blocked, *self.failures],
            "What is needed": [self.needed, *self.remaining],
        }

    def text(self) -> str:
        body = (f"{title}:\n" + "\n".join(f"- {line}" for line in lines) for title, lines in self.sections().items())
        return "\n".join([f"Run {self.run_id} stopped: {self.condition.replace('_', ' ')}.", *body])


def stop_report(records: Iterable[Record], state: RunState, now: datetime | None = None) -> StopReport | None:
    """None unless the run is stopped, waits for a person, or came to an end on an action that was refused."""
    history, now = History(records, state), now or datetime.now(UTC)
    waiting = [history.asked[ticket.id] for ticket in state.open_tickets(now) if ticket.id in history.asked]
    has_given_up = state.end is not None or state.response is not None
    cause = state.stop or next(reversed(waiting), None) or (history.last_refusal if has_given_up else None)
    if cause is None:
        return None
    condition, action = _condition(cause), describe(cause, state.root)
    ticket = cause.ticket if cause in waiting else None
    why = why_stopped(cause, state, now) if cause is state.stop else cause_of(cause.reason)
    return StopReport(
        run_id=cause.run_id,
        condition=condition,
        code=cause.code,
        hook_id=cause.hook_id,
        done=_latest(history.done()),
        blocked=f"{action}: {one_line(why or cause.decision, 1000)}",
        failures=_latest([line for line in history.failed() if one_line(cause.reason or "", 240)[:60] not in line]),
        needed=f"{_NEEDED[condition]} {_how_to_go_on(cause, ticket, state)}".strip(),
        remaining=history.remaining()[:_MOST_LINES],
        ticket=ticket,
    )


def _condition(cause: Record) -> StopCondition:
    if cause.code == "stuck_loop":
        return "repeated_failure" if " fail" in (cause.reason or "") else "no_new_evidence"
    if "budget" in (cause.code or "") or any(vote.override for vote in cause.votes):
        return "budget"
    if cause.tool_name == ASK_TOOL or cause.decision == "require_human_review":
        return "needs_person"
    is_about_work = cause.event in ("pre_response", "post_step") or cause.decision == "rewrite"
    return _BY_CODE.get(cause.code, "failed_check" if is_about_work else "outside_permission")


def _how_to_go_on(cause: Record, ticket: str | None, state: RunState) -> str:
    if ticket and cause.tool_name == ASK_TOOL:
        return f'Run `goppi approvals answer {ticket} "YOUR ANSWER"`.'
    if ticket:
        return f"See `goppi approvals show {ticket}`, then approve or reject it."
    if state.start and state.start.workflow:
        return f"Then run {f'`goppi lift {cause.run_id}` and ' * bool(state.stop)}`goppi resume {cause.run_id}`."
    if state.stop:
        return f"Then {'send a new prompt, or ' * cause.stops_until_prompt}run `goppi lift {cause.run_id}`."
    return ""


def _latest(lines: list[str]) -> list[str]:
    extra = len(lines) - _MOST_LINES
    return lines if extra <= 1 else [f"({extra} earlier ones are in the trace)", *lines[-_MOST_LINES:]]
