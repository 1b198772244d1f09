"""Checks work against a case's `expected`, or against one typed rule of an evaluator."""

from typing import TYPE_CHECKING

from goppi.core.errors import ConfigError, GoppiError, Problem, suggest
from goppi.core.evaluation import Sample
from goppi.core.expectations import Expected, FileRules, TextRules, Trajectory
from goppi.core.policy import Policy
from goppi.core.verdicts import Verdict
from goppi.evaluators.subjects import normalised, subject_of
from goppi.evaluators.text_rules import schema_of, text_checks
from goppi.evaluators.trajectory import trajectory_faults
from goppi.system.files import read_text

if TYPE_CHECKING:
    from goppi.evaluators.registry import Evaluators


def check_expected(
    expected: Expected, sample: Sample, evaluators: "Evaluators", *, observed: bool = False
) -> list[Verdict]:
    """One verdict for each key, file and evaluator. An empty `expected` gives none.

    `observed` says that the runtime reports every tool call, so a trace without one means that none was made.
    """
    policy = evaluators.policy
    verdicts = _text_verdicts(expected, sample, policy)
    verdicts += [_file_verdict(name, rules, sample, policy) for name, rules in _files(expected)]
    if expected.trajectory:
        verdicts.append(_trajectory_verdict(expected.trajectory, sample, observed))
    if expected.evaluators:
        verdicts += evaluators.evaluate_all(expected.evaluators, sample, failed=any(each.failed for each in verdicts))
    return verdicts


def expected_problems(expected: Expected, evaluators: "Evaluators") -> list[Problem]:
    """What would keep `expected` from being checked, with file and line."""
    known = evaluators.ids()
    problems = [
        expected.at.of("evaluators").problem(f"there is no evaluator '{name}'. {suggest(name, known)}")
        for name in expected.evaluators
        if name not in known
    ]
    for rules in (expected, *(rules for _, rules in _files(expected))):
        if rules.json_schema is not None:
            try:
                schema_of(rules, evaluators.policy)
            except ConfigError as error:
                problems += error.problems
    return problems


def _verdict(key: str, fault: str | None) -> Verdict:
    return Verdict(key, "major_fail", fault) if fault else Verdict(key, "pass")


def _text_verdicts(rules: TextRules, sample: Sample, policy: Policy) -> list[Verdict]:
    verdicts = []
    for key, check in text_checks(rules):
        try:
            name, text = subject_of(sample)
            verdicts.append(_verdict(key, check(rules, name, normalised(text), policy)))
        except GoppiError as error:
            verdicts.append(Verdict(key, "not_evaluated", str(error)))
    return verdicts


def _files(expected: Expected) -> list[tuple[str, FileRules]]:
    files = expected.files
    return list(files.items()) if isinstance(files, dict) else [(each.path, each) for each in files]


def _file_verdict(name: str, rules: FileRules, sample: Sample, policy: Policy) -> Verdict:
    path = sample.root / name
    if path.exists() != rules.exists:
        return _verdict("files", f"{name} does not exist. Create it." if rules.exists else f"{name} must not exist.")
    checks = [check for _, check in text_checks(rules)]
    if not rules.exists or (not checks and rules.equals is None):
        return _verdict("files", None)
    if not path.is_file():
        return _verdict("files", f"{name} must be a file.")
    try:
        text = normalised(read_text(path))
    except ConfigError as error:
        return _verdict("files", f"{name}: {error.problems[0].message}")
    try:
        faults = [fault for check in checks if (fault := check(rules, name, text, policy))]
    except GoppiError as error:
        return Verdict("files", "not_evaluated", str(error))
    if rules.equals is not None and text.rstrip("\n") != normalised(rules.equals).rstrip("\n"):
        faults.append(_first_difference(name, text, normalised(rules.equals)))
    return _verdict("files", " ".join(faults))


def _first_difference(name: str, text: str, wanted: str) -> str:
    lines, wanted_lines = text.rstrip("\n").split("\n"), wanted.rstrip("\n").split("\n")
    for number, wanted_line in enumerate(wanted_lines, 1):
        if lines[number - 1 : number] != [wanted_line]:
            return f"Line {number} of {name} must be '{wanted_line[:200]}'."
    return f"{name} must end after line {len(wanted_lines)}."


def _trajectory_verdict(trajectory: Trajectory, sample: Sample, observed: bool) -> Verdict:
    try:
        faults = trajectory_faults(trajectory, sample.records(), str(sample.root), observed)
    except GoppiError as error:
        return Verdict("trajectory", "not_evaluated", str(error))
    return _verdict("trajectory", " ".join(faults))
