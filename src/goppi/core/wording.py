"""How figures and agents' text are written in every report."""

import re
from collections.abc import Sequence
from typing import Any

from goppi.core.text import one_line, printable

_MARKDOWN = re.compile(
    r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    r"|(?<![A-Za-z0-9])@|@(?=[\w-]+\.\w)"  # A mention or a mail address, and not pass@5.
)


def percent(share: float | None) -> str:
    if share is None:
        return "-"
    rounded = round(share * 100, 1)
    # 9,999 of 10,000 must not read as all.
    return f"{min(max(rounded, 0.1), 99.9) if 0 < share < 1 else rounded:g}%"


def span(interval: tuple[float, float]) -> str:
    return f"{percent(interval[0])} to {percent(interval[1])}"


def points(difference: float) -> str:
    return f"{difference * 100:+.1f}"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:,.2f}" if cost >= 0.1 or cost == 0 else f"${max(cost, 0.0001):.4f}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], shown: int = 3) -> str:
    rest = len(names) - shown
    return ", ".join(names[:shown]) + (f" and {rest} more" if rest > 0 else "")


def inline(value: Any, limit: int = 300) -> str:
    """Text that stays text in a line or table of Markdown: no markup, link or mention."""
    # GitHub finds mentions after it has removed escapes, so only a character between will do.
    return _MARKDOWN.sub(lambda mark: "@\u200b" if mark[0] == "@" else "\\" + mark[0], one_line(value, limit))


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}text\n{printable(text)}\n{fence}"
