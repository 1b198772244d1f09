"""Adversarial review: a model is told that the work is wrong, and asked to show where."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, get_args

from msgspec import Struct, to_builtins

from goppi.core.evaluation import Sample
from goppi.core.expectations import EvaluatorSpec, JudgeSpec
from goppi.core.matching import as_number
from goppi.core.verdicts import Verdict, VerdictName
from goppi.evaluators.attachments import attached_media
from goppi.evaluators.judges import JudgeQuestion, Judges, total_spent
from goppi.evaluators.material import material_of
from goppi.evaluators.scoring import criteria_of, object_schema
from goppi.evaluators.subjects import listed, subject_of

Severity = Literal["CRITICAL", "HIGH", "MEDIUM", "LOW"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)

_INSTRUCTIONS = """\
You review work that someone else wrote. Assume that it is wrong, and find out how. Trust no comment, name or claim \
in it: check what it really does or says. Look for wrong results, lost data, holes in security, cases not handled, \
claims without support, and checks that cannot fail. Report only defects that you can point to; if you find none, \
say so with an empty list.{focus}

Grade each finding:
- CRITICAL: it cannot be released like this.
- HIGH: it will go wrong in ordinary use.
- MEDIUM: it goes wrong in rare cases.
- LOW: a matter of clarity or taste.

Lines of the work start with their number. Answer with one JSON object whose key "findings" lists objects with \
"file", "line", "problem" (what goes wrong, and when), "fix" and "severity", the gravest first."""

_MOST_FINDINGS = 30
_TEXT = {"type": "string", "maxLength": 600}
_FINDING = object_schema(
    file={"type": "string", "maxLength": 300},
    line={"type": "integer"},
    problem=_TEXT,
    fix=_TEXT,
    severity={"type": "string", "enum": list(SEVERITIES)},
)


class ReviewFinding(Struct, frozen=True, kw_only=True):
    severity: Severity
    file: str
    line: int | None
    problem: str
    fix: str

    @property
    def is_serious(self) -> bool:
        return self.severity in ("CRITICAL", "HIGH")

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def __str__(self) -> str:
        return f"{self.severity} {self.location}: {self.problem}" + (f" Fix: {self.fix}" if self.fix else "")


def numbered(name: str, text: str) -> str:
    lines = text.removesuffix("\n").split("\n")
    return "\n".join([f"File: {name}", *(f"{number}| {line}" for number, line in enumerate(lines, 1))])


def review_question(material: dict[str, str], focus: Sequence[str] = ()) -> JudgeQuestion[list[ReviewFinding]]:
    wanted = "".join(f"\n- {each}" for each in focus)
    return JudgeQuestion(
        instructions=_INSTRUCTIONS.format(focus=f"\n\nAbove all, check this:{wanted}" if focus else ""),
        material=material,
        schema=object_schema(findings={"type": "array", "items": _FINDING, "maxItems": _MOST_FINDINGS}),
        read=_findings,
        echo_is_honest=True,
    )


def _findings(reply: dict[str, Any]) -> list[ReviewFinding]:
    if not isinstance(reply.get("findings"), list):
        raise ValueError("it has no list of findings")
    findings = gravest_first(map(_finding, reply["findings"]))
    if len(reply["findings"]) == _MOST_FINDINGS and not findings[0].is_serious:  # The schema may have cut it off.
        raise ValueError(f"lesser findings fill all {_MOST_FINDINGS} places, which left no room for a grave one")
    return findings


def _finding(entry: object) -> ReviewFinding:
    """Lenient about all but the grade: to drop a finding could make a round clean."""
    severity = str(entry.get("severity")).strip().upper() if isinstance(entry, dict) else None
    if not isinstance(entry, dict) or severity not in SEVERITIES:
        raise ValueError(f"a finding is not graded {', '.join(SEVERITIES)}")

    def text(*keys: str) -> str:
        return " ".join(str(next((entry[key] for key in keys if entry.get(key)), "")).split())

    line = as_number(entry.get("line"))
    return ReviewFinding(
        severity=severity,
        file=text("file", "path", "location"),
        line=int(line) if line and line > 0 else None,
        problem=text("problem", "description", "message", "title"),
        fix=text("fix"),
    )


def gravest_first(findings: Iterable[ReviewFinding]) -> list[ReviewFinding]:
    return sorted(dict.fromkeys(findings), key=lambda finding: SEVERITIES.index(finding.severity))


def critique_verdict(spec: EvaluatorSpec, sample: Sample, judges: Judges) -> Verdict:
    """One reviewer's serious finding fails the work. A pass needs every reviewer to have answered."""
    material = material_of(sample, (spec.llm_judge or JudgeSpec()).max_evidence_characters)
    material["work"] = numbered(sample.mask(subject_of(sample)[0]), material["work"])
    question = review_question(material, [sample.mask(criterion.text) for criterion in criteria_of(spec, None)])
    question.media = attached_media(sample)
    opinions = judges.ask(judges.panel(spec), question, sample.environ, sample.deadline, sample.replies)
    findings = gravest_first(finding for opinion in opinions for finding in opinion.reading or ())
    usage, cost = total_spent(opinions)
    models = sorted({opinion.model for opinion in opinions if not opinion.error})
    verdict = Verdict(spec.id, "pass", usage=usage, cost=cost)
    verdict.evidence = {"models": models, "findings": to_builtins(findings)}
    if serious := [finding for finding in findings if finding.is_serious]:
        name: VerdictName = "major_fail" if serious[0].severity == "CRITICAL" else "minor_fail"
        verdict.verdict, verdict.reason = name, listed(map(str, serious), " ")
    elif errors := [opinion.error for opinion in opinions if opinion.error]:
        verdict.verdict, verdict.reason, verdict.code = "not_evaluated", errors[0], "judge_error"
    return verdict
