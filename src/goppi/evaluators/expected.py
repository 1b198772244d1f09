"""Checks work against a case's `expected`, or against one typed rule of an evaluator."""

import functools
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from goppi.core.errors import ConfigError, GoppiError, Location, Problem, UsageError, suggest
from goppi.core.evaluation import Sample
from goppi.core.expectations import MODIFIERS, RUBRIC, Expected, FileRules, TextRules, Trajectory
from goppi.core.gaps import has_gaps
from goppi.core.policy import Policy
from goppi.core.spec import fingerprint, to_plain
from goppi.core.verdicts import Verdict
from goppi.evaluators.limits import limit_verdicts
from goppi.evaluators.skill_use import skill_verdicts
from goppi.evaluators.subjects import NotKept, is_stored_copy, normalised, not_evaluated, subject_of
from goppi.evaluators.text_rules import is_settled, schema_of, text_checks
from goppi.evaluators.trajectory import trajectory_faults
from goppi.evaluators.unseen_calls import faults_in_sight
from goppi.system.code import anchor_reference, load_function
from goppi.system.files import MAX_FILE_BYTES, read_text
from goppi.workspace.dead_patterns import dead_patterns

if TYPE_CHECKING:
    from goppi.evaluators.registry import Evaluators

_OF_EVERY_ANSWER = ("contains", "contains_any", "not_contains", "matches", "not_matches")
"""Nobody knows beforehand in which answer to a simulated user a thing is said."""


def check_expected(expected: Expected, sample: Sample, evaluators: "Evaluators") -> list[Verdict]:
    """One verdict for each key, file and evaluator. An empty `expected` gives none."""
    policy = evaluators.policy
    verdicts = _text_verdicts(expected, sample, policy)
    verdicts += [_file_verdict(name, rules, sample, policy) for name, rules in _files(expected)]
    if expected.skill_used is not None:
        verdicts += skill_verdicts(expected.skill_used, sample)
    if expected.trajectory:
        verdicts.append(_trajectory_verdict(expected.trajectory, sample))
    if expected.max_cost_usd is not None or expected.max_seconds is not None:
        verdicts += limit_verdicts(expected, sample)
    if expected.call:
        from goppi.evaluators.scorers import run_scorer, scorer_name

        verdicts += [
            run_scorer(scorer_name(each), each, expected.at, sample, policy, expected.min_score, None)
            for each in expected.call
        ]
    if expected.evaluators:
        verdicts += evaluators.evaluate_all(expected.evaluators, sample, failed=any(each.failed for each in verdicts))
    if expected.has_rubric and not any(each.failed for each in verdicts):
        from goppi.evaluators.rubrics import rubric_verdict

        verdict = rubric_verdict(expected, sample, evaluators.judges)
        asked = [evaluators.version(RUBRIC), expected.rubric, expected.reference, expected.min_score]
        verdict.evidence = {**(verdict.evidence or {}), "version": fingerprint(asked)[:12]}
        verdicts.append(verdict)
    return verdicts


def expected_problems(expected: Expected, evaluators: "Evaluators") -> list[Problem]:
    """What would keep `expected` from being checked, with file and line."""
    known = evaluators.ids() if expected.evaluators else []
    problems = [
        expected.at.of("evaluators").problem(f"there is no evaluator '{name}'. {suggest(name, known)}")
        for name in expected.evaluators
        if name not in known
    ]
    if expected.call:
        problems += scorer_problems(expected.call, expected.at.of("call"), evaluators.policy)
    if expected.has_rubric and not evaluators.judges.panel():
        message = f"a rubric or reference needs a judge, so it is unverified. {evaluators.judges.how_to_configure}"
        problems.append(Problem(expected.at.file, 0, message, "warning"))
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


def scorer_problems(references: list[str], at: Location, policy: Policy) -> list[Problem]:
    """A trusted project's scorers are imported, so that a slip in one shows before any trial is paid for."""
    return [at.problem(fault) for each in references if (fault := _fault_of_scorer(each, at.file, policy))]


def _fault_of_scorer(reference: str, file: str, policy: Policy) -> str | None:
    try:
        (load_function if policy.trusted else anchor_reference)(reference, *policy.folders_for(file))
    except UsageError as error:
        return str(error)
    return None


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
    for modifier in MODIFIERS.keys() & definitions.keys():
        setting = definitions.pop(modifier)
        definitions |= {key: [definitions[key], setting] for key in MODIFIERS[modifier] if key in definitions}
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
            if sample.conversation and key in _OF_EVERY_ANSWER:
                name = "What the agent said"
                given = "\n\n".join(each.content for each in sample.conversation if each.role == "assistant")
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
    if not rules.exists or not any(text_checks(rules)):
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
    faults = [fault for key, fault in findings.items() if fault and key not in unsure]
    if unsure and not faults:
        raise NotKept(f"Part of {name}", looks_right=not any(findings.values()))
    return " ".join(faults)


def _trajectory_verdict(trajectory: Trajectory, sample: Sample) -> Verdict:
    try:
        faults_of = functools.partial(
            trajectory_faults, records=sample.real_records(), root=str(sample.root), shown=sample.records
        )
        faults = faults_in_sight(trajectory, sample.sight, faults_of)
    except GoppiError as error:
        return not_evaluated("trajectory", error)
    return _verdict("trajectory", " ".join(faults))
