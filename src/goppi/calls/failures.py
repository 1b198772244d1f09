"""What an exception says about a call. Errors are known by name, so that no client library has to be imported."""

import re
from collections.abc import Iterator

from goppi.calls.tools import NotFound

_BUSY_STATUSES = (408, 429, 500, 502, 503, 504, 529)
_DOWN_STATUSES = (429, 502, 503, 504, 529)
_NO_CONNECTION = re.compile(r"(API|Client)?Connect(ion|or)?(Error|Timeout)|gaierror")
_TRANSIENT = re.compile(r"TransientError|TransportError|Timeout(Error)?|(API|Client)?ConnectionError")
_CUT_OFF = re.compile(r"Timeout|TimedOut|DeadlineExceeded|Disconnected|Connection(Closed|Lost)|IncompleteRead")


def is_missing_target(error: BaseException) -> bool:
    return isinstance(error, NotFound | FileNotFoundError) or type(error) is LookupError or _http_status(error) == 404


def is_transient(error: BaseException) -> bool:
    return _http_status(error) in _BUSY_STATUSES or any(map(_TRANSIENT.fullmatch, _class_names(error)))


def never_started(error: BaseException) -> bool:
    return isinstance(_unwrapped(error), ConnectionRefusedError) or _http_status(error) == 429


def is_unreachable(error: BaseException) -> bool:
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
