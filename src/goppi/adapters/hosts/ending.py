"""Ends the run of a host's session. The host does not say how it went, so the status is read from the trace."""

from collections.abc import Sequence

from goppi.calls.run import Run
from goppi.core.records import Record


def end_session(run: Run) -> None:
    state = run.state
    if state.stop or state.open_tickets():
        run.end()
    elif state.response and not has_unanswered_work(run.records()):
        run.end(None if state.response.went_ahead else "unverified")
    elif state.prompt is None and state.response is None:
        run.end()
    elif failure := _provider_failure(run):
        run.end("error", failure.reason)
    else:
        run.end("unverified", "The last turn broke off before its answer.")


def has_unanswered_work(records: Sequence[Record]) -> bool:
    """Whether the main agent has made a call since its last answer, as in a turn that no person's prompt began."""
    own = (each.event for each in reversed(records) if each.agent_id is None)
    return next((name for name in own if name in ("pre_response", "pre_tool_use")), None) == "pre_tool_use"


def _provider_failure(run: Run) -> Record | None:
    """The one that the last turn ended on."""
    marks = ("on_user_prompt", "on_interrupt", "pre_tool_use")
    last = next((each for each in reversed(run.records()) if each.event in marks and each.agent_id is None), None)
    return last if last and last.status == "error" else None
