"""Tells a pause from an answer. Claude Code sends `Stop` for both, and starts another turn when a subagent reports."""

from goppi.hosts.claude_code.codec import Payload
from goppi.hosts.claude_code.transcript import agent_meta, subagent_file
from goppi.hosts.transcripts import latest_rows

# Not a shell, a monitor or a teammate: those may never end, and then no answer would ever be checked.
_SURE_TO_REPORT = ("subagent", "workflow")
_REPORTS = ("<summary>Agent ", "<summary>Dynamic workflow ")


def waits_for_agents(payload: Payload) -> bool:
    """Whether the agent that has stopped will be woken by one that it started."""
    running = [
        str(task.get("id"))
        for task in payload.background_tasks or ()
        if task.get("type") in _SURE_TO_REPORT and task.get("status") in ("running", "pending")
    ]
    transcript = payload.transcript_path or ""
    if payload.agent_id is None:
        return bool(running) or _has_unread_report(transcript)
    return any(agent_meta(subagent_file(transcript, each)).parent_agent_id == payload.agent_id for each in running)


def _has_unread_report(transcript: str) -> bool:
    """A subagent that ended while the model was writing is listed no longer, and its report is still in the queue."""
    for row in latest_rows(transcript, b'"type"'):
        is_queued = row.get("type") == "queue-operation"
        if row.get("type") == "user" or (is_queued and row.get("operation") != "enqueue"):
            break
        content = str(row.get("content"))
        if is_queued and content.startswith("<task-notification>") and any(sign in content for sign in _REPORTS):
            return True
    return False
