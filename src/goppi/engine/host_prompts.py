"""Records what a person answered at a host's own prompt. No host says so, but what happens next shows it."""

from goppi.core.events import Event
from goppi.core.records import Record, TicketAnswer
from goppi.core.state import RunState, call_name
from goppi.engine.commit import plain_record

_AGENT_WENT_ON = frozenset({"pre_model_call", "pre_response", "on_interrupt", "on_user_prompt", "on_agent_stop"})
_REASONS: dict[TicketAnswer, str] = {
    "approve": "At the host's own prompt.",
    "reject": "At the host's own prompt: the call did not run.",
}


def answers_shown_by(record: Record, state: RunState) -> list[tuple[Record, TicketAnswer]]:
    """The calls that the host asked about and that `record` settles, each with its answer."""
    if record.event == "post_tool_use":
        asked = state.asked_in_host.get(call_name(record))
        return [(asked, "approve" if record.status in (None, "ok", "error") else "reject")] if asked else []
    if record.event not in _AGENT_WENT_ON:
        return []
    return [(asked, "reject") for asked in state.asked_in_host.values() if asked.agent_id == record.agent_id]


def answer_record(asked: Record, answer: TicketAnswer, shown_by: Record, by: str) -> Record:
    event = Event(
        event="on_approval",
        run_id=asked.run_id,
        tool_name=asked.tool_name,
        arguments=asked.arguments,
        call_id=call_name(asked),
        reason=_REASONS[answer],
    )
    return plain_record(event, shown_by.timestamp, hook_id=asked.hook_id, answer=answer, by=by)
