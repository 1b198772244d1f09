"""Tells the person when the project's policy has gone, or the checked-out branch lacks it."""

import os
import re

from goppi.core.patterns import relative_to
from goppi.core.policy import Policy
from goppi.core.wording import some
from goppi.workspace.places import WORKSPACE_NAME

_MOVES_HEAD = re.compile(r"\b(switch|checkout|co|reset|bisect)\b")


def may_have_switched(step: str, tool_input: object, policy: Policy) -> bool:
    """Whether to ask git after this step of a session. That takes longer than a decision."""
    if step == "post_tool_use":
        return isinstance(tool_input, dict) and bool(_MOVES_HEAD.search(str(tool_input.get("command"))))
    return step == "session_start" or (step in ("user_prompt", "stop") and not (policy.folder / "hooks").is_dir())


def hook_files(policy: Policy) -> dict[str, str]:
    """By the id of each of the project's hooks, its file."""
    folder = f"{policy.scopes['project']}/" if "project" in policy.scopes else None
    return {hook.id: hook.at.file for hook in policy.hooks if folder and hook.at.file.startswith(folder)}


def gone_notice(earlier: dict[str, str], policy: Policy) -> str:
    """A hook that has moved to another file is not gone, and one that was edited out of its file is meant to be."""
    ids = {hook.id for hook in policy.hooks}
    gone = {
        relative_to(file, str(policy.root))
        for id_, file in earlier.items()
        if id_ not in ids and not os.path.exists(file)
    }
    return f"goppi: The project no longer has {some(sorted(gone))}, so those rules are not in force." if gone else ""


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
