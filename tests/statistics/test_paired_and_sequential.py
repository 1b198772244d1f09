import random
from collections import Counter

import pytest

from goppi.statistics.paired import changed_beyond_chance, paired_difference
from goppi.statistics.rates import Tally
from goppi.statistics.sequential import SequentialTest, anytime_interval, fair_order


def test_two_cases_that_each_lose_one_trial_prove_nothing():
    difference, (low, high) = paired_difference([(Tally(5, 5), Tally(4, 5))] * 2)
    assert difference == pytest.approx(-0.2)
    assert low < 0 < high


def test_one_case_with_many_trials_can_show_a_difference():
    _, (_, high) = paired_difference([(Tally(20, 20), Tally(5, 20))])
    assert high < 0


def test_one_changed_case_is_weighed_against_the_number_of_cases():
    assert changed_beyond_chance((Tally(10, 10), Tally(0, 10)), cases=50)
    assert not changed_beyond_chance((Tally(5, 5), Tally(0, 5)), cases=50)


@pytest.mark.parametrize(("cases", "repeats"), [(1, 10), (3, 5), (10, 1), (20, 10)])
def test_an_unchanged_agent_is_seldom_called_worse(cases, repeats):
    chance, draws, alarms = random.Random(2), 600, 0
    for _ in range(draws):
        rates = [chance.betavariate(2, 1) for _ in range(cases)]
        pairs = [
            tuple(Tally(sum(chance.random() < rate for _ in range(repeats)), repeats) for _ in "ab") for rate in rates
        ]
        alarms += paired_difference(pairs)[1][1] < 0
    assert alarms / draws <= 0.05


def run_until_settled(rates, threshold, seed):
    chance, test = random.Random(seed), SequentialTest(threshold)
    for case, _ in fair_order([200 // len(rates)] * len(rates), f"order {seed}"):
        if test.add(chance.random() < rates[case]):
            break
    return test


def cases_with_mean(mean, shape):
    hard_ones_last = [float(case < round(mean * 200)) for case in range(200)]
    return {"alike": [mean] * 20, "sorted": hard_ones_last[::10], "one trial each": hard_ones_last}[shape]


@pytest.mark.parametrize("shape", ["alike", "sorted", "one trial each"])
@pytest.mark.parametrize("threshold", [0.5, 0.8, 0.95])
def test_at_the_threshold_early_stopping_settles_at_most_5_percent_of_suites(threshold, shape):
    tests = [run_until_settled(cases_with_mean(threshold, shape), threshold, seed) for seed in range(500)]
    wrong = sum(test.settled is not None for test in tests) / len(tests)
    print(f"wrong {wrong:.3f}")
    assert wrong <= 0.05


@pytest.mark.parametrize("shape", ["alike", "sorted"])
@pytest.mark.parametrize(("threshold", "rate"), [(0.5, 0.7), (0.5, 0.3), (0.7, 0.9), (0.8, 0.6), (0.6, 0.4)])
def test_a_fifth_from_the_threshold_early_stopping_saves_half_of_200_trials(threshold, rate, shape):
    tests = [run_until_settled(cases_with_mean(rate, shape), threshold, seed) for seed in range(200)]
    used = sum(test.seen for test in tests) / len(tests)
    print(f"used {used:.0f}")
    assert used <= 100
    assert {test.settled for test in tests} <= {"met" if rate > threshold else "missed", None}


@pytest.mark.parametrize("rate", [0.55, 0.7, 0.9])
def test_the_interval_after_an_early_stop_still_covers_the_rate(rate):
    covered = 0
    for seed in range(300):
        chance, test, passed = random.Random(seed), SequentialTest(0.5), 0
        while not test.settled and test.seen < 200:
            passed += (outcome := chance.random() < rate)
            test.add(outcome)
        low, high = anytime_interval(passed, test.seen)
        covered += low <= rate <= high
    assert covered / 300 >= 0.95


def test_trials_with_no_result_settle_nothing():
    test = SequentialTest(0.5)
    assert [test.add(None) for _ in range(100)] == [None] * 100


def test_one_failure_settles_a_gate_of_one_and_no_number_of_passes_does():
    test = SequentialTest(1)
    assert not any(test.add(True) for _ in range(500))
    assert test.add(False) == "missed"


def test_every_first_part_of_the_order_is_in_proportion_to_the_repeats():
    order = fair_order([30, 10], "seed")
    assert sorted(order) == [(0, trial) for trial in range(30)] + [(1, trial) for trial in range(10)]
    assert Counter(case for case, _ in order[:20]) == {0: 15, 1: 5}
