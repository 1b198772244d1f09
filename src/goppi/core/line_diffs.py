"""Compares lines, quickly for any file. `difflib` alone is far too slow for a large lock file."""

import difflib
from collections.abc import Iterator, Sequence

MOST_LINES = 30_000
"""Memory grows with the square of this."""


class _QuickMatcher(difflib.SequenceMatcher[str]):
    def __init__(self, before: Sequence[str], after: Sequence[str]) -> None:
        from rapidfuzz.distance import Indel

        super().__init__()
        blocks = Indel.editops(*_numbered(before, after)).as_matching_blocks()
        self._blocks = [difflib.Match(each.a, each.b, each.size) for each in blocks]

    def get_matching_blocks(self) -> list[difflib.Match]:
        return self._blocks


def _numbered(before: Sequence[str], after: Sequence[str]) -> tuple[list[int], list[int]]:
    numbers: dict[str, int] = {}
    old, new = ([numbers.setdefault(line, len(numbers)) for line in lines] for lines in (before, after))
    return old, new


def lines_apart(before: Sequence[str], after: Sequence[str]) -> int:
    """How many lines must be added or removed. It needs little memory, so `MOST_LINES` does not apply."""
    from rapidfuzz.distance import Indel

    return Indel.distance(*_numbered(before, after))


def unified_diff(before: Sequence[str], after: Sequence[str], name: str, context_lines: int = 3) -> Iterator[str]:
    for number, hunk in enumerate(_QuickMatcher(before, after).get_grouped_opcodes(context_lines)):
        if not number:
            yield from (f"--- {name}", f"+++ {name}")
        yield f"@@ -{_range(hunk[0][1], hunk[-1][2])} +{_range(hunk[0][3], hunk[-1][4])} @@"
        for kind, old_start, old_end, new_start, new_end in hunk:
            yield from ((" " if kind == "equal" else "-") + line for line in before[old_start:old_end])
            yield from (f"+{line}" for line in after[new_start:new_end] if kind != "equal")


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"
