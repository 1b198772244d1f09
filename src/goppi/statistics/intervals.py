"""95% intervals for a success rate, and the two quantiles that the standard library lacks.

Importing SciPy for those would outlast a whole suite.
"""

import functools
import math
from collections.abc import Sequence

from goppi.statistics.rates import Tally

Interval = tuple[float, float]

_FEW = 3
Z_95 = 1.959963984540054
"""The normal quantile of a two-sided 95% interval."""
_MANY_DEGREES = 250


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


def beta_quantile(probability: float, a: float, b: float) -> float:
    low, high = 0.0, 1.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if _beta_cdf(middle, a, b) < probability else (low, middle)
    return (low + high) / 2


def z_95(comparisons: int = 1) -> float:
    """The normal quantile of two-sided intervals that all hold together 95% of the time, by Bonferroni's bound."""
    if comparisons == 1:
        return Z_95
    from statistics import NormalDist

    return -NormalDist().inv_cdf(0.025 / comparisons)


def t_95(degrees_of_freedom: int, comparisons: int = 1) -> float:
    """Student's t quantile of a two-sided 95% interval, or of several as for `z_95`."""
    if degrees_of_freedom >= _MANY_DEGREES:  # The series below gets slow, and Fisher's expansion is good to 1e-9.
        z, n = z_95(comparisons), degrees_of_freedom
        terms = (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
        return z + sum(term / n**power for power, term in enumerate(terms, 1))
    x = beta_quantile(0.05 / comparisons, degrees_of_freedom / 2, 0.5)
    return math.sqrt(degrees_of_freedom * (1 - x) / x)


def _beta_cdf(x: float, a: float, b: float) -> float:
    """By the hypergeometric series, whose terms shrink from the first on the near side of the mean."""
    if x > (a + 1) / (a + b + 2):
        return 1 - _beta_cdf(1 - x, b, a)
    total = term = 1.0
    step = 0
    while term > total * 1e-15:
        term *= x * (a + b + step) / (a + 1 + step)
        total += term
        step += 1
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) * total / a
