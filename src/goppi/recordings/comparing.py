"""Tells whether a request is a recorded one, apart from the ids and times that differ in every run."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from goppi.core.masking import MASK
from goppi.core.matching import as_text

_MONTH = (
    "(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?"
    "|Nov(?:ember)?|Dec(?:ember)?)"
)
_WEEKDAY = "(?:(?:Mon|Fri|Sun)(?:day)?|Tue(?:sday)?|Wed(?:nesday)?|Thu(?:rsday)?|Sat(?:urday)?)"
_WEEKDAY_AFTER = rf",? \(?(?:{_WEEKDAY}|[월화수목금토일]요일)"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AP]M)?(?:Z|[+-]\d\d:?\d\d)?"
_DAY = (
    rf"\d{{4}}[-/.]\d\d[-/.]\d\d|\d\d?[/.]\d\d?[/.]\d{{4}}|\d{{4}}년 \d\d?월 \d\d?일"
    rf"|{_MONTH} +\d\d?(?:st|nd|rd|th)?(?:,? \d{{4}})?|\d\d? {_MONTH},? \d{{4}}"
)
_UNSTEADY = re.compile(
    r"(?<![0-9A-Za-z])(?:"
    r"(?P<uuid>[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})"
    rf"|(?P<time>\d{{4}}-?\d\d-?\d\d[T_-]\d{{6}}Z?"
    rf"|(?:{_WEEKDAY},? )?(?:{_DAY})(?:[T ]{_CLOCK})?(?:{_WEEKDAY_AFTER})?|{_CLOCK})"
    r"|(?P<duration>\d+\.\d+ ?(?:s|secs?|seconds)|\d+(?:\.\d+)? ?ms)"
    r"|(?P<temporary>tmp[a-z0-9_]{8}|tmp\.[0-9A-Za-z]{10})"
    r"|(?P<token>\d{10}\.\d+|[0-9a-f]{7,}|[0-9A-Za-z]{16,})"
    r")(?![0-9A-Za-z])"
)
_EPOCH = re.compile(r"(?:1[6-9]|2[0-4])\d{8}(?:\d{3}|\d{6}|\d{9}|\.\d+)?")
_HOLE = "\N{OBJECT REPLACEMENT CHARACTER}"
_EMPTY: tuple[object, ...] = (None, "", [], {})
_SHORTEST_ECHO = 7
_SHOWN = 60


class Difference(Struct):
    agreed: int
    """How much was the same before it, by which the nearest of several recorded requests is told."""
    words: str


class Comparison:
    """Of one recorded request with a new one. An id or time in the text that the case has `given` must not differ."""

    def __init__(self, given: str) -> None:
        self._given, self._agreed = given, 0
        self.renamed: dict[str, str] = {}
        """What each recorded id or time has become."""

    def difference(self, old: Any, new: Any, path: str = "") -> Difference | None:
        if old in _EMPTY and new in _EMPTY:  # Servers and clients differ in which they write.
            return None
        if isinstance(old, dict) and isinstance(new, dict):
            parts = [(old.get(key), new.get(key), f"{path}.{key}".lstrip(".")) for key in {**old, **new}]
        elif isinstance(old, list) and isinstance(new, list):
            places = range(max(len(old), len(new)))
            parts = [(_item(old, place), _item(new, place), f"{path}[{place}]") for place in places]
        elif old == new or (type(old) is type(new) and self._is_same_text(str(old), str(new))):
            self._agreed += 1
            return None
        else:
            return Difference(self._agreed, _in_words(old, new, path))
        return next(filter(None, (self.difference(*part) for part in parts)), None)

    def _is_same_text(self, old: str, new: str) -> bool:
        old_rest, new_rest = _UNSTEADY.sub(_HOLE, old), _UNSTEADY.sub(_HOLE, new)
        if old_rest != new_rest and not (_masks(old_rest, new_rest) or _masks(new_rest, old_rest)):
            return False
        old_parts, new_parts = list(_UNSTEADY.finditer(old)), list(_UNSTEADY.finditer(new))
        if len(old_parts) != len(new_parts):  # One is under a mask.
            return True
        for was, now in zip(old_parts, new_parts, strict=True):
            if was[0] != now[0]:
                if now[0] in self._given or not _may_become(was, now):
                    return False
                if len(was[0]) >= _SHORTEST_ECHO and was[0] not in self._given:
                    self.renamed[was[0]] = now[0]
        return True


def with_names(value: Any, names: Mapping[str, str]) -> Any:
    """JSON data in whose texts each of `names`, where it is not part of a longer word, is replaced."""
    if not names:
        return value
    written = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"(?:{written})(?:(?<=>)|(?![0-9A-Za-z]))")
    return each_text(value, lambda text: pattern.sub(lambda found: names[found[0]], text))


def shared_length(one: Sequence[Any], other: Sequence[Any]) -> int:
    """Of the start that they have in common."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (first, second) in pairs if first != second), min(len(one), len(other)))


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _item(items: list[Any], place: int) -> Any:
    return items[place] if place < len(items) else None


def _may_become(was: re.Match[str], now: re.Match[str]) -> bool:
    if was.lastgroup != now.lastgroup:
        return False
    if was.lastgroup != "token" or (_EPOCH.fullmatch(was[0]) and _EPOCH.fullmatch(now[0])):
        return True
    both = was[0] + now[0]  # A number may be an amount, and letters a word.
    return len(was[0]) == len(now[0]) and not both.isdigit() and not both.isalpha()


def _masks(masked: str, clear: str) -> bool:
    """A replay has no keys in its environment, so it does not know every secret that the recording did."""
    return MASK in masked and bool(re.fullmatch(r"\S+?".join(map(re.escape, masked.split(MASK))), clear))


def _in_words(old: Any, new: Any, path: str) -> str:
    was, now = ("" if each is None else as_text(each) for each in (old, new))
    steady = [_UNSTEADY.sub(_HOLE, each) for each in (was, now)]
    if steady[0] != steady[1]:  # So that the excerpt shows the difference that counts.
        was, now = (each.replace(_HOLE, "*") for each in steady)
    start = max(shared_length(was, now) - _SHOWN // 3, 0)
    was, now = (
        f"'{'...' * bool(start)}{text[start : start + _SHOWN]}{'...' * (len(text) > start + _SHOWN)}'"
        if value is not None
        else "absent"
        for text, value in ((was, old), (now, new))
    )
    return f"{path} was {was} and is now {now}"
