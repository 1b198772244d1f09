"""What can still be told of a stored text in which something was masked or cut."""

import re
from typing import Any

from goppi.core.masking import MASK, MAX_FIELD_CHARACTERS, encode
from goppi.core.patterns import Pattern, composed

NOT_KEPT = "not_kept"
"""The code of a check that needs what a stored copy lacks."""

_GAP = re.compile(rf"{re.escape(MASK)}|(?:\n|\\n)\[\d+ characters cut\](?:\n|\\n)|\[\d+ items cut\]")
_LIST_END = re.compile(r"\[\d+ items cut\]")


def may_have_gaps(line: bytes) -> bool:
    """For JSON. In a trace of version 0.1, a mapping that is too large lost its last keys with no mark."""
    return len(line) > MAX_FIELD_CHARACTERS or MASK.encode() in line or b" cut]" in line


def has_gaps(value: Any) -> bool:
    return bool(_GAP.search(value)) if isinstance(value, str) else may_have_gaps(encode(value))


def is_cut(text: str) -> bool:
    return any(gap != MASK for gap in _GAP.findall(text))


def is_cut_list(items: list[Any]) -> bool:
    return bool(items) and isinstance(items[-1], str) and bool(_LIST_END.fullmatch(items[-1]))


def pieces_of(stored: str) -> list[str]:
    """The text before, between and after the gaps."""
    return _GAP.split(composed(stored))


def could_be(stored: str, text: str) -> bool:
    """Whether masking or cutting could have made `stored` of `text`."""
    first, *rest = pieces_of(stored)
    if not (text := composed(text)).startswith(first):
        return False
    position = len(first)
    for piece in rest[:-1]:
        if (position := text.find(piece, position)) < 0:
            return False
        position += len(piece)
    return text[position:].endswith(rest[-1]) if rest else text == first


def is_found(pattern: Pattern, stored: str) -> bool | None:
    """None if that depends on what is in a gap."""
    first, *rest = pieces_of(stored)
    if not rest:
        return pattern.found_in(first)
    shown = [(first, False, True), *((piece, True, True) for piece in rest[:-1]), (rest[-1], True, False)]
    if any(_is_within(pattern, *each) for each in shown):
        return True
    return None if pattern.may_match_after(first) else False


def _is_within(pattern: Pattern, piece: str, gap_before: bool, gap_after: bool) -> bool:
    """The match must hold whatever stands beside the piece, or an anchor would take a gap for an end."""
    return all(pattern.found_between(beside * gap_before, piece, beside * gap_after) for beside in ("a", " "))
