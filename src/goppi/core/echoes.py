"""Remembers the secrets that a run has met, so that each is masked again wherever it is echoed."""

import hashlib
import re
from collections.abc import Iterable

MOST_SECRETS = 256

_WORD = re.compile(r'[^\s"\\]{6,}')
_PART_END = re.compile(r"(?![A-Za-z0-9])")


def mark_of(secret: str) -> str:
    """The length, and a checksum so short that countless other texts share it."""
    return f"{len(secret)}:{hashlib.blake2s(secret.encode(errors='replace'), digest_size=4).hexdigest()}"


class MetSecrets(set[str]):
    """Holds those that this process has seen. Of the others it has only the marks that the trace keeps."""

    def __init__(self) -> None:
        super().__init__()
        self._unseen: set[str] = set()

    def add_marks(self, marks: Iterable[str]) -> None:
        if len(self._unseen) < MOST_SECRETS:
            self._unseen = self._unseen | (set(marks) - set(map(mark_of, self.copy())))

    def recognise(self, text: str) -> bool:
        """Adds each secret in text or JSON of which only the mark was known. Returns whether there was one."""
        if not (unseen := self._unseen):
            return False
        lengths = {int(mark.partition(":")[0]) for mark in unseen}
        shortest = min(lengths)
        candidates = (
            word[end - length : end]
            for word in set(_WORD.findall(text))
            for end in (found.start() for found in _PART_END.finditer(word, shortest))
            for length in lengths
            if length <= end
        )
        secrets = {candidate for candidate in candidates if mark_of(candidate) in unseen}
        self.update(secrets)
        self._unseen = unseen - set(map(mark_of, secrets))
        return bool(secrets)

    @property
    def has_unseen(self) -> bool:
        return bool(self._unseen)
