"""Tells the person when the checked-out branch lacks the project's policy."""

import re

from goppi.core.policy import Policy
from goppi.core.wording import some
from goppi.workspace.places import WORKSPACE_NAME

_MOVES_HEAD = re.compile(r"\b(switch|checkout|co|reset|bisect)\b")


def may_have_switched(step: str, tool_input: object, policy: Policy) -> bool:
    """Whether to ask git after this step of a session. That takes longer than a decision."""
    if step == "post_tool_use":
        return isinstance(tool_input, dict) and bool(_MOVES_HEAD.search(str(tool_input.get("command"))))
    return step == "session_start" or (step in ("user_prompt", "stop") and not (policy.folder / "hooks").is_dir())


def branch_notice(policy: Policy) -> str:
    from goppi.workspace.branches import left_behind

    found = left_behind(policy.folder if "project" in policy.scopes else policy.root / WORKSPACE_NAME)
    if found is None:
        return ""
    branch, missing = found
    return (
        f"goppi: This branch lacks the policy that {branch} has in {some(missing)}, so those rules are not in force. "
        f"Merge {branch} into it, or switch back."
    )
