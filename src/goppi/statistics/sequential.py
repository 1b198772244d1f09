"""A test of a success rate that may be looked at after every trial."""

import math
import random
from collections.abc import Sequence
from typing import Literal

from goppi.statistics.intervals import Interval

Settled = Literal["met", "missed"]

_ALPHA = 0.025
"""For each direction. By Ville's inequality, chance alone ever yields evidence of 1/alpha at most this often."""

_STEPS = [(step + 0.5) / 10 for step in range(10)]


class SequentialTest:
    """Two mixture e-processes: one against "the rate is at most `threshold`" and one against "at least".

    Feed it in `fair_order`, never in the order in which trials finish: failures are often quicker than passes.
    """

    def __init__(self, threshold: float, among: int = 1) -> None:
        """`among` is the number of tests that share the 5% chance of a wrong conclusion."""
        self._threshold = threshold
        self._alpha = _ALPHA / among
        self._passed = self._failed = self.seen = 0
        self.settled: Settled | None = None

    def add(self, passed: bool | None) -> Settled | None:
        """None is a trial with no result. It counts against whichever conclusion is being drawn."""
        if self.settled is None:
            self.seen += 1
            self._passed += passed is True
            self._failed += passed is False
            if _exceeds(self._passed, self.seen, self._threshold, self._alpha):
                self.settled = "met"
            elif _exceeds(self._failed, self.seen, 1 - self._threshold, self._alpha):
                self.settled = "missed"
        return self.settled


def fair_order(repeats: Sequence[int], seed: str) -> list[tuple[int, int]]:
    """Every (case, trial), shuffled so that any first part holds each case in proportion to its repeats."""
    chance = random.Random(seed)
    places = {
        (case, trial): (rank + chance.random()) / count
        for case, count in enumerate(repeats)
        for rank, trial in enumerate(chance.sample(range(count), count))  # A replayed agent goes by a trial's number.
    }
    return sorted(places, key=places.__getitem__)


def anytime_interval(passed: int, trials: int) -> Interval:
    """The rates that the test would not reject. Unlike Wilson's interval, it holds when the outcomes chose `trials`."""
    return _highest_rejected(passed, trials), 1 - _highest_rejected(trials - passed, trials)


def _highest_rejected(hits: int, trials: int) -> float:
    low, high = 0.0, 1.0
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if _exceeds(hits, trials, middle, _ALPHA) else (low, middle)
    return low


def _exceeds(hits: int, trials: int, rate: float, alpha: float) -> bool:
    """Whether the likelihood ratio, averaged over rates above `rate`, is large enough."""
    if hits <= rate * trials:
        return False
    if rate <= 0:
        return True
    ratios = [hits * math.log1p(step * (1 - rate) / rate) + (trials - hits) * math.log1p(-step) for step in _STEPS]
    largest = max(ratios)
    return largest + math.log(sum(math.exp(ratio - largest) for ratio in ratios) / len(ratios)) >= -math.log(alpha)
