"""Ends the run of a host's session. The host does not say how it went, so the status is read from the trace."""

from goppi.calls.run import Run
from goppi.core.records import Record


def end_session(run: Run) -> None:
    state = run.state
    if state.stop or state.open_tickets():
        run.end()
    elif state.response and not _has_unanswered_work(run):
        run.end(None if state.response.went_ahead else "unverified")
    elif state.prompt is None and state.response is None:
        run.end()
    elif failure := _provider_failure(run):
        run.end("error", failure.reason)
    else:
        run.end("unverified", "The last turn broke off before its answer.")


def _has_unanswered_work(run: Run) -> bool:
    """Whether the main agent has made a call since its last answer, as in a turn that no person's prompt began."""
    last = _last_of(run, "pre_response", "pre_tool_use")
    return last is not None and last.event == "pre_tool_use"


def _provider_failure(run: Run) -> Record | None:
    """The one that the last turn ended on."""
    last = _last_of(run, "on_user_prompt", "on_interrupt", "pre_tool_use")
    return last if last and last.status == "error" else None


def _last_of(run: Run, *events: str) -> Record | None:
    last = None
    for record in run.engine.log(run.run_id).records():
        last = record if record.event in events and record.agent_id is None else last
    return last
