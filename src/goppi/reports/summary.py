"""A suite or a matrix in a few lines of plain text, for a failed test."""

from goppi.core.text import one_line, printable
from goppi.reports import sentences
from goppi.reports.matrix_table import matrix_notices, matrix_problems, matrix_sentences, matrix_table
from goppi.suites.matrix_report import MatrixReport, Report
from goppi.suites.results import SuiteReport

_MOST_CASES = 10


def summary_text(report: Report) -> str:
    return printable("\n".join(_matrix_lines(report) if isinstance(report, MatrixReport) else _suite_lines(report)))


def _suite_lines(report: SuiteReport) -> list[str]:
    lines = [f"{report.status.capitalize()}: suite {report.suite_id}, {sentences.tally(report)}"]
    lines += [f"{label:<13} {text}" for label, text in sentences.headline_figures(report)]
    lines += [f"{'Gate':<13} {sentences.gate_sentence(gate)}" for gate in report.gates]
    if report.baseline:
        lines.append(f"{'Baseline':<13} {sentences.comparison_sentence(report.baseline)}")
    for case in sentences.weakest_cases(report)[:_MOST_CASES]:
        lines.append(f"{case.case_id}: {sentences.tally(case)}")
        for _, trial in sentences.common_problems([case])[:1]:
            lines += [f"    {one_line(trial.reason, 300)}", f"    goppi trace {trial.run_id}"]
    return [*lines, *sentences.notices(report), f"Every case: goppi report {report.suite_id}"]


def _matrix_lines(matrix: MatrixReport) -> list[str]:
    (_, *titles), rows = matrix_table(matrix)
    lines = [f"{matrix.status.capitalize()}: {matrix.matrix_id}"]
    for name, *cells in rows:
        lines.append(
            f"{name}: " + "; ".join(f"{title} {cell}" for title, cell in zip(titles, cells, strict=True) if cell)
        )
    lines += matrix_sentences(matrix)
    for name, problem, run_id in matrix_problems(matrix):
        lines += [f"{name}: {one_line(problem, 300)}", f"    goppi trace {run_id}"]
    return [*lines, *matrix_notices(matrix), f"The table: goppi report {matrix.matrix_id}"]
