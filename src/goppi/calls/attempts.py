"""A call that the caller's own framework tries again, under the same `call_id`."""

import copy
from operator import itemgetter

from msgspec import structs

from goppi.calls.run import Run
from goppi.core.decisions import Vote
from goppi.core.records import Record
from goppi.core.tickets import MAY_HAVE_RUN


def attempts_at(run: Run, call_id: str) -> list[Record]:
    """The starts and results that the run has under this id. The trace is read only if the id is a recent one."""
    if call_id not in map(itemgetter(1), list(run.state.deliveries)):
        return []
    ours = (record for record in run.records() if record.call_id == call_id)
    return [record for record in ours if record.event == "post_tool_use" or record.went_ahead]


def has_surely_failed(attempts: list[Record]) -> bool:
    last = attempts[-1]
    return last.event == "post_tool_use" and last.status != "ok" and not last.outcome_unknown


def votes_on_retry(run: Run, attempts: list[Record]) -> list[Vote]:
    """An irreversible call that may have taken effect waits for a person, even if it was preapproved."""
    if not attempts or attempts[-1].tier != "irreversible" or has_surely_failed(attempts):
        return []
    is_enforced = any(hook.control == "tiers" and hook.mode == "enforce" for hook in run.engine.policy.hooks)
    return [Vote("require_approval", MAY_HAVE_RUN, "outcome_unknown", "attempts", observed=not is_enforced)]


def under_same_approval(run: Run) -> Run:
    approved = copy.copy(run)
    approved.caller = structs.replace(run.caller, executes_once=True)
    return approved
