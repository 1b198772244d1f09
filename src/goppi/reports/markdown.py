"""A suite in a few lines of Markdown, for a pull request."""

from collections.abc import Sequence

from goppi.core.wording import counted, inline
from goppi.reports import sentences
from goppi.suites.results import SuiteReport

_MOST_CASES = 10


def suite_markdown(report: SuiteReport) -> str:
    agent = " on ".join(inline(name) for name in (report.runtime, report.model) if name)
    parts = [
        f"## goppi: {sentences.VERDICTS[report.outcome].lower()}",
        f"Suite {inline(report.suite_id)}: {counted(report.case_count, 'case')}, {agent}.",
        *(f"> {inline(notice, 600)}" for notice in sentences.notices(report)),
        table(("Measure", "Result"), sentences.headline_figures(report)),
        "\n".join(f"- Gate: {inline(sentences.gate_sentence(gate), 600)}" for gate in report.gates),
    ]
    if report.baseline:
        parts.append(f"Against {inline(report.baseline.a)}. {inline(sentences.comparison_sentence(report.baseline))}")
    if weakest := sentences.weakest_cases(report):
        rows = [
            (
                case.case_id,
                f"{case.counts['passed']} of {case.counted}",
                problems[0][1].reason if problems else "not run",
            )
            for case in weakest[:_MOST_CASES]
            for problems in [sentences.common_problems([case])]
        ]
        parts.append(table(("Case", "Passed", "Commonest problem"), rows))
    if len(weakest) > _MOST_CASES:
        parts.append(f"And {counted(len(weakest) - _MOST_CASES, 'more case')} with a trial that did not pass.")
    return "\n\n".join(part for part in parts if part) + "\n"


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([inline(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
