"""Two suites, paired by case."""

from collections import Counter
from pathlib import Path

import msgspec

from goppi.core.errors import UsageError
from goppi.runs.results import REPORT_VERSION, STATUSES
from goppi.statistics.paired import Pair, changed_beyond_chance, paired_difference
from goppi.statistics.scores import mean_change
from goppi.suites.results import CaseChange, CaseReport, Comparison, ScoreChange, SuiteReport
from goppi.system.files import read_text


def read_report(path: Path) -> SuiteReport:
    """A report that `--json` printed."""
    try:
        report = msgspec.json.decode(read_text(path), type=SuiteReport)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(
            f"{path} is not a suite's report ({error}). Save one with `goppi run --json > FILE`."
        ) from None
    if report.version > REPORT_VERSION:
        raise UsageError(f"{path} has format {report.version}, which is newer than this goppi. Upgrade it.")
    for case in report.cases:
        counts = case.counts = dict.fromkeys(STATUSES, 0) | case.counts
        if sum(counts.values()) != case.planned or min(*counts.values(), case.skipped, case.incomplete) < 0:
            raise UsageError(f"{path}: the counts of case '{case.case_id}' do not add up. Save the report again.")
    return report


def compare(a: SuiteReport, b: SuiteReport) -> Comparison:
    cases_a, cases_b = _by_name(a, b), _by_name(b, a)
    shared = [(cases_a[name], case) for name, case in cases_b.items() if name in cases_a]
    if not shared:
        raise UsageError(f"{a.suite_id} and {b.suite_id} have no case in common, so they cannot be compared.")
    pairs = [(before.tally(), after.tally()) for before, after in shared]
    difference, interval = paired_difference(pairs)
    changes = [
        CaseChange(
            case_id=case.case_id,
            skill_id=case.skill_id,
            a=tuple(before),  # type: ignore[arg-type]
            b=tuple(after),  # type: ignore[arg-type]
            difference=round(after.rate - before.rate, 12),
            beyond_chance=is_sure,
        )
        for (earlier, case), (before, after) in zip(shared, pairs, strict=True)
        if before.rate != after.rate
        if (is_sure := _is_beyond_chance(earlier, case, len(pairs))) or not (earlier.unended or case.unended)
    ]
    cost_a, per_trial_a = _cost(a, [before for before, _ in shared])
    cost_b, per_trial_b = _cost(b, [after for _, after in shared])
    comparison = Comparison(
        a=a.suite_id,
        b=b.suite_id,
        verdict="no_clear_change",
        reason="the difference could be chance",
        paired_cases=len(pairs),
        success_rate_a=sum(before.rate for before, _ in pairs) / len(pairs),
        success_rate_b=sum(after.rate for _, after in pairs) / len(pairs),
        difference=round(difference, 12),
        interval=interval,
        changed_cases=sorted(changes, key=lambda change: change.difference),
        only_in_a=[name for name in cases_a if name not in cases_b],
        only_in_b=[name for name in cases_b if name not in cases_a],
        cost_a=cost_a,
        cost_b=cost_b,
        cost_difference=None if cost_a is None or cost_b is None else round(cost_b - cost_a, 10),
        cost_per_trial_a=per_trial_a,
        cost_per_trial_b=per_trial_b,
        unended=(sum(case.unended for case, _ in shared), sum(case.unended for _, case in shared)),
        frozen_differences={
            # An older report lacks the newer conditions, which is no sign that they changed.
            name: (before, b.frozen[name])
            for name, before in a.frozen.items()
            if b.frozen.get(name, before) != before
        },
    )
    comparison.scores = _score_changes(shared)
    _give_verdict(comparison, shared, [report.suite_id for report in (a, b) if not report.valid])
    return comparison


def _is_beyond_chance(before: CaseReport, after: CaseReport, cases: int) -> bool:
    """Whatever the trials with no result would have come to."""
    lower, higher = sorted((before, after), key=lambda case: case.tally().rate)
    closest = (lower.tally(at_best=True), higher.tally())
    return closest[0].rate < closest[1].rate and changed_beyond_chance(closest, cases)


def _score_changes(shared: list[tuple[CaseReport, CaseReport]]) -> dict[str, ScoreChange]:
    pairs: dict[str, list[tuple[float, float]]] = {}
    for before, after in shared:
        for name in filter(before.scores.__contains__, after.scores):
            pairs.setdefault(name, []).append((before.scores[name], after.scores[name]))
    changes = {}
    for name, scores in pairs.items():
        difference, interval = mean_change([b - a for a, b in scores])
        a, b = (sum(side) / len(scores) for side in zip(*scores, strict=True))
        changes[name] = ScoreChange(
            a=a, b=b, difference=round(difference, 12), interval=interval, paired_cases=len(scores)
        )
    return changes


def _cost(report: SuiteReport, cases: list[CaseReport]) -> tuple[float | None, float | None]:
    """Of these cases, and of one of their trials. Where the whole cost is known, a case with none spent nothing."""
    if report.total_cost is None and any(case.total_cost is None for case in cases):
        return None, None
    total, ran = sum(case.total_cost or 0 for case in cases), sum(case.counted - case.missing for case in cases)
    return round(total, 10), round(total / ran, 10) if ran else None


def _give_verdict(comparison: Comparison, shared: list[tuple[CaseReport, CaseReport]], invalid: list[str]) -> None:
    """A trial with no result, as after an outage, can neither make a regression nor hide one."""
    best_for_b = [(before.tally(), after.tally(at_best=True)) for before, after in shared]
    worst_for_b = [(before.tally(at_best=True), after.tally()) for before, after in shared]
    if invalid:
        comparison.verdict, comparison.reason = "incomplete", f"{invalid[0]} is invalid: its conditions changed midway"
    elif reason := _worse(best_for_b):
        comparison.verdict, comparison.reason = "regression", reason
    elif _worse(worst_for_b):
        comparison.verdict, comparison.reason = "incomplete", "trials with no result could be hiding a regression"
    elif paired_difference(worst_for_b)[1][0] > 0:
        comparison.verdict, comparison.reason = "improvement", "the whole interval is above zero"


def _worse(pairs: list[Pair]) -> str | None:
    difference, (_, high) = paired_difference(pairs)
    if high < 0:
        return "the whole interval is below zero"
    fell = [pair for pair in pairs if pair[1].rate < pair[0].rate and changed_beyond_chance(pair, len(pairs))]
    if fell and difference < -1e-12:
        return f"the mean fell, and {len(fell)} of the cases fell by more than chance explains"
    return None


def _by_name(report: SuiteReport, other: SuiteReport) -> dict[str, CaseReport]:
    """By id alone, so that two skills can be compared on the same cases, unless skills share an id."""
    shared = {
        case_id
        for cases in (report.cases, other.cases)
        for case_id, count in Counter(case.case_id for case in cases).items()
        if count > 1
    }
    return {
        f"{case.skill_id}/{case.case_id}" if case.case_id in shared else case.case_id: case
        for case in report.cases
        if case.counted
    }
