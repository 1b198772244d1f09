"""95% intervals for a success rate."""

import functools
import math
from collections.abc import Sequence

from goppi.statistics.distributions import Z_95, beta_quantile
from goppi.statistics.rates import Tally

Interval = tuple[float, float]

_FEW = 3


def wilson(successes: float, trials: float) -> Interval:
    """Wilson's score interval. Either count may be fractional. With no trials, it is everything."""
    if trials <= 0:
        return 0.0, 1.0
    return _lower_bound(successes, trials), 1 - _lower_bound(trials - successes, trials)


def interval_for_these_cases(tallies: Sequence[Tally]) -> Interval:
    """Where the rate would settle if the same cases were repeated for ever.

    Cases that differ make the total vary less than a binomial, so pooling their trials errs on the safe side.
    """
    return wilson(sum(tally.passed for tally in tallies), sum(tally.trials for tally in tallies))


def interval_for_new_cases(tallies: Sequence[Tally]) -> Interval:
    """Where the rate lies for other cases like these. Each case counts as one observation, however often repeated."""
    trials = sum(tally.trials for tally in tallies)
    if not trials:
        return wilson(0, 0)
    cases = trials**2 / sum(tally.trials**2 for tally in tallies)  # Fewer, when some weigh more than others.
    return wilson(cases * sum(tally.passed for tally in tallies) / trials, cases)


@functools.lru_cache(maxsize=1024)
def _lower_bound(successes: float, trials: float) -> float:
    if successes < 1e-9:
        return 0.0
    spread = Z_95 * math.sqrt(max(successes * (trials - successes), 0) / trials + Z_95**2 / 4)
    bound = (successes + Z_95**2 / 2 - spread) / (trials + Z_95**2)
    if successes <= _FEW:
        # Here the score bound is too high, and covers as little as 84%. The exact one-sided bound mends that.
        return min(bound, beta_quantile(0.05, successes, trials - successes + 1))
    return bound
