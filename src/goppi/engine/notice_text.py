"""The words of a notice, in which nothing that an agent wrote can mention, link or format."""

import os.path
import re

from goppi.core.text import one_line
from goppi.core.tickets import Ticket

# Each service has its own escapes, and some have none. A character that only looks the same is text in all of them.
_LOOKALIKES = str.maketrans(
    {
        "@": "\N{FULLWIDTH COMMERCIAL AT}",
        "<": "\N{FULLWIDTH LESS-THAN SIGN}",
        ">": "\N{FULLWIDTH GREATER-THAN SIGN}",
        "[": "\N{FULLWIDTH LEFT SQUARE BRACKET}",
        "]": "\N{FULLWIDTH RIGHT SQUARE BRACKET}",
        "`": "\N{MODIFIER LETTER GRAVE ACCENT}",
        "*": "\N{ASTERISK OPERATOR}",
        "~": "\N{TILDE OPERATOR}",
        "|": "\N{DIVIDES}",
        "\\": "\N{SET MINUS}",
    }
)
_IN_CONTEXT = (
    (re.compile(r"(?<![^\W_])_|_(?![^\W_])"), "\N{FULLWIDTH LOW LINE}"),
    (re.compile(r"&(?=#|\w+;)"), "\N{FULLWIDTH AMPERSAND}"),
    (re.compile(r":(?=//)|(?<!\w):(?=[\w+-]+:)"), "\N{RATIO}"),
    (re.compile(r"(?i)(?<=www)\."), "\N{ONE DOT LEADER}"),
)


def title_of(root: str) -> str:
    return f"goppi: an agent in {_inert(os.path.basename(root), 60)} waits for a person"


def body_of(ticket: Ticket) -> str:
    """The ticket is masked already."""
    how = f"goppi approvals show {ticket.id}" if ticket.id else "at the prompt in the agent's own window"
    lines = {
        "Action": _inert(ticket.summary, 400),
        "Why": _inert(ticket.reason, 400),
        "Run": _inert(ticket.run_id, 100),
    }
    return "\n".join(f"{name}: {text}" for name, text in (lines | {"Answer": how}).items())


def _inert(text: str, limit: int) -> str:
    text = one_line(text, limit).translate(_LOOKALIKES)
    for pattern, lookalike in _IN_CONTEXT:
        text = pattern.sub(lookalike, text)
    return text
