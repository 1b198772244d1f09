"""Asks each control for its vote, and finds the one that wins."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec import structs

from goppi.core.callers import Caller
from goppi.core.decisions import HOLDING, PROCEEDING, STRICTNESS, Vote
from goppi.core.errors import describe_error
from goppi.core.events import HOLDABLE, Event
from goppi.core.hooks import DecisionMap
from goppi.core.records import Facts
from goppi.core.state import RunState
from goppi.engine.bindings import Binding

DEFAULT_REWRITES = 2

_ALLOWED = Vote("allow", "No hook has an objection.")


def failure(hook_id: str, error: BaseException) -> Vote:
    return Vote("block", f"Hook '{hook_id}' failed, so this is refused: {describe_error(error)}", "hook_error", hook_id)


def cast(
    bindings: Iterable[Binding], event: Event, facts: Facts, state: RunState, now: datetime, caller: Caller
) -> list[Vote]:
    votes = []
    for binding in bindings:
        hook = binding.hook
        try:
            vote = _gathered_failure(hook.id, facts) or binding.control.vote(event, facts, state, now)
        except Exception as error:
            vote = failure(hook.id, error)
        if vote is None:
            if not (caller.replaying and binding.kind in ("oracle", "custom")):
                continue
            vote = Vote("allow", "The record does not say what this check would have found.", "unknown")
        observed = hook.mode == "observe" or (caller.observes and not hook.locked)
        vote = structs.replace(vote, hook_id=hook.id, observed=observed, code=hook.code or vote.code)
        if vote.decision == "rewrite":
            vote = _bounded(vote, hook.decision or DecisionMap(), event, state, caller)
        if vote.decision in HOLDING and event.event not in HOLDABLE:
            vote.decision = "warn"  # It has happened, and nothing is left to hold.
        votes.append(vote)
    return votes


def _gathered_failure(hook_id: str, facts: Facts) -> Vote | None:
    vote = facts.answers.get(hook_id)
    return vote if vote and vote.code == "hook_error" else None


def _bounded(vote: Vote, chosen: DecisionMap, event: Event, state: RunState, caller: Caller) -> Vote:
    most = DEFAULT_REWRITES if chosen.max_rewrite_attempts is None else chosen.max_rewrite_attempts
    if event.event == "pre_response" and caller.most_rewrites is not None:
        most = min(most, caller.most_rewrites)
    if state.rewrites.get((vote.hook_id, event.agent_id), 0) < most:
        return vote
    final = chosen.on_major_fail
    decision = final if final and final != "rewrite" and final not in PROCEEDING else "block"
    return structs.replace(
        vote,
        decision=decision,
        reason=f"{vote.reason}\nThis was sent back {most} times already, which is the limit.",
        unverified=event.event == "pre_response" and decision not in HOLDING,
    )


def winner(votes: Sequence[Vote], *, approved: bool = False) -> Vote:
    """The strictest vote in force, with the reasons of all that the agent must hear. An approval answers only holds."""
    counted = [
        vote
        for vote in votes
        if vote.decision != "allow" and not vote.observed and not (approved and vote.decision in HOLDING)
    ]
    if not counted:
        return _ALLOWED
    strictest = max(counted, key=lambda vote: STRICTNESS[vote.decision])
    heard = [vote for vote in counted if vote.decision == strictest.decision or strictest.decision in PROCEEDING]
    reasons = dict.fromkeys(vote.reason for vote in (strictest, *heard))
    return structs.replace(strictest, reason="\n".join(reasons))
