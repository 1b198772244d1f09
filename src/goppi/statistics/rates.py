"""Rates over cases that were each tried several times."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct


class Tally(NamedTuple):
    """One case's trials."""

    passed: int
    trials: int

    @property
    def rate(self) -> float:
        return self.passed / self.trials


def pass_hat_k(tallies: Sequence[Tally]) -> list[float]:
    """The chance that k trials of a case all pass, for k from 1 to the fewest trials that any case has.

    Each case gives the unbiased C(passed, k) / C(trials, k) (Yao et al. 2024, tau-bench), and cases count equally.
    """
    totals = [0.0] * min((tally.trials for tally in tallies), default=0)
    for (passed, trials), cases in Counter(tallies).items():
        chance = 1.0
        for drawn in range(min(passed, len(totals))):
            chance *= (passed - drawn) / (trials - drawn)
            totals[drawn] += chance * cases
    return [total / len(tallies) for total in totals]


def pass_at_k(tallies: Sequence[Tally]) -> list[float]:
    """The chance that at least one of k trials passes: one less the chance that all fail."""
    return [1 - chance for chance in pass_hat_k([Tally(trials - passed, trials) for passed, trials in tallies])]


def disagreement(tallies: Sequence[Tally]) -> float | None:
    """The chance that two trials of one case differ. Unlike the flaky rate, it does not grow with the repeats."""
    chances = [2 * passed * (trials - passed) / (trials * (trials - 1)) for passed, trials in tallies if trials > 1]
    return sum(chances) / len(chances) if chances else None


class Latency(Struct):
    """Seconds, without time spent waiting for a person."""

    mean: float
    p50: float
    p95: float


def percentile(values: Sequence[float], percent: int) -> float:
    """By nearest rank, so that it is one of the values. There has to be one."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]
