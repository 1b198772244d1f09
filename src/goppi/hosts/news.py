"""What a reply tells the person besides its own answer: hooks' news, failed notices, and a branch with no policy."""

from typing import TYPE_CHECKING, Any

from goppi.engine.notifications import failed_notices
from goppi.hosts.codec import Reply
from goppi.hosts.left_behind import branch_notice, gone_notice, hook_files, may_have_switched

if TYPE_CHECKING:
    from goppi.hosts.session import Session


def add_news(reply: Reply, session: "Session[Any]", step: str) -> None:
    """`step` is the shared step that gave the reply."""
    failures = _new_failed_notices(session) if step in ("stop", "user_prompt") else []
    for news in (*(decision.for_person for decision in session.decisions), *failures):
        if news and news not in reply.for_person:
            reply.for_person = f"{reply.for_person}\ngoppi: {news}".strip()
    if notice := _new_branch_notice(session, step):
        reply.for_person = f"{reply.for_person}\n{notice}".strip()
        if step != "stop":  # There, words for the agent would make it go on.
            reply.for_agent = f"{reply.for_agent}\n{notice} Tell the person.".strip()


def _new_branch_notice(session: "Session[Any]", step: str) -> str:
    policy = session.engine.policy
    if session.joins_run or step not in ("session_start", "user_prompt", "post_tool_use", "stop"):
        return ""
    earlier, now, told = session.notes.hook_files, hook_files(policy), session.notes.branch_notice
    gone = gone_notice(earlier, policy) if earlier != now else ""
    looks = bool(gone or (told and earlier != now)) or may_have_switched(step, session.payload.tool_input, policy)
    notice = branch_notice(policy) if looks else told
    if (notice, now) != (told, earlier):
        with session.editing() as notes:
            notes.branch_notice, notes.hook_files = notice, now
    return notice if notice and (notice != told or step == "session_start") else gone


def _new_failed_notices(session: "Session[Any]") -> list[str]:
    failures = failed_notices(session.engine.store, session.run_id) if session.engine.notifications else []
    if not failures or session.payload.agent_id or len(failures) == (told := session.notes.told_failures):
        return []
    with session.editing() as notes:
        notes.told_failures = len(failures)
    return list(map(str, failures[told:]))
