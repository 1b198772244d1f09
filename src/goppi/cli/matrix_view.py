"""A matrix on a terminal."""

from goppi.cli.common import print_json, print_table, say
from goppi.cli.report_view import COLOURS, show_next_steps, show_suite, show_tags
from goppi.core.text import one_line
from goppi.reports.matrix_table import matrix_notices, matrix_problems, matrix_sentences, matrix_table
from goppi.suites.matrix_report import MatrixReport, Report


def deliver(report: Report, as_json: bool) -> None:
    """Prints a suite's or a matrix's report, and exits with its gate's code."""
    if as_json:
        print_json(report)
    else:
        show_matrix(report) if isinstance(report, MatrixReport) else show_suite(report)
    raise SystemExit(report.exit_code)


def show_matrix(matrix: MatrixReport) -> None:
    print_table(*matrix_table(matrix))
    say()
    for sentence in matrix_sentences(matrix):
        say(sentence)
    show_tags(matrix)
    if problems := matrix_problems(matrix):
        say("\nWhy trials did not pass", bold=True)
    for name, problem, run_id in problems:
        say(f"{one_line(name)}: {one_line(problem, 200)}")
        say(f"     goppi trace {run_id}", dim=True)
    say()
    print_table(("Suite", "Its own report"), [(each.name, f"goppi report {each.suite_id}") for each in matrix.columns])
    say()
    for notice in matrix_notices(matrix):
        say(notice, fg="yellow")
    say(f"{matrix.status.capitalize()}: {matrix.matrix_id}", fg=COLOURS[matrix.outcome], bold=True)
    show_next_steps(matrix.suites_as_parts)
