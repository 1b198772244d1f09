"""Where the marks of a chart go, in percent of its width and height, so that it fits any screen with no script."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from goppi.suites.results import SuiteReport

_MOST_TICKS = 8
_MOST_POINTS = 50


class Mark(Struct):
    x: float
    y: float
    has_tick: bool


class TrendMark(Mark):
    low: float
    high: float
    suite: SuiteReport
    changed: list[str]
    """The frozen conditions that differ from those of the suite before."""


def curve(rates: Mapping[int, float]) -> dict[int, Mark]:
    """Of very many points it keeps the first ones, where a curve bends most, and a share of the rest."""
    count = len(rates)
    marks = {k: Mark(_x(n, count), _y(rate), _has_tick(n, count)) for n, (k, rate) in enumerate(rates.items())}
    return {
        k: mark for k, mark in marks.items() if k <= _MOST_POINTS or mark.has_tick or k % (count // _MOST_POINTS) == 0
    }


def _series_of(report: SuiteReport) -> str:
    """Names the work that it measures. Rates on different work are no trend."""
    skills = ", ".join(sorted(report.skills)) or "Cases with no skill"
    # The suites of a matrix ran side by side, so they are no steps in time.
    column = (report.runtime, report.model) if report.matrix_id else ()
    parts = (skills, *column, report.variant, report.chosen, "without the skill" * report.without_skill)
    return " · ".join(filter(None, parts))


def trends(newest_first: Sequence[SuiteReport]) -> dict[str, list[TrendMark]]:
    groups: dict[str, list[SuiteReport]] = {}
    for report in newest_first:
        if report.is_finished and report.measured and report.success_rate is not None:
            groups.setdefault(_series_of(report), []).insert(0, report)
    return {name: _trend(reports) for name, reports in groups.items() if len(reports) > 1}


def _trend(reports: Sequence[SuiteReport]) -> list[TrendMark]:
    marks = []
    for n, report in enumerate(reports):
        before, frozen = reports[max(n - 1, 0)].frozen, report.frozen
        changed = [name for name in before | frozen if before.get(name) != frozen.get(name)]
        place = (_x(n, len(reports)), _y(report.success_rate or 0), _has_tick(n, len(reports)))
        marks.append(TrendMark(*place, _y(report.interval[0]), _y(report.interval[1]), report, changed))
    return marks


def _x(index: int, count: int) -> float:
    return round((index + 0.5) / count * 100, 2)


def _y(rate: float) -> float:
    return round(100 - rate * 100, 2)


def _has_tick(index: int, count: int) -> bool:
    return (count - 1 - index) % -(-count // _MOST_TICKS) == 0
