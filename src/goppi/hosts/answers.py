"""The answers that both hosts honour.

Each is a single JSON object with exit code 0. A host lets the call run when the answer has a key that it does not
support, and Codex also when a denial comes with `continue`, so nothing is added here for good measure.
"""

from typing import Any

from goppi.core.decisions import Decision

Answer = dict[str, Any]


def specific(event: str, **fields: Any) -> Answer:
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


def permission(decision: str, reason: str) -> Answer:
    return specific("PreToolUse", permissionDecision=decision, permissionDecisionReason=reason)


def context(event: str, text: str) -> Answer:
    """Words for the agent."""
    return specific(event, additionalContext=text) if text else {}


def notice(text: str) -> Answer:
    """Words for the person."""
    return {"systemMessage": text} if text else {}


def block(reason: str) -> Answer:
    return {"decision": "block", "reason": reason}


def halt(reason: str) -> Answer:
    return {"continue": False, "stopReason": reason}


def merge(*answers: Answer) -> Answer:
    merged: Answer = {}
    for answer in answers:
        inner = merged.get("hookSpecificOutput", {}) | answer.get("hookSpecificOutput", {})
        merged |= answer | ({"hookSpecificOutput": inner} if inner else {})
    return merged


def describe(decision: Decision) -> str:
    """A decision's reason, with who made it and the ticket that a person can answer."""
    text = f"goppi [{decision.hook_id}]: {decision.reason}" if decision.hook_id else f"goppi: {decision.reason}"
    if decision.ticket and decision.ticket not in text and not decision.proceeds:
        text += f" A person can answer with: goppi approvals approve {decision.ticket}"
    return text
