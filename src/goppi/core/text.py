"""Text from users and agents, made fit for a terminal, a report or a prompt."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from goppi.core.masking import encode
from goppi.core.spec import fingerprint

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_CUT_WORDS = re.compile(r"(?: \w{0,12})?\n(?:\w{0,12} )?")
_CLOSED_SHELL_TEXT = re.compile(r"""(?:[^'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")*""", re.DOTALL)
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


def open_shell_quote(before: str) -> str:
    """The quotation mark that is still open at the end of this shell text. Empty if there is none."""
    rest = _CLOSED_SHELL_TEXT.sub("", before, count=1)
    return rest[0] if rest.startswith(("'", '"')) else ""


def spreadsheet_cell(text: str) -> str:
    """A spreadsheet would run these as formulas, in East Asian settings the wide signs too."""
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) else text


def shared_start(a: Sequence[str], b: Sequence[str]) -> int:
    """With how many equal characters, or lines, both begin."""
    return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def around_difference(a: Any, b: Any, limit: int) -> tuple[str, str]:
    """Two values as text of about `limit` characters, cut so that the place where they first differ stays."""
    left, right = (a, b) if isinstance(a, str) and isinstance(b, str) else (encode(a).decode(), encode(b).decode())
    if max(len(left), len(right)) <= limit:
        return left, right
    head = shared_start(left, right)
    tail = shared_start(left[head:][::-1], right[head:][::-1])
    start, dropped = max(head - limit // 4, 0), max(tail - limit // 4, 0)

    def cut(text: str) -> str:
        end = min(len(text) - dropped, start + limit)
        return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))

    return cut(left), cut(right)


def differing_lines(a: Any, b: Any, limit: int = 48) -> tuple[str, str]:
    """As `around_difference`, each on one printable line. Where only the spacing differs, it is written out."""
    texts = around_difference(a, b, limit)
    left, right = (printable(" ".join(text.split())) for text in texts)
    if left == right and texts[0] != texts[1]:
        left, right = (printable(encode(text).decode()) for text in texts)
    return left, right


def changed_values(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """By name, what was and what is. 20 is 20.0, but 1 is not true."""
    pairs = {name: (before.get(name, "(none)"), after.get(name, "(none)")) for name in {**before, **after}}
    return {name: pair for name, pair in pairs.items() if not _is_same(*pair)}


def _is_same(a: Any, b: Any) -> bool:
    return bool(a == b) if {type(a), type(b)} <= {int, float} else fingerprint(a) == fingerprint(b)
