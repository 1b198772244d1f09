import json
import random

import pytest
from support.projects import shared

from goppi.statistics.agreement import Confusion, kappa, kappa_interval
from goppi.statistics.correction import CannotCorrect, Judged, corrected_rate

GOOD_JUDGE = Confusion(true_pass=90, false_pass=20, true_fail=80, false_fail=10)


def test_the_estimate_undoes_the_judges_errors():
    assert corrected_rate(Judged(55, 45), GOOD_JUDGE)[0] == pytest.approx(0.5)
    assert corrected_rate(Judged(55, 45, other_passed=30, other_failed=70), GOOD_JUDGE)[0] == pytest.approx(0.4)


def test_fewer_labels_widen_the_interval():
    _, (low, high) = corrected_rate(Judged(5500, 4500), GOOD_JUDGE)
    _, (wider_low, wider_high) = corrected_rate(Judged(5500, 4500), Confusion(18, 4, 16, 2))
    assert wider_low < low < 0.45 and 0.55 < high < wider_high


@pytest.mark.parametrize(
    ("calibration", "trials", "why"),
    [
        (Confusion(5500, 4500, 5500, 4500), Judged(5, 5), "near chance"),
        (Confusion(2, 1, 2, 1), Judged(5, 5), "Label more"),
        (Confusion(50, 0, 0, 0), Judged(5, 5), "Nothing is labelled fail"),
        (GOOD_JUDGE, Judged(0, 1000), "cannot hold"),
    ],
)
def test_refusals(calibration, trials, why):
    with pytest.raises(CannotCorrect, match=why):
        corrected_rate(trials, calibration)


def test_kappa():
    assert kappa(Confusion(20, 10, 15, 5)) == pytest.approx(0.4)
    assert kappa(Confusion(9, 0, 0, 0)) is None
    low, high = kappa_interval(Confusion(5, 0, 5, 0))
    assert low < 0.7 and high == 1


def coverage(outcomes):
    """Of the intervals given. A refusal because the data do not fit counts as a miss."""
    covered = []
    for trials, calibration, truth in outcomes:
        try:
            low, high = corrected_rate(trials, calibration)[1]
            covered.append(low <= truth <= high)
        except CannotCorrect as refusal:
            covered += [False] * ("cannot hold" in str(refusal))
    assert len(covered) >= 300
    return sum(covered) / len(covered)


@pytest.mark.parametrize("rate", [0.05, 0.3, 0.6, 0.95])
@pytest.mark.parametrize(("sensitivity", "specificity"), [(0.82, 0.76), (0.95, 0.6), (0.98, 0.98)])
@pytest.mark.parametrize(("labels", "size", "others"), [(40, 200, 0), (200, 30, 0), (100, 100, 0.4)])
def test_the_interval_covers_the_true_rate_on_trials_it_was_not_fitted_to(
    rate, sensitivity, specificity, labels, size, others
):
    chance = random.Random(1)

    def judged(share, count):
        truths = [chance.random() < share for _ in range(count)]
        return [(good, chance.random() < (sensitivity if good else 1 - specificity)) for good in truths]

    def outcome():
        kinds = chance.choices(["judged", "passed", "failed"], [1 - others, others / 4, others * 3 / 4], k=size)
        passed = sum(verdict for _, verdict in judged(rate, kinds.count("judged")))
        trials = Judged(passed, kinds.count("judged") - passed, kinds.count("passed"), kinds.count("failed"))
        return trials, Confusion.of(judged(0.5, labels)), rate * (1 - others) + others / 4

    measured = coverage(outcome() for _ in range(1500))
    assert measured >= 0.93


def test_the_interval_covers_peoples_rate_on_held_out_wice_claims():
    claims = map(json.loads, shared("data/wice/claims_100.jsonl").read_text().splitlines())
    pairs = [(claim["human"] == "supported", claim["judge_scores"]["gpt-4-0613"] == 1) for claim in claims]
    chance = random.Random(1)

    def outcome():
        chance.shuffle(pairs)
        passed = sum(verdict for _, verdict in pairs[60:])
        return Judged(passed, 40 - passed), Confusion.of(pairs[:60]), sum(label for label, _ in pairs[60:]) / 40

    measured = coverage(outcome() for _ in range(2000))
    assert measured >= 0.93
