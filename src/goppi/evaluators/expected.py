"""Checks work against a case's `expected`, or against one typed rule of an evaluator."""

import functools
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from goppi.core.errors import ConfigError, GoppiError, Problem, suggest
from goppi.core.evaluation import Sample
from goppi.core.expectations import Expected, FileRules, TextRules, Trajectory
from goppi.core.gaps import could_be, has_gaps
from goppi.core.policy import Policy
from goppi.core.spec import to_plain
from goppi.core.verdicts import Verdict
from goppi.evaluators.subjects import NotKept, is_stored_copy, normalised, not_evaluated, subject_of
from goppi.evaluators.text_rules import is_settled, schema_of, text_checks
from goppi.evaluators.trajectory import trajectory_faults
from goppi.evaluators.unseen_calls import faults_in_sight
from goppi.system.files import MAX_FILE_BYTES, read_text
from goppi.workspace.dead_patterns import dead_patterns

if TYPE_CHECKING:
    from goppi.evaluators.registry import Evaluators


def check_expected(expected: Expected, sample: Sample, evaluators: "Evaluators") -> list[Verdict]:
    """One verdict for each key, file and evaluator. An empty `expected` gives none."""
    policy = evaluators.policy
    verdicts = _text_verdicts(expected, sample, policy)
    verdicts += [_file_verdict(name, rules, sample, policy) for name, rules in _files(expected)]
    if expected.trajectory:
        verdicts.append(_trajectory_verdict(expected.trajectory, sample))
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
    for call in (*expected.trajectory.calls, *expected.trajectory.forbidden) if expected.trajectory else ():
        problems += dead_patterns(call.when(), call.at)
    for rules in (expected, *(rules for _, rules in _files(expected))):
        problems += _idle_rules(rules)
        if rules.json_schema is not None:
            try:
                schema_of(rules, evaluators.policy)
            except ConfigError as error:
                problems += error.problems
    return problems


def _idle_rules(rules: TextRules) -> Iterator[Problem]:
    if rules.min_sources == 0:
        yield rules.at.of("min_sources").problem("'min_sources: 0' checks nothing. Raise it or remove it.")
    for pattern in rules.matches:
        if pattern.found_between("a", "", "a") and pattern.found_between("a", "", " "):
            message = f"'{pattern.source}' matches any text, even an empty one. Use '+' for '*', or anchor it."
            yield rules.at.of("matches").problem(message, "warning")


def definitions_of(expected: Expected, policy: Policy) -> dict[str, object]:
    """What each key asks, with the schemas that it names by their path."""
    definitions: dict[str, object] = {key: value for key, value in to_plain(expected).items() if key != "evaluators"}
    for key, rules in (("json_schema", expected), *(("files", rules) for _, rules in _files(expected))):
        if isinstance(rules.json_schema, str):
            definitions[key] = [definitions[key], schema_of(rules, policy).document]
    return definitions


def _verdict(key: str, fault: str | None) -> Verdict:
    return Verdict(key, "major_fail", fault) if fault else Verdict(key, "pass")


def _text_verdicts(rules: TextRules, sample: Sample, policy: Policy) -> list[Verdict]:
    verdicts = []
    for key, check in text_checks(rules):
        try:
            name, given = subject_of(sample)
            fault = check(rules, name, text := normalised(given), policy)
            if is_stored_copy(sample) and has_gaps(text) and not is_settled(key, rules, text, fault):
                raise NotKept(f"Part of {name.replace('The ', 'the ')}", looks_right=not fault)
            verdicts.append(_verdict(key, fault))
        except GoppiError as error:
            verdicts.append(not_evaluated(key, error))
    return verdicts


def _files(expected: Expected) -> list[tuple[str, FileRules]]:
    files = expected.files
    return list(files.items()) if isinstance(files, dict) else [(each.path, each) for each in files]


def _file_verdict(name: str, rules: FileRules, sample: Sample, policy: Policy) -> Verdict:
    try:
        path = _as_spelt(sample.root, name)
    except OSError as error:
        return Verdict("files", "not_evaluated", f"Whether {name} exists cannot be told ({error.strerror}).")
    if (path.exists() or (path.is_symlink() and not rules.exists)) != rules.exists:
        return _verdict("files", f"{name} does not exist. Create it." if rules.exists else f"{name} must not exist.")
    if not rules.exists or (not any(text_checks(rules)) and rules.equals is None):
        return _verdict("files", None)
    if sample.sandbox and not path.resolve().is_relative_to(sample.root):  # The link may lead to the answers.
        return _verdict("files", f"{name} is a link to a file outside the work directory. Write the file itself.")
    if not path.is_file():
        return _verdict("files", f"{name} must be a file.")
    if path.stat().st_size > MAX_FILE_BYTES:
        return Verdict(
            "files", "not_evaluated", f"{name} is larger than {MAX_FILE_BYTES >> 20} MiB, so it is not read."
        )
    try:
        text = normalised(read_text(path))
    except ConfigError as error:
        return _verdict("files", f"{name}: {error.problems[0].message}")
    try:
        if any(path == sample.root / each for each in sample.files_not_kept):
            raise NotKept(name)
        return _verdict("files", _file_fault(name, text, rules, sample.is_stored and has_gaps(text), policy))
    except GoppiError as error:
        return not_evaluated("files", error)


def _as_spelt(root: Path, name: str) -> Path:
    """On Linux, two spellings of one Korean name are two files."""
    spellings = (root / unicodedata.normalize(form, name) for form in ("NFC", "NFD"))
    return next((path for path in (root / name, *spellings) if path.exists()), root / name)


def _file_fault(name: str, text: str, rules: FileRules, is_partial: bool, policy: Policy) -> str:
    findings = {key: check(rules, name, text, policy) for key, check in text_checks(rules)}
    unsure = {key for key, fault in findings.items() if is_partial and not is_settled(key, rules, text, fault)}
    if rules.equals is not None:
        whole, wanted = text.rstrip("\n"), normalised(rules.equals).rstrip("\n")
        findings["equals"] = None if whole == wanted else _first_difference(name, whole, wanted)
        unsure |= {"equals"} if is_partial and could_be(whole, wanted) else set()
    faults = [fault for key, fault in findings.items() if fault and key not in unsure]
    if unsure and not faults:
        raise NotKept(f"Part of {name}", looks_right=not any(findings.values()))
    return " ".join(faults)


def _first_difference(name: str, text: str, wanted: str) -> str:
    lines, wanted_lines = text.split("\n"), wanted.split("\n")
    for number, wanted_line in enumerate(wanted_lines, 1):
        if lines[number - 1 : number] != [wanted_line]:
            return f"Line {number} of {name} must be '{wanted_line[:200]}'."
    return f"{name} must end after line {len(wanted_lines)}."


def _trajectory_verdict(trajectory: Trajectory, sample: Sample) -> Verdict:
    try:
        faults_of = functools.partial(trajectory_faults, records=sample.real_records(), root=str(sample.root))
        faults = faults_in_sight(trajectory, sample.sight, faults_of)
    except GoppiError as error:
        return not_evaluated("trajectory", error)
    return _verdict("trajectory", " ".join(faults))
