"""Whether a score from 0 to 1 has moved between two suites over the same cases."""

import math
from collections.abc import Sequence

from goppi.statistics.intervals import Z_95, Interval, t_95


def mean_change(differences: Sequence[float]) -> tuple[float, Interval]:
    """The mean of the cases' differences, with its 95% t interval. One case gives no interval."""
    cases = len(differences)
    mean = math.fsum(differences) / cases
    if cases == 1:
        return mean, (-1.0, 1.0)
    variance = math.fsum((each - mean) ** 2 for each in differences) / (cases - 1)
    # A few cases can move alike by luck, so the interval is as wide as if one had gone the other way.
    margin = max(t_95(cases - 1) * math.sqrt(variance / cases), Z_95 * 2 * abs(mean) / cases)
    return mean, (max(mean - margin, -1.0), min(mean + margin, 1.0))
