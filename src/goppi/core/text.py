"""Text from users and agents, made fit for a terminal, a report or a prompt."""

import re
from typing import Any

from goppi.core.masking import encode

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_CUT_WORDS = re.compile(r"(?: \w{0,12})?\n(?:\w{0,12} )?")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def printable(text: object) -> str:
    """What would repaint or reorder a terminal, or what XML cannot hold, is shown as its escape."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text).replace("\r\n", "\n"))


def one_line(value: Any, limit: int = 200) -> str:
    """Printable, and data as JSON. A longer text keeps both ends, since an error's cause is usually its last line."""
    text = value if isinstance(value, str) else encode(value).decode()
    if len(text) > 8 * limit:
        text = f"{text[: 4 * limit]} {text[-4 * limit :]}"
    line = printable(" ".join(_COLOURS.sub("", text).split()))
    if len(line) <= limit:
        return line
    return _CUT_WORDS.sub(" … ", f"{line[: limit * 2 // 3]}\n{line[len(line) - limit // 3 + 3 :]}")


def spreadsheet_cell(text: str) -> str:
    """A spreadsheet would run these as formulas, in East Asian settings the wide signs too."""
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) else text
