"""Whether two suites over the same cases differ by more than chance."""

import math
from collections.abc import Sequence

from goppi.statistics.intervals import Interval, t_95, z_95
from goppi.statistics.rates import Tally

Pair = tuple[Tally, Tally]
"""One case, before and after."""

_CASE_ALPHA = 0.01


def paired_difference(pairs: Sequence[Pair], comparisons: int = 1) -> tuple[float, Interval]:
    """The mean over cases of after minus before, with its 95% t interval, as one of so many `comparisons`."""
    cases = len(pairs)
    differences = [after.rate - before.rate for before, after in pairs]
    mean = math.fsum(differences) / cases
    # A few cases can move by the same amount by luck, and the t interval would then have no width at all.
    margin = z_95(comparisons) * math.sqrt(sum(_trial_noise(side) for side in zip(*pairs, strict=True)))
    if cases > 1:
        variance = math.fsum((difference - mean) ** 2 for difference in differences) / (cases - 1)
        margin = max(margin, t_95(cases - 1, comparisons) * math.sqrt(variance / cases))
    return mean, (max(mean - margin, -1.0), min(mean + margin, 1.0))


def changed_beyond_chance(pair: Pair, cases: int) -> bool:
    """Fisher's exact test in the direction of the change, allowing for this being one of so many `cases`."""
    better, worse = sorted(pair, key=lambda tally: tally.rate, reverse=True)
    passed = better.passed + worse.passed
    tail = sum(
        math.exp(
            _log_choose(better.trials, share)
            + _log_choose(worse.trials, passed - share)
            - _log_choose(better.trials + worse.trials, passed)
        )
        for share in range(better.passed, min(better.trials, passed) + 1)
    )
    return tail * cases <= _CASE_ALPHA


def _trial_noise(tallies: Sequence[Tally]) -> float:
    """The variance of the mean rate that comes from repeating, as if one more trial had gone the other way."""
    seen = sum(tally.rate * (1 - tally.rate) / (tally.trials - 1) for tally in tallies if tally.trials > 1)
    return seen / len(tallies) ** 2 + 1 / sum(tally.trials for tally in tallies) ** 2


def _log_choose(items: int, chosen: int) -> float:
    return math.lgamma(items + 1) - math.lgamma(chosen + 1) - math.lgamma(items - chosen + 1)
