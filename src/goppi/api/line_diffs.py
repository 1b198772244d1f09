"""A unified diff that is quick for any file. `difflib` alone is far too slow for a large lock file."""

import difflib
from collections.abc import Iterator, Sequence

MOST_LINES = 30_000
"""Memory grows with the square of this."""


class _QuickMatcher(difflib.SequenceMatcher[str]):
    def __init__(self, before: Sequence[str], after: Sequence[str]) -> None:
        from rapidfuzz.distance import Indel

        super().__init__()
        numbers: dict[str, int] = {}
        old, new = ([numbers.setdefault(line, len(numbers)) for line in lines] for lines in (before, after))
        self._blocks = [
            difflib.Match(each.a, each.b, each.size) for each in Indel.editops(old, new).as_matching_blocks()
        ]

    def get_matching_blocks(self) -> list[difflib.Match]:
        return self._blocks


def unified_diff(before: Sequence[str], after: Sequence[str], name: str) -> Iterator[str]:
    for number, hunk in enumerate(_QuickMatcher(before, after).get_grouped_opcodes()):
        if not number:
            yield from (f"--- {name}", f"+++ {name}")
        yield f"@@ -{_range(hunk[0][1], hunk[-1][2])} +{_range(hunk[0][3], hunk[-1][4])} @@"
        for kind, old_start, old_end, new_start, new_end in hunk:
            yield from ((" " if kind == "equal" else "-") + line for line in before[old_start:old_end])
            yield from (f"+{line}" for line in after[new_start:new_end] if kind != "equal")


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"
