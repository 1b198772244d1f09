import random

import pytest

from goppi.statistics.intervals import t_95, z_95
from goppi.statistics.paired import paired_difference
from goppi.statistics.rates import Tally

DRAWS, COLUMNS = 500, 7


def test_the_quantiles_are_those_of_the_tables():
    assert (z_95(5), t_95(10, 5), t_95(1, 5), t_95(1000, 5)) == pytest.approx((2.576, 3.169, 63.657, 2.581), abs=1e-3)


def false_alarms(cases, repeat, comparisons):
    """The share of matrices of equal agents in which some column differs from the first."""
    draw, alarms = random.Random(1), 0
    for _ in range(DRAWS):
        rates = [draw.betavariate(2, 1.5) for _ in range(cases)]
        first, *others = (
            [Tally(sum(draw.random() < rate for _ in range(repeat)), repeat) for rate in rates] for _ in range(COLUMNS)
        )
        intervals = (paired_difference(list(zip(first, other, strict=True)), comparisons)[1] for other in others)
        alarms += any(low > 0 or high < 0 for low, high in intervals)
    return alarms / DRAWS


@pytest.mark.parametrize(("cases", "repeat"), [(5, 5), (20, 3), (40, 1)])
def test_equal_agents_seldom_differ_anywhere_in_the_table(cases, repeat):
    assert false_alarms(cases, repeat, COLUMNS - 1) <= 0.05


def test_without_the_correction_they_often_would():
    assert false_alarms(20, 3, 1) > 0.1
