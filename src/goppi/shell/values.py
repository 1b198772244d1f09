"""Text of which parts are not known until the command runs.

An unknown part stays in the string, as it was written, between two marks that no command may hold. So a value can
be joined, split and matched like any text, and still be shown to a person.
"""

import re

MARKS = re.compile("[\0\ufdd0\ufdd1]")
_OPEN, _CLOSE, _SPACE = "\0", "\ufdd0", "\ufdd1"
_PART = re.compile(f"{_OPEN}[^{_CLOSE}]*{_CLOSE}?")
_HIDE = str.maketrans(dict.fromkeys(" \t\n", _SPACE) | {"/": "\u2215"})
_SHOW = str.maketrans({_OPEN: None, _CLOSE: None, _SPACE: " "})


def unknown(source: str) -> str:
    return _OPEN + shown(source).translate(_HIDE) + _CLOSE


SETUP = f"{_OPEN}$(setup){_CLOSE}"
"""The output of a program that only prints settings for a shell, such as `pyenv init -`."""


def is_known(value: str) -> bool:
    return _OPEN not in value


def starts_unknown(value: str) -> bool:
    return value.startswith(_OPEN)


def shown(value: str) -> str:
    if _OPEN not in value:
        return value
    return _PART.sub(lambda part: part[0].replace("\u2215", "/"), value).translate(_SHOW)


def as_glob(value: str) -> str:
    return _PART.sub("*", value) if _OPEN in value else value


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def basename(value: str) -> str:
    return value.rpartition("/")[2]


class Listing(str):
    """Output that stands for names of files, one glob a line. It is not the text that would be printed."""

    __slots__ = ()
