"""Expands `{a,b}` and `{1..3}`."""

import re

from goppi.shell.syntax import Unreadable
from goppi.shell.values import MAX_VALUE, unknown

MAX_FIELDS = 2_000
_BRACES = re.compile(r"\{([^{},]*+,[^{}]*+|\d{1,9}\.\.\d{1,9})\}")


def expand_braces(value: str) -> list[str]:
    done: list[str] = []
    pending = [value]
    while pending:
        word = pending.pop()
        if not (found := _BRACES.search(word)):
            done.append(word)
            continue
        choices = found[1].split(",", MAX_FIELDS)
        if len(choices) == 1:
            low, high = sorted(map(int, found[1].split("..")))
            choices = [str(n) for n in range(low, high + 1)] if high - low < 10 else [unknown(found[1])]
        pending += (word[: found.start()] + choice + word[found.end() :] for choice in reversed(choices))
        if len(done) + len(pending) > MAX_FIELDS or len(pending) * len(word) > MAX_VALUE:
            raise Unreadable(f"expands to more than {MAX_FIELDS:,} words")
    return list(dict.fromkeys(done))
