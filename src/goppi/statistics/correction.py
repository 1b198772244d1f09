"""A success rate corrected for the errors of the judge that measured it.

The estimate is Rogan and Gladen's. Its interval is Fieller's: every rate that the judged trials and the calibration
together cannot rule out, with a few made-up observations in each count so that small samples keep their coverage.
"""

import math

from msgspec import Struct

from goppi.statistics.agreement import Confusion
from goppi.statistics.intervals import Z_95, Interval

LEAST_SEPARATION = 0.2
"""Sensitivity plus specificity less 1. Below this, the correction multiplies every error by more than 5."""
_FEW_LABELS = 10


class CannotCorrect(ValueError):
    """Its text says why, and what to do."""


class Judged(Struct, frozen=True):
    """Trials by what decided them."""

    passed: int
    """Passed by the judge, and by every other check."""
    failed: int
    """Failed by the judge alone."""
    other_passed: int = 0
    other_failed: int = 0


class CorrectedRate(Struct, kw_only=True):
    """What a suite's report says of one calibrated evaluator."""

    evaluator: str
    success_rate: float | None = None
    interval: Interval | None = None
    labels: int | None = None
    refused: str | None = None
    """Why there is no rate."""

    def __str__(self) -> str:
        if self.success_rate is None or self.interval is None:
            return f"Not corrected for the errors of {self.evaluator}. {self.refused}"
        low, high = self.interval
        return (
            f"Corrected for the errors of {self.evaluator}: {self.success_rate:.1%} "
            f"(95% interval {low:.1%} to {high:.1%}, with {self.labels} labels)"
        )


def why_not_correctable(calibration: Confusion) -> str | None:
    if not calibration.labelled_pass or not calibration.labelled_fail:
        lacking = "fail" if calibration.labelled_pass else "pass"
        return f"Nothing is labelled {lacking}, so one kind of error is unmeasured. Label examples of both kinds."
    rightly = calibration.true_pass / calibration.labelled_pass
    wrongly = calibration.false_pass / calibration.labelled_fail
    rates = f"it passes {rightly:.0%} of good work and {wrongly:.0%} of bad work"
    is_few = min(calibration.labelled_pass, calibration.labelled_fail) < _FEW_LABELS
    if rightly - wrongly < LEAST_SEPARATION and not is_few:
        return f"The judge is near chance: {rates}. Improve its criteria or its model, and calibrate again."
    (hit, hit_variance), (slip, slip_variance) = _error_rates(calibration)
    if rightly - wrongly < LEAST_SEPARATION or hit - slip <= Z_95 * math.sqrt(hit_variance + slip_variance):
        return f"The judge cannot be told from chance on {calibration.total} labels: {rates}. Label more."
    return None


def corrected_rate(trials: Judged, calibration: Confusion) -> tuple[float, Interval]:
    """The share of trials that people would have passed, with its 95% interval. Raises `CannotCorrect`."""
    if reason := why_not_correctable(calibration):
        raise CannotCorrect(reason)
    judged = trials.passed + trials.failed
    total = judged + trials.other_passed + trials.other_failed
    wrongly = calibration.false_pass / calibration.labelled_fail
    truly = (trials.passed - judged * wrongly) / (calibration.true_pass / calibration.labelled_pass - wrongly)
    estimate = (trials.other_passed + min(max(truly, 0), judged)) / total
    low, high = _fieller(trials, calibration)
    if high < 0 or low > 1:
        raise CannotCorrect("The judge's error rates cannot hold for these trials. Label a sample of them.")
    return estimate, (max(min(low, estimate), 0), min(max(high, estimate), 1))


def _error_rates(calibration: Confusion) -> list[tuple[float, float]]:
    """The chances of passing good and bad work, each with its variance."""
    counts = (calibration.true_pass, calibration.labelled_pass), (calibration.false_pass, calibration.labelled_fail)
    rates = [((passed + 1) / (size + 2), size + 2) for passed, size in counts]
    return [(rate, rate * (1 - rate) / size) for rate, size in rates]


def _fieller(trials: Judged, calibration: Confusion) -> Interval:
    (hit, hit_variance), (slip, slip_variance) = _error_rates(calibration)
    gap, added = hit - slip, Z_95**2 / 2
    # What a trial of each kind adds to gap * rate, and how many there are.
    kinds = [(1 - slip, trials.passed + added), (-slip, trials.failed + added)]
    kinds += [(gap, trials.other_passed), (0, trials.other_failed)]
    total = sum(count for _, count in kinds)
    mean = sum(value * count for value, count in kinds) / total
    sampling = sum((value - mean) ** 2 * count for value, count in kinds) / total**2
    least = trials.other_passed / total
    most = 1 - trials.other_failed / total
    # (mean - gap * rate)² <= z² (sampling + (rate - least)² hit_variance + (most - rate)² slip_variance)
    z2 = Z_95**2
    a = gap**2 - z2 * (hit_variance + slip_variance)
    half_b = mean * gap - z2 * (least * hit_variance + most * slip_variance)
    c = mean**2 - z2 * (sampling + least**2 * hit_variance + most**2 * slip_variance)
    root = math.sqrt(max(half_b**2 - a * c, 0))
    return (half_b - root) / a, (half_b + root) / a
