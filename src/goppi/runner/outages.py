"""Tells an agent that could not reach its model or its back end from one that crashed."""

import re

from goppi.calls.failures import is_unreachable
from goppi.core.errors import describe_error

_PROVIDER_PACKAGES = frozenset({"openai", "anthropic", "pydantic_ai", "litellm"})
_OUTAGES = frozenset(
    {"APIConnectionError", "RateLimitError", "InternalServerError", "AuthenticationError", "ModelAPIError"}
)
_OUTAGE_TEXT = re.compile(
    r"(?:HTTP(?:/[\d.]+| Error| status)?|status(?:[ _]?code)?|returned error|Error code)"
    r"[ :='\"]{1,3}(?:429|50[234]|529)\b"
    r"|\b(?:503\W{1,3}Service Unavailable|502\W{1,3}Bad Gateway|504\W{1,3}Gateway Time|429\W{1,3}Too Many)"
    r"|\b(?:429|50[234]) (?:Server|Client) Error\b|\bECONNREFUSED\b|Connection refused|Failed to connect to",
    re.IGNORECASE,
)
_LAST_CHARACTERS = 2000


def is_outage(error: Exception) -> bool:
    if isinstance(error, ExceptionGroup):
        return all(map(is_outage, error.exceptions))
    kinds = type(error).__mro__
    if any(kind.__name__ in _OUTAGES and kind.__module__.partition(".")[0] in _PROVIDER_PACKAGES for kind in kinds):
        return True
    return is_unreachable(error) or (not isinstance(error, LookupError) and tells_of_outage(describe_error(error)))


def tells_of_outage(errors: str) -> bool:
    """By a failed program's last words. In a Python traceback, what comes before the last error was handled."""
    return bool(_OUTAGE_TEXT.search(errors[-_LAST_CHARACTERS:].rpartition("Traceback (most recent call last)")[2]))
