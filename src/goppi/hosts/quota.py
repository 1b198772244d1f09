"""Recognises a host's own notice that its account is used up."""

import re

from goppi.core.errors import ProviderError, QuotaReached

_USAGE_LIMIT = re.compile(
    r"(?:Claude (?:AI )?usage limit reached|You['’]ve (?:hit|reached) your (?:usage |session |weekly )?limit\b"
    r"(?=.*(?:resets|[Tt]ry again|[Uu]pgrade))|(?:\d+-hour|Weekly|Session) limit reached\W+resets"
    r"|Credit balance is too low)"
)
_WHOLE_NOTICE = re.compile(
    r"Claude (?:AI )?usage limit reached(?:\|\d+|\. Your limit will reset at [^.\n]+\.?)?|Credit balance is too low"
    r"|(?:You['’]ve hit your (?:\w+ )?limit|(?:\d+-hour|Weekly|Session) limit reached) [·∙] resets [^.\n]+"
)


def is_quota_notice(answer: str) -> bool:
    """Hosts have printed these as if they were answers, and exited with 0. A model's answer may start like one."""
    return bool(_WHOLE_NOTICE.fullmatch(answer.strip()))


def host_failure(message: str) -> ProviderError:
    """For a turn that is known to have failed."""
    return QuotaReached(message) if _USAGE_LIMIT.search(message) else ProviderError(message)
