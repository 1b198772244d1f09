"""Ends the run of a host's session. The host does not say how it went, so the status is read from the trace."""

from goppi.calls.run import Run
from goppi.core.records import Record


def end_session(run: Run) -> None:
    state = run.state
    if state.stop or state.open_tickets(run.engine.clock()):
        run.end()
    elif state.response and not state.has_called_since_answer:
        run.end(None if state.response.went_ahead else "unverified", "\n".join(state.unverified.values()) or None)
    elif state.prompt is None and state.response is None:
        run.end()
    elif failure := provider_failure(run):
        run.end("error", failure.reason)
    else:
        run.end("unverified", "The last turn broke off before its answer.")


def provider_failure(run: Run) -> Record | None:
    """The one that the last turn ended on."""
    last = None
    for record in run.engine.log(run.run_id).records():
        if record.event in ("on_user_prompt", "on_interrupt", "pre_tool_use") and record.agent_id is None:
            last = record
    return last if last and last.status == "error" else None
