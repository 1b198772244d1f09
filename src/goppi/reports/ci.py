"""A suite for a CI system: a few lines of Markdown for a pull request, and JUnit XML with a test for each trial."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from goppi.core.text import one_line, printable
from goppi.core.wording import counted, inline
from goppi.reports import sentences
from goppi.reports.matrix_table import matrix_notices, matrix_problems, matrix_sentences, matrix_table
from goppi.reports.tag_table import tag_table
from goppi.runs.results import TrialResult
from goppi.suites.matrix_report import MatrixReport, Report
from goppi.suites.results import CaseReport, SuiteReport

_MOST_CASES = 10
# A trial with no result is an error: CI systems show a skipped test as if all were well.
_TAGS = {"failed": "failure", "unverified": "error", "pending": "error", "error": "error", "not_run": "error"}


def suite_markdown(report: SuiteReport) -> str:
    agent = " on ".join(inline(name) for name in (report.runtime, report.model) if name)
    parts = [
        f"## goppi: {report.status}",
        f"Suite {inline(report.suite_id)}: {counted(report.case_count, 'case')}, {agent}.",
        *(f"> {inline(notice, 600)}" for notice in sentences.notices(report)),
        table(("Measure", "Result"), sentences.headline_figures(report)),
        "\n".join(f"- Gate: {inline(sentences.gate_sentence(gate), 600)}" for gate in report.gates),
        _tags(report),
    ]
    if report.baseline:
        parts.append(f"Against {inline(report.baseline.a)}. {inline(sentences.comparison_sentence(report.baseline))}")
        parts += map(inline, sentences.score_changes(report.baseline))
    if weakest := sentences.weakest_cases(report):
        rows = []
        for case in weakest[:_MOST_CASES]:
            problem = next((trial.reason for _, trial in sentences.common_problems([case])), "not run")
            rows.append((f"{case.case_id} {case.about}".strip(), f"{case.counts['passed']} of {case.counted}", problem))
        parts.append(table(("Case", "Passed", "Commonest problem"), rows))
    if len(weakest) > _MOST_CASES:
        parts.append(f"And {counted(len(weakest) - _MOST_CASES, 'more case')} with a trial that did not pass.")
    return "\n\n".join(part for part in parts if part) + "\n"


def matrix_markdown(matrix: MatrixReport) -> str:
    header, rows = matrix_table(matrix)
    problems = [(name, problem) for name, problem, _ in matrix_problems(matrix)]
    parts = [
        f"## goppi: {matrix.status}",
        f"{inline(matrix.matrix_id)}: {len(rows)} suites of {counted(matrix.suites[0].case_count, 'case')}.",
        *(f"> {inline(notice, 600)}" for notice in matrix_notices(matrix)),
        table([inline(title) for title in header], rows),
        "\n".join(f"- {inline(sentence, 600)}" for sentence in matrix_sentences(matrix)),
        _tags(matrix),
        table(("Suite", "Commonest problem"), problems) if problems else "",
    ]
    return "\n\n".join(part for part in parts if part) + "\n"


def _tags(report: Report) -> str:
    header, rows = tag_table(report)
    return table([inline(title) for title in header], rows) if rows else ""


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([inline(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def junit_xml(report: Report) -> bytes:
    if isinstance(report, MatrixReport):
        name, seconds = report.matrix_id, max(suite.seconds for suite in report.suites)
        groups = [
            group
            for column, suite in zip(report.columns, report.suites, strict=True)
            for group in _test_suites(suite, f" ({column.name})", may_fail=column.outcome is None)
        ]
    else:
        name, seconds, groups = report.suite_id, report.seconds, _test_suites(report)
    root = Element("testsuites", name=f"goppi {name}", time=f"{seconds:.3f}")
    root.extend(groups)
    for group in (root, *groups):
        for total, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            group.set(total, str(sum(1 for _ in group.iter(tag))))
    indent(root)
    xml: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return xml + b"\n"


def _test_suites(report: SuiteReport, label: str = "", may_fail: bool = False) -> list[Element]:
    """One for each skill. The `label` keeps apart the same trial of a matrix's suites."""
    suites: dict[str | None, Element] = {}
    for case in report.cases:
        if case.skill_id not in suites:
            suite = suites[case.skill_id] = Element("testsuite", name=printable((case.skill_id or "goppi") + label))
            properties = SubElement(suite, "properties")
            for name, value in {"suite_id": report.suite_id, **report.frozen}.items():
                SubElement(properties, "property", name=printable(name), value=printable(value))
        suites[case.skill_id].extend(_test(case, trial, report.stopped_early, label, may_fail) for trial in case.trials)
    for reason in report.invalid_because:
        test = SubElement(next(iter(suites.values())), "testcase", classname="goppi", name="frozen conditions")
        SubElement(test, "error", type="invalid", message=one_line(reason, 500))
    return list(suites.values())


def _test(case: CaseReport, trial: TrialResult, stopped_early: bool, label: str, may_fail: bool) -> Element:
    test = Element(
        "testcase",
        classname=printable(f"{case.skill_id or 'goppi'}.{case.case_id}"),
        name=printable(f"{case.case_id}[{trial.trial}]{label}"),
        time=f"{trial.seconds:.3f}",
    )
    if stopped_early and trial.run_id is None:
        SubElement(test, "skipped", message="The gate was settled before this trial.")
    elif may_fail and trial.status == "failed":
        SubElement(test, "skipped", message=one_line(f"It failed without the skill. {trial.reason}", 500))
    elif tag := _TAGS.get(trial.status):
        outcome = SubElement(test, tag, type=trial.status, message=one_line(trial.reason or trial.status, 500))
        outcome.text = printable(f"{trial.reason}\ngoppi trace {trial.run_id}") if trial.run_id else None
    return test
