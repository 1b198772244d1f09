"""Takes out of a result what differs each time without being news: times, ids and echoed arguments."""

import itertools
import os.path
import re
from collections.abc import Iterator
from typing import Any

from goppi.core.events import Event
from goppi.core.records import Facts

# Each starts at a digit, which lets the search skip other text quickly.
_TIMES = re.compile(
    r"\d(?:\d{3}-\d\d-\d\d[T ]\d\d:\d\d[\d:.,]*|\d?:\d\d:\d\d[\d.,]*|(?<=\b1)\d{9}(?:\d{3}|\.\d+)?\b"
    r"|\d?:\d\d min\b|\d{0,3}m ?[\d.]{1,9}s\b|\d{0,9}(?:\.\d{1,9})? ?(?:[mµn]?s|secs?|seconds?)\b)"
)
_TIMED_FIELDS = re.compile(r"(?:duration|elapsed|took|latency)\w{0,12}\W{1,4}[\d.]+")
# These start with fixed text, so the whole of a long traceback can be searched for them.
_ADDRESSES = re.compile(r"0x[0-9a-fA-F]+")
_SCRATCH_PATHS = re.compile(r"/(?:tmp|dev/shm|var/folders/[\w+-]+/[\w+-]+/[TC])/+[\w.@-]+")
# These are made below whatever TMPDIR is. pytest shortens a long path in its middle, as in `/tmp/pyt...test-12/`.
_SCRATCH_NAMES = re.compile(
    r"/(?:pytest-\d+(?:/popen-gw\d+)?|tmp(?:\.\w{10}|\w{8})\b|\.tmp\w{6}\b|go-build\d+|junit-?\d+)"
    r"|\.\.\.[\w-]{0,7}\d+(?=/(?:popen-gw|test))"
)
_PROCESSES_AND_SEEDS = re.compile(
    r"\(node:\d+|==\d+==|' \(\d+\) panicked|: +\d+ (?=Segmentation|Aborted|Killed)|[sS]eed\W{1,3}\d+"
)
_IDENTIFIERS = re.compile(
    r"\b(?:[0-9a-f]{8}(?:(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{4,56}\b)|(?:attempt|retry|try|pid|process)\W{1,3}\d+"
    r"|req_\w+|(?:req|request|trace|correlation)(?:[ _-]?id)?\W{1,4}[\w-]{0,64}\d[\w-]*)"
)
_ENDS_OF_SUCCESS = 300
_ENDS_OF_FAILURE = 8000
_LONGEST_SEARCHED_FOR_IDS = 800


def without_times(text: str, ends: int = _ENDS_OF_SUCCESS) -> str:
    """Times sit at the ends of a long output. Its middle is compared as it is, which errs towards going on."""
    if len(text) > 2 * ends:
        return _TIMES.sub("", text[:ends]) + text[ends:-ends] + _TIMES.sub("", text[-ends:])
    return _TIMED_FIELDS.sub("", _TIMES.sub("", text))


def steady_failure(text: str, event: Event, facts: Facts) -> str:
    """Without what differs each time that one failure happens."""
    text = without_times(_SCRATCH_NAMES.sub("/_", text), _ENDS_OF_FAILURE)
    if len(text) <= 2 * _ENDS_OF_FAILURE:
        text = without_echoes(_PROCESSES_AND_SEEDS.sub("", text), event, facts)
    text = _SCRATCH_PATHS.sub("", _ADDRESSES.sub("", text))
    return _IDENTIFIERS.sub("", text.lower()) if len(text) <= _LONGEST_SEARCHED_FOR_IDS else text


def without_echoes(text: str, event: Event, facts: Facts) -> str:
    given = {*_leaves(event.arguments), *facts.paths(), *(word for words in facts.commands for word in words)}
    given.update([part for value in given for part in (os.path.basename(value), value.lstrip("-"))])
    for value in sorted(filter(None, given), key=lambda value: (-len(value), value))[:200]:
        if value in text:
            text = without_word(text, value)
    return text


def without_word(text: str, word: str) -> str:
    pieces = text.split(word)
    kept = [pieces[0]]
    for before, after in itertools.pairwise(pieces):
        is_inside_a_word = _is_latin(before[-1:]) or _is_latin(after[:1])
        kept.append(word + after if is_inside_a_word else after)
    return "".join(kept)


def _is_latin(character: str) -> bool:
    """Korean attaches its particles to the word, so they do not make it a longer one."""
    return character.isascii() and character.isalnum()


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield str(value)
