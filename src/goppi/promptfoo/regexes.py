"""JavaScript's regular expressions in RE2's syntax."""

import re

from goppi.core.patterns import Pattern
from goppi.promptfoo.files import NotCarried

_PIECE = re.compile(r"\\u[0-9a-fA-F]{4}|\\.|\(\?<(?![=!])|\[\^?\]|.", re.DOTALL)
_READ_ALIKE = "bBdDwWsSfnrtvx0"
_OUTSIDE_A_CLASS = {r"\s": r"[\s\pZ]", r"\S": r"[^\s\pZ]", "[^]": r"[\s\S]", "(?<": "(?P<"}
_INSIDE_A_CLASS = {r"\s": r"\s\pZ", "[": r"\[", "[]": r"\[]", "[^]": r"\[^]"}


def literal(text: str) -> str:
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)


def as_re2(source: str) -> str:
    """RE2's `\\s` is ASCII only, so Unicode's spaces are added to it."""
    pieces, in_class = [], False
    for piece in _PIECE.findall(source):
        if len(piece) == 6:
            if 0xD800 <= int(piece[2:], 16) <= 0xDFFF:
                raise NotCarried("RE2 has no surrogate pairs. Write the character itself.")
            pieces.append(rf"\x{{{piece[2:]}}}")
            continue
        if (piece == "[]" and not in_class) or (
            piece[0] == "\\" and piece[1:].isalnum() and piece[1] not in _READ_ALIKE
        ):
            raise NotCarried(f"RE2 lacks `{piece}`, or reads it otherwise than JavaScript.")
        pieces.append((_INSIDE_A_CLASS if in_class else _OUTSIDE_A_CLASS).get(piece, piece))
        in_class = (not piece.endswith("]") or piece == r"\]") if in_class else piece == "["
    try:
        return Pattern("".join(pieces)).source
    except ValueError as error:
        raise NotCarried(str(error)) from None
