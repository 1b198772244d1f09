import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goppi.statistics.intervals import interval_for_new_cases, interval_for_these_cases, t_95, wilson
from goppi.statistics.rates import Tally, disagreement, pass_at_k, pass_hat_k

tallies = st.integers(1, 8).flatmap(lambda trials: st.builds(Tally, st.integers(0, trials), st.just(trials)))


@given(tallies)
def test_k_metrics_equal_a_count_over_every_subset_of_the_trials(tally):
    outcomes = [trial < tally.passed for trial in range(tally.trials)]
    for k in range(1, tally.trials + 1):
        subsets = list(itertools.combinations(outcomes, k))
        assert pass_hat_k([tally])[k - 1] == pytest.approx(sum(map(all, subsets)) / len(subsets))
        assert pass_at_k([tally])[k - 1] == pytest.approx(sum(map(any, subsets)) / len(subsets))


def test_k_stops_at_the_fewest_trials_of_any_case():
    assert pass_hat_k([Tally(2, 2), Tally(0, 5)]) == [0.5, 0.5]


def test_disagreement_needs_two_trials():
    assert disagreement([Tally(1, 1)]) is None
    assert disagreement([Tally(1, 2), Tally(3, 3), Tally(1, 1)]) == 0.5


@pytest.mark.parametrize(("degrees", "tabled"), [(1, 12.706), (4, 2.776), (30, 2.042), (197, 1.972), (9999, 1.960)])
def test_t_quantiles_match_the_tables(degrees, tabled):
    assert t_95(degrees) == pytest.approx(tabled, abs=6e-4)


def test_wilson_matches_known_values():
    assert wilson(10, 10) == pytest.approx((0.7225, 1), abs=1e-4)
    assert wilson(84, 200) == pytest.approx((0.3537, 0.4893), abs=1e-4)


@given(st.lists(tallies, min_size=1, max_size=30))
def test_the_interval_for_new_cases_holds_the_other_and_both_hold_the_rate(cases):
    rate = sum(case.passed for case in cases) / sum(case.trials for case in cases)
    (low, high), (new_low, new_high) = interval_for_these_cases(cases), interval_for_new_cases(cases)
    bounds = [0, new_low, low, rate, high, new_high, 1]
    assert all(left <= right + 1e-9 for left, right in itertools.pairwise(bounds))


@pytest.mark.parametrize("likeness", [0.2, 2, 50], ids=["all-or-nothing", "mixed", "alike"])
@pytest.mark.parametrize("mean", [0.5, 0.8, 0.95])
@pytest.mark.parametrize(("cases", "repeats"), [(5, 10), (10, 5), (20, 10), (50, 4)])
def test_each_interval_covers_at_least_93_percent(cases, repeats, mean, likeness):
    chance, draws = random.Random(1), 1500
    these = new = 0
    for _ in range(draws):
        rates = [chance.betavariate(mean * likeness, (1 - mean) * likeness) for _ in range(cases)]
        seen = [Tally(sum(chance.random() < rate for _ in range(repeats)), repeats) for rate in rates]
        low, high = interval_for_these_cases(seen)
        these += low <= sum(rates) / cases <= high
        low, high = interval_for_new_cases(seen)
        new += low <= mean <= high
    print(f"coverage {these / draws:.3f} {new / draws:.3f}")
    assert min(these, new) / draws >= 0.93
