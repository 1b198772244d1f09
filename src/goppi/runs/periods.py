"""A stretch of time, as users write it on a command line."""

import math
import re
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from goppi.core.errors import UsageError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


class Period(Struct, frozen=True):
    """Seconds since the epoch. `since` is inside the period and `until` is not."""

    since: float = -math.inf
    until: float = math.inf

    @classmethod
    def between(cls, since: str | None, until: str | None) -> "Period":
        period = cls(read_moment(since) if since else -math.inf, read_moment(until) if until else math.inf)
        if period.since >= period.until:
            raise UsageError(f"The period from '{since}' until '{until}' is empty. The earlier time comes first.")
        return period

    def holds(self, moment: float) -> bool:
        return self.since <= moment < self.until


ALWAYS = Period()


def read_moment(text: str) -> float:
    """`30d`, or just `30`, is that long ago. A date or time with no offset is local."""
    try:
        if ago := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhdw]?)", text.strip()):
            return (datetime.now(UTC) - timedelta(seconds=float(ago[1]) * _SECONDS[ago[2] or "d"])).timestamp()
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError):
        raise UsageError(f"'{text}' is not a time. Write an age (12h, 30d, 4w) or a date (2026-05-01).") from None
