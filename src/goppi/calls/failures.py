"""What an exception says about a call. Errors are known by name, so that no client library has to be imported."""

import re
from collections.abc import Iterator

from goppi.calls.tools import NotFound
from goppi.core.errors import describe_error

_BUSY_STATUSES = (408, 429, 500, 502, 503, 504, 529)
_DOWN_STATUSES = (429, 502, 503, 504, 529)
_NO_CONNECTION = re.compile(r"(API|Client)?Connect(ion|or)?(Error|Timeout)|gaierror")
_TRANSIENT = re.compile(r"TransientError|TransportError|Timeout(Error)?|(API|Client)?ConnectionError")
_CUT_OFF = re.compile(r"Timeout|TimedOut|DeadlineExceeded|Disconnected|Connection(Closed|Lost)|IncompleteRead")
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


def is_missing_target(error: BaseException) -> bool:
    return isinstance(error, NotFound | FileNotFoundError) or type(error) is LookupError or _http_status(error) == 404


def is_transient(error: BaseException) -> bool:
    return _http_status(error) in _BUSY_STATUSES or any(map(_TRANSIENT.fullmatch, _class_names(error)))


def never_started(error: BaseException) -> bool:
    return isinstance(_unwrapped(error), ConnectionRefusedError) or _http_status(error) == 429


def _is_unreachable(error: BaseException) -> bool:
    """Whether a service was down or busy, even behind an error of the caller's own. HTTP 500 may be a crash there."""
    return any(
        _http_status(each) in _DOWN_STATUSES or any(map(_NO_CONNECTION.fullmatch, _class_names(each)))
        for each in _with_causes(error, handled=False)
        if not isinstance(each, BrokenPipeError)
    )


def leaves_outcome_unknown(error: BaseException) -> bool:
    """A time-out is no less in doubt because the tool has turned it into an error of its own."""
    chain = list(_with_causes(error))
    is_cut_off = any(is_transient(each) or any(map(_CUT_OFF.search, _class_names(each))) for each in chain)
    return is_cut_off and not never_started(error)


def _with_causes(error: BaseException | None, handled: bool = True) -> Iterator[BaseException]:
    """With `handled`, also the errors that were being handled when it was raised."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or (error.__context__ if handled else None)


def _unwrapped(error: BaseException) -> BaseException:
    """urllib keeps the network's error as `reason`."""
    reason = getattr(error, "reason", None)
    return reason if isinstance(reason, BaseException) else error


def _class_names(error: BaseException) -> list[str]:
    return [each.__name__ for each in type(_unwrapped(error)).__mro__]


def _http_status(error: BaseException) -> int | None:
    places = ((getattr(error, "response", None), "status_code"), (error, "status_code"), (error, "status"))
    found = (getattr(owner, name, None) for owner, name in (*places, (error, "code")))
    return next((status for status in found if isinstance(status, int)), None)


def is_outage(error: Exception) -> bool:
    """Tells an agent that could not reach its model or its back end from one that crashed."""
    if isinstance(error, ExceptionGroup):
        return all(map(is_outage, error.exceptions))
    kinds = type(error).__mro__
    if any(kind.__name__ in _OUTAGES and kind.__module__.partition(".")[0] in _PROVIDER_PACKAGES for kind in kinds):
        return True
    return _is_unreachable(error) or (not isinstance(error, LookupError) and tells_of_outage(describe_error(error)))


def tells_of_outage(errors: str) -> bool:
    """By a failed program's last words. In a Python traceback, what comes before the last error was handled."""
    return bool(_OUTAGE_TEXT.search(errors[-_LAST_CHARACTERS:].rpartition("Traceback (most recent call last)")[2]))
