"""A suite as JUnit XML, for CI systems: one test for each trial."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from goppi.core.text import one_line, printable
from goppi.runs.results import TrialResult
from goppi.suites.results import CaseReport, SuiteReport

# A trial with no result is an error: CI systems show a skipped test as if all were well.
_TAGS = {"failed": "failure", "unverified": "error", "pending": "error", "error": "error", "not_run": "error"}


def junit_xml(report: SuiteReport) -> bytes:
    root = Element("testsuites", name=f"goppi {report.suite_id}", time=f"{report.seconds:.3f}")
    suites: dict[str | None, Element] = {}
    for case in report.cases:
        if case.skill_id not in suites:
            suite = suites[case.skill_id] = SubElement(root, "testsuite", name=printable(case.skill_id or "goppi"))
            properties = SubElement(suite, "properties")
            for name, value in {"suite_id": report.suite_id, **report.frozen}.items():
                SubElement(properties, "property", name=printable(name), value=printable(value))
        suites[case.skill_id].extend(_test(case, trial, report.stopped_early) for trial in case.trials)
    for reason in report.invalid_because:
        test = SubElement(next(iter(suites.values())), "testcase", classname="goppi", name="frozen conditions")
        SubElement(test, "error", type="invalid", message=one_line(reason, 500))
    for group in (root, *suites.values()):
        for total, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            group.set(total, str(sum(1 for _ in group.iter(tag))))
    indent(root)
    xml: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return xml + b"\n"


def _test(case: CaseReport, trial: TrialResult, stopped_early: bool) -> Element:
    test = Element(
        "testcase",
        classname=printable(f"{case.skill_id or 'goppi'}.{case.case_id}"),
        name=printable(f"{case.case_id}[{trial.trial}]"),
        time=f"{trial.seconds:.3f}",
    )
    if stopped_early and trial.run_id is None:
        SubElement(test, "skipped", message="The gate was settled before this trial.")
    elif tag := _TAGS.get(trial.status):
        outcome = SubElement(test, tag, type=trial.status, message=one_line(trial.reason or trial.status, 500))
        outcome.text = printable(f"{trial.reason}\ngoppi trace {trial.run_id}") if trial.run_id else None
    return test
