"""Text of which parts are not known until the command runs.

An unknown part stays in the string, as it was written, between two marks that no command may hold. So a value can
be joined, split and matched like any text, and still be shown to a person.
"""

import re

MAX_VALUE = 2_000_000
MARKS = re.compile("[\0\ufdd0-\ufdd4]")
_OPEN, _CLOSE, _SPACE = "\0", "\ufdd0", "\ufdd1"
BREAK, QUOTED = "\ufdd2", "\ufdd3"
"""While a word is expanded, these stand where it is split, and where quotes keep it even if it is empty."""
_NUMBERED = re.compile("\ufdd4([0-9]+)\ufdd4")
_PART = re.compile(f"{_OPEN}[^{_CLOSE}]*{_CLOSE}?")
_HIDE = str.maketrans(dict.fromkeys(" \t\n", _SPACE) | {"/": "\u2215"})
_SHOW = str.maketrans({_OPEN: None, _CLOSE: None, _SPACE: " "})


def unknown(source: str) -> str:
    return _OPEN + shown(source).translate(_HIDE) + _CLOSE


SETUP = f"{_OPEN}$(setup){_CLOSE}"
"""The output of a program that only prints settings for a shell, such as `pyenv init -`."""
SOME_TEXT = f"{_OPEN}$(output){_CLOSE}"
"""The output of a program that always prints something, such as `date`."""


def is_known(value: str) -> bool:
    return _OPEN not in value


def starts_unknown(value: str) -> bool:
    return value.startswith(_OPEN)


def shown(value: str) -> str:
    if _OPEN not in value and _CLOSE not in value:
        return value
    return _PART.sub(lambda part: part[0].replace("\u2215", "/"), value).translate(_SHOW)


def take_out_unknown(text: str) -> tuple[str, list[str]]:
    """Leaves a plain word for each unknown part, so that a shell that is handed the text does not expand it again."""
    parts: list[str] = []

    def number(part: re.Match[str]) -> str:
        parts.append(part[0].removesuffix(_CLOSE) + _CLOSE)
        return f"\ufdd4{len(parts) - 1}\ufdd4"

    return MARKS.sub(lambda mark: mark[0] if mark[0] == "\ufdd4" else "", _PART.sub(number, text)), parts


def put_back_unknown(text: str, parts: list[str]) -> str:
    return _NUMBERED.sub(lambda found: "".join(parts[int(found[1]) :][:1]), text) if parts else text


def known_ends(value: str) -> tuple[str, str]:
    """What stands before the first unknown part, and after the last."""
    return value.partition(_OPEN)[0], value.rpartition(_CLOSE)[2]


def as_glob(value: str) -> str:
    return _PART.sub("*", value) if _OPEN in value else value


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def basename(value: str) -> str:
    return value.rpartition("/")[2]


class Listing(str):
    """Output that stands for names of files, one glob a line. It is not the text that would be printed."""

    __slots__ = ()
