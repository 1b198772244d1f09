"""Remembers the secrets that a run has met, so that each is masked again wherever it is echoed."""

import base64
import functools
import hashlib
import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from goppi.core.secrets.finding import Span
from goppi.core.trace_hashes import TraceHashes

MOST_SECRETS = 2048
SHORTEST_ECHO = 6
LONGEST_ECHO = 1024

_FEW = 150
"""Up to so many strings, a search for each is faster than a look at each place."""
_TAILS = re.compile(rf"(?=(.{{{SHORTEST_ECHO}}})(?![A-Za-z0-9]))")
_WORD = re.compile(r'[^\s"\\]{6,}')
_PART_END = re.compile(r"(?![A-Za-z0-9])")
_CUT = re.compile(r"…|\.\.\.|\n\[\d+ characters cut")


class MetSecrets(set[str]):
    """Holds those that this process has seen. Of the others it has only the marks that the trace keeps.

    A mark is a secret's length, a keyed checksum of its end by which to look for it, and one of the whole.
    """

    def __init__(self, hashes: TraceHashes | None = None) -> None:
        super().__init__()
        self.hashes = hashes or TraceHashes()
        self._unmarked: set[str] = set()
        self._marked: dict[str, str] = {}
        self._unseen: frozenset[str] = frozenset()

    def add(self, secret: str) -> None:
        if secret not in self:
            super().add(secret)
            self._unmarked.add(secret)

    def new_marks(self) -> list[str]:
        """Those that the trace lacks."""
        self._marked.update({self._mark(secret): secret for secret in self._unmarked.copy()})
        return sorted(mark for mark, secret in self._marked.copy().items() if secret in self._unmarked)

    def add_marks(self, marks: Iterable[str]) -> None:
        marks = set(marks)
        self._unmarked -= {self._marked[mark] for mark in marks if mark in self._marked}
        if len(self._unseen) < MOST_SECRETS:
            self._unseen |= marks - self._marked.keys()

    def recognise(self, text: str) -> None:
        """Adds each secret in the text of which only the mark was known."""
        unseen = self._unseen
        found = {
            **self._by_tail(text, unseen),
            **_by_plain_mark(text, {each for each in unseen if each.count(":") == 1}),
        }
        self.update(found.values())
        self._marked.update(found)
        self._unseen -= found.keys()

    @property
    def has_unseen(self) -> bool:
        return bool(self._unseen)

    @property
    def has_unmarked(self) -> bool:
        return bool(self._unmarked)

    def _mark(self, secret: str) -> str:
        return f"{len(secret)}:{self._tail_mark(secret[-SHORTEST_ECHO:])}:{self.hashes.checksum(secret)[:8]}"

    def _tail_mark(self, tail: str) -> str:
        return self.hashes.checksum(tail)[-4:]

    def _by_tail(self, text: str, marks: frozenset[str]) -> dict[str, str]:
        lengths: dict[str, set[int]] = {}
        for length, tail_mark, _ in (mark.split(":") for mark in marks if mark.count(":") == 2):
            lengths.setdefault(tail_mark, set()).add(int(length))
        candidates = {
            text[max(start + SHORTEST_ECHO - length, 0) : start + SHORTEST_ECHO]
            for tail in (set(_TAILS.findall(text)) if lengths else ())
            for length in lengths.get(self._tail_mark(tail), ())
            for start in _places(text, tail)
        }
        return {mark: each for each in candidates if (mark := self._mark(each)) in marks}


def _by_plain_mark(text: str, marks: set[str]) -> dict[str, str]:
    """Version 0.1 kept a length and a checksum with no key."""
    lengths = {int(mark.partition(":")[0]) for mark in marks}
    candidates = (
        word[end - length : end]
        for word in (set(_WORD.findall(text)) if marks else ())
        for end in (found.start() for found in _PART_END.finditer(word, min(lengths)))
        for length in lengths
        if length <= end
    )
    checksums = ((each, hashlib.blake2s(each.encode(errors="replace"), digest_size=4)) for each in candidates)
    return {mark: each for each, checksum in checksums if (mark := f"{len(each)}:{checksum.hexdigest()}") in marks}


@functools.lru_cache(maxsize=2 * MOST_SECRETS)
def spellings_of(secret: str) -> frozenset[str]:
    """As it is echoed in JSON, in Python, in an address, in base64, and line by line."""
    encoded = secret.encode(errors="replace")
    spellings = {secret, json.dumps(secret)[1:-1], repr(secret)[1:-1], quote(encoded, safe=""), quote_plus(encoded)}
    spellings |= {base64.b64encode(encoded[: len(encoded) // 3 * 3]).decode(), *map(str.strip, secret.splitlines())}
    return frozenset(each for each in spellings if each == secret or (len(each) >= 8 and not each.isalpha()))


class Echoes:
    """Finds any of many secrets, in any spelling, and what is left of one where a text was cut."""

    def __init__(self, secrets: frozenset[str]) -> None:
        self._secret_of = {spelling: secret for secret in secrets for spelling in spellings_of(secret)}
        self._sorted = sorted(self._secret_of)
        self._lengths: dict[str, list[int]] = {}
        for length, start in sorted({(len(each), each[:SHORTEST_ECHO]) for each in self._sorted}, reverse=True):
            self._lengths.setdefault(start, []).append(length)
        self._starts_in_json = {
            json.dumps(each, ensure_ascii=False)[1:-1].encode(errors="replace") for each in self._lengths
        }

    def may_be_in(self, line: bytes) -> bool:
        """A quick look at JSON."""
        return len(self._lengths) > _FEW or any(start in line for start in self._starts_in_json)

    def found_in(self, text: str) -> Iterator[tuple[Span, str, bool]]:
        """Each place, with its secret and whether all of that is there."""
        done = 0
        for start in self._possible_starts(text):
            lengths = self._lengths[text[start : start + SHORTEST_ECHO]]
            whole = next((each for n in lengths if (each := text[start : start + n]) in self._secret_of), None)
            if whole and start + len(whole) > done:
                done = start + len(whole)
                yield (start, done), self._secret_of[whole], True
            elif not whole and (piece := _cut_short(text, start, min(lengths[0], 200))):
                index = bisect_left(self._sorted, piece)
                if self._sorted[index : index + 1] and self._sorted[index].startswith(piece):
                    yield (start, start + len(piece)), self._secret_of[self._sorted[index]], False

    def _possible_starts(self, text: str) -> list[int]:
        if len(self._lengths) <= min(_FEW, len(text)):
            return sorted(place for start in self._lengths for place in _places(text, start))
        return [place for place in range(len(text)) if text[place : place + SHORTEST_ECHO] in self._lengths]


echoes_of = functools.lru_cache(maxsize=16)(Echoes)


def _cut_short(text: str, start: int, most: int) -> str:
    if cut := _CUT.search(text, start + 8, start + most + 24):
        return text[start : cut.start()]
    return text[start:] if 8 <= len(text) - start <= most else ""


def _places(text: str, part: str) -> Iterator[int]:
    start = -1
    while (start := text.find(part, start + 1)) >= 0:
        yield start
