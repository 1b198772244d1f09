"""How well an evaluator's verdicts agree with people's labels."""

import random
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from goppi.statistics.intervals import Interval

_DRAWS = 4000


class Confusion(Struct, frozen=True):
    true_pass: int
    false_pass: int
    """The evaluator passed what people failed."""
    true_fail: int
    false_fail: int

    @classmethod
    def of(cls, pairs: Iterable[tuple[bool, bool]]) -> "Confusion":
        """From (label, verdict) pairs, in which True is a pass."""
        counts = Counter(pairs)
        return cls(counts[True, True], counts[False, True], counts[False, False], counts[True, False])

    @property
    def labelled_pass(self) -> int:
        return self.true_pass + self.false_fail

    @property
    def labelled_fail(self) -> int:
        return self.true_fail + self.false_pass

    @property
    def total(self) -> int:
        return self.labelled_pass + self.labelled_fail

    @property
    def cells(self) -> tuple[int, int, int, int]:
        return self.true_pass, self.false_pass, self.true_fail, self.false_fail


def kappa(confusion: Confusion) -> float | None:
    """Cohen's kappa. None when labels and verdicts are all the same, so that chance would agree as well."""
    return _kappa(*confusion.cells)


def kappa_interval(confusion: Confusion) -> Interval | None:
    """From the table's Jeffreys posterior. The usual standard error is 0 whenever the agreement is perfect."""
    if (estimate := kappa(confusion)) is None:
        return None
    chance = random.Random(0)
    tables = ([chance.gammavariate(cell + 0.5, 1) for cell in confusion.cells] for _ in range(_DRAWS))
    draws = sorted(_kappa(*table) or 0 for table in tables)
    return min(draws[_DRAWS // 40], estimate), max(draws[-_DRAWS // 40], estimate)


def _kappa(true_pass: float, false_pass: float, true_fail: float, false_fail: float) -> float | None:
    room = (true_pass + false_pass) * (false_pass + true_fail) + (true_pass + false_fail) * (false_fail + true_fail)
    return 2 * (true_pass * true_fail - false_pass * false_fail) / room if room else None
