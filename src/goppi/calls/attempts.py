"""A call that the caller's own framework tries again, under the same `call_id`."""

import copy

from msgspec import structs

from goppi.calls.run import Run
from goppi.core.decisions import Vote


def has_started(run: Run, call_id: str) -> bool:
    deliveries = list(run.state.deliveries.items())
    return any(key[:2] == ("pre_tool_use", call_id) and delivery.counted for key, delivery in deliveries)


def continue_call(run: Run, call_id: str) -> tuple[Run, list[Vote]]:
    """The run and the votes for the next attempt.

    After a failure that is known for sure, the attempt goes on under the call's approval. An irreversible call
    that may have taken effect waits for a person, even if it was preapproved.
    """
    started = [
        record
        for record in run.records()
        if record.call_id == call_id and (record.event == "post_tool_use" or record.went_ahead)
    ]
    if not started:
        return run, []
    last = started[-1]
    if last.event == "post_tool_use" and last.status != "ok" and not (last.detail or {}).get("outcome_unknown"):
        approved = copy.copy(run)
        approved.caller = structs.replace(run.caller, executes_once=True)
        return approved, []
    if last.tier != "irreversible":
        return run, []
    reason = f"An earlier attempt at {last.tool_name} started, and whether it took effect is unknown."
    return run, [Vote("require_approval", reason, "outcome_unknown", "attempts")]
