"""What is known beforehand of a test or a pattern. None means that it may go either way."""

import fnmatch
import re
from collections.abc import Iterable

from goppi.shell.values import is_known, known_ends

FILE_TEST = re.compile(r"-[a-hkprsuwxGLOS]")
_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_SIGNS = {"-eq": (0,), "-ne": (-1, 1), "-lt": (-1,), "-le": (-1, 0), "-gt": (1,), "-ge": (0, 1)}
_MAX_PATTERN = 500


def holds(words: list[str], has_patterns: bool = False) -> bool | None:
    """The words of `test`, or with `has_patterns`, of `[[`."""
    either, both = ("||", "&&") if has_patterns else ("-o", "-a")
    if len(words) > 3 or (len(words) == 3 and words[1] in (either, both)):
        if len(choices := _split(words, either)) > 1:
            return any_of(holds(choice, has_patterns) for choice in choices)
        if len(parts := _split(words, both)) > 1:
            return negated(any_of(negated(holds(part, has_patterns)) for part in parts))
    match words:
        case []:
            return False
        case [word]:
            return bool(word)
        case [left, "=" | "==" | "!=" as operator, right]:
            same = matches(left, right) if has_patterns else _equals(left, right)
            return negated(same) if operator == "!=" else same
        case [left, operator, right] if operator in _SIGNS and _NUMBER.fullmatch(left) and _NUMBER.fullmatch(right):
            return (int(left) > int(right)) - (int(left) < int(right)) in _SIGNS[operator]
        case ["!", *rest]:
            return negated(holds(rest, has_patterns))
        case ["(", *inner, ")"]:
            return holds(inner, has_patterns)
        case ["-n" | "-z" as operator, word]:
            return bool(word) == (operator == "-n")
        case [operator, ""] if FILE_TEST.fullmatch(operator):
            return False
    return None


def matches(value: str, pattern: str) -> bool | None:
    """Whether a wildcard was quoted is no longer known, so only a clear miss or a plain pattern is decided."""
    if not re.search(r"[*?\[(]", pattern):
        return _equals(value, pattern)
    if not is_known(value + pattern) or re.search(r"[\[(]", pattern) or len(value + pattern) > _MAX_PATTERN:
        return None
    return None if fnmatch.fnmatchcase(value, pattern) else False


def any_of(results: Iterable[bool | None]) -> bool | None:
    found = set(results)
    return True if True in found else None if None in found else False


def negated(result: bool | None) -> bool | None:
    return None if result is None else not result


def _equals(left: str, right: str) -> bool | None:
    if is_known(left + right):
        return left == right
    vague, plain = (right, left) if is_known(left) else (left, right)
    start, end = known_ends(vague)
    return False if is_known(plain) and not (plain and plain.startswith(start) and plain.endswith(end)) else None


def _split(words: list[str], operator: str) -> list[list[str]]:
    parts: list[list[str]] = [[]]
    depth = 0
    for word in words:
        depth += (word == "(") - (word == ")")
        if word == operator and not depth and parts[-1]:
            parts.append([])
        else:
            parts[-1].append(word)
    return parts
