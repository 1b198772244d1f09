"""Finds every secret in a text, in time that is linear in its length."""

import functools
import importlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import re2

from goppi.core.patterns import re2_options
from goppi.core.secrets import hints

Span = tuple[int, int]

_SHORT = 64
_DEEPEST = 6
"""Strings within strings, as in JSON that holds a command that holds JSON."""

_FINDERS = [
    (f"{hints.NAME}|{hints.KOREAN_NAME}|{hints.PRINTS}", "named", "named_secrets"),
    (hints.TOKENS, "shapes", "tokens"),
    (hints.PREFIXED, "shapes", "prefixed"),
    (hints.KEY_MARK, "shapes", "private_keys"),
    (hints.ADDRESS, "shapes", "addresses"),
    (hints.NUMBER, "shapes", "personal_numbers"),
    (hints.OPTION, "commands", "option_secrets"),
    (hints.PHRASE, "commands", "phrase_secrets"),
    (hints.PGPASS, "files", "pgpass"),
    (hints.KUBERNETES, "files", "kubernetes_secrets"),
    (hints.TERRAFORM, "files", "sensitive_variables"),
    (hints.SETTING, "files", "random_settings"),
    (hints.TABLE, "files", "columns"),
]
"""A module is loaded only once its hint is seen: compiling its patterns would slow the start of every hook."""


@functools.cache
def _hints() -> Any:
    patterns = re2.Set.SearchSet(re2_options())
    for hint, _, _ in _FINDERS:
        patterns.Add(hint.encode())
    patterns.Compile()
    return patterns


@functools.cache
def _finder(index: int) -> Callable[[Any], Iterable[Span]]:
    _, module, function = _FINDERS[index]
    return getattr(importlib.import_module(f"goppi.core.secrets.{module}"), function)  # type: ignore[no-any-return]


def may_hold_secret(encoded: bytes) -> bool:
    """A quick look at text or JSON. False means that nothing in it is a secret by its name or shape."""
    return bool(_hints().Match(encoded))


def find_secrets(string: str, is_shell: bool = False) -> list[Span]:
    """In order. In a shell command a value ends with its word, and in any other text with its line."""
    if len(string) <= _SHORT and _has_no_hint(string):
        return []
    return merged(_find(string, is_shell, 0))


@functools.lru_cache(maxsize=1024)
def _has_no_hint(string: str) -> bool:
    """Most texts of a record are names and keys that every record has."""
    return not may_hold_secret(string.encode(errors="replace"))


def _find(string: str, is_shell: bool, depth: int) -> Iterator[Span]:
    if not (hinted := _hints().Match(string.encode(errors="replace"))):
        return
    if depth > _DEEPEST:
        yield 0, len(string)
        return
    from goppi.core.secrets.text import Text, Unescaped

    text = Text(string, is_shell)
    for index in hinted:
        yield from _finder(index)(text)
    for inner in text.inner:
        source = string[inner.start : inner.end]
        value = Unescaped(source) if inner.has_escapes and "\\" in source else None
        for span in _find(value.string if value else source, inner.is_shell, depth + 1):
            start, end = map(value.in_source, span) if value else span
            yield inner.start + start, inner.start + end


def merged(spans: Iterable[Span]) -> list[Span]:
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1]:
            result[-1] = (result[-1][0], max(end, result[-1][1]))
        elif start < end:
            result.append((start, end))
    return result
