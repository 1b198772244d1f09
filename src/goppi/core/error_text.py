"""What the text of a tool's error says about it."""

import re

_NAMES_AN_ERROR = re.compile(r"error|fatal|fail|denied|not found|invalid|오류|실패", re.IGNORECASE)
_HOSTS_TAG = re.compile(r"</?tool_use_error>")
_TRANSIENT = re.compile(
    r"\b(time[ds]?[- ]?outs?|rate[- ]limit\w*|429|50[234]|transient|temporar\w+|unavailable|overloaded"
    r"|connection (reset|refused|error))\b|일시적|일시 오류|타임아웃|시간\s?초과",
    re.IGNORECASE,
)


def is_transient(error: str) -> bool:
    """Whether the same call may well succeed a moment later."""
    return bool(_TRANSIENT.search(error[:500]))


def gist(error: str) -> str:
    """The line that says most about a failure: the last one that names an error, or else the last."""
    lines = [line.strip() for line in _HOSTS_TAG.sub("", error[-4000:]).splitlines() if line.strip()]
    return next((line for line in reversed(lines) if _NAMES_AN_ERROR.search(line)), lines[-1] if lines else "")[:200]
