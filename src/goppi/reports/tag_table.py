"""The success rate for each tag, such as a dataset's subjects or an import's prompts."""

from goppi.core.wording import percent, span
from goppi.suites.matrix_report import MatrixReport, Report
from goppi.suites.results import Figures


def tag_table(report: Report) -> tuple[list[str], list[list[str]]]:
    """A matrix has a column for each suite. There are no rows if no tag sets a group of cases apart."""
    if isinstance(report, MatrixReport):
        tags = dict.fromkeys(tag for suite in report.suites if suite.measured for tag in suite.tags)
        rows = [
            [tag, *(_rate(suite.tags.get(tag) if suite.measured else None) for suite in report.suites)] for tag in tags
        ]
        return ["Tag", *(column.name for column in report.columns)], rows
    rows = [[tag, _rate(each), span(each.interval)] for tag, each in report.tags.items() if report.measured]
    return ["Tag", "Passed", "95% interval"], rows


def _rate(figures: Figures | None) -> str:
    if not (figures and figures.ended):
        return "-"
    passed, so_far = figures.counts["passed"], " so far" * (figures.ended < figures.counted)
    return f"{percent(passed / figures.ended)} ({passed}/{figures.ended}){so_far}"
