"""Puts criteria to a judge: a case's own `rubric` and `reference`, or those of an evaluator."""

from collections.abc import Sequence

from msgspec import structs

from goppi.core.errors import GoppiError
from goppi.core.evaluation import Sample
from goppi.core.expectations import RUBRIC, EvaluatorSpec, Expected, JudgeSpec
from goppi.core.verdicts import Verdict
from goppi.evaluators.attachments import attached_media
from goppi.evaluators.judges import Judges
from goppi.evaluators.material import material_of
from goppi.evaluators.scoring import MET, Criterion, scored_verdict, scoring_question
from goppi.evaluators.subjects import CannotEvaluate, NotKept, listed, not_evaluated, quoted
from goppi.evaluators.written_files import written_images, written_texts

_AGREES = Criterion(
    "agrees-with-reference",
    "The work agrees with the `reference` block, which gives or describes a right result. Other wording and further "
    "detail are fine. Contradicting it, missing its main point, or offering several answers is not.",
    label="agrees with the reference",
)
_SAW_ENOUGH = Criterion(
    "saw-enough",
    "This one is about you, not the work. Some of the work's files are cut or not shown. Score 1 if you could grade "
    "every other criterion without what is missing. Score 0 if one depends on it: what the agent says that a file "
    "holds is no evidence.",
)
_FILES_SHARE = 4
"""Of `max_evidence_characters`."""


def rubric_verdict(expected: Expected, sample: Sample, judges: Judges) -> Verdict:
    criteria = [Criterion(f"criterion-{number}", text) for number, text in enumerate(expected.rubric, 1)]
    criteria += [_AGREES] * bool(expected.reference)
    settings = JudgeSpec() if expected.min_score is None else JudgeSpec(pass_score=expected.min_score)
    try:
        return judged(criteria, sample, judges, None, settings, expected.reference)
    except NotKept as error:
        return not_evaluated(RUBRIC, error)
    except GoppiError as error:
        return Verdict(RUBRIC, "not_evaluated", f"{error} Not checked: {quoted(each.name for each in criteria)}.")


def judged(
    criteria: Sequence[Criterion],
    sample: Sample,
    judges: Judges,
    spec: EvaluatorSpec | None,
    settings: JudgeSpec,
    reference: str | None = None,
) -> Verdict:
    """Raises `GoppiError` if the judge cannot be asked."""
    if not (panel := judges.panel(spec)):
        raise CannotEvaluate(judges.how_to_configure)
    material, room = material_of(sample, settings.max_evidence_characters), settings.max_evidence_characters
    if reference:
        material = {"reference": sample.mask(reference), **material}
    images, unseen = written_images(sample) if room else [], list[str]()
    if sample.changed_files and room:
        material["files-that-are-part-of-the-work"], unseen = written_texts(sample, images, room * _FILES_SHARE)
    question = scoring_question([*criteria, *[_SAW_ENOUGH] * bool(unseen)], material)
    question.media, question.written_images = attached_media(sample), images
    question.instructions = sample.mask(question.instructions)
    opinions = judges.ask(panel, question, sample.environ, sample.deadline, sample.replies)
    sights = [each.reading.pop(_SAW_ENOUGH.key)[0] for each in opinions if each.reading and unseen]
    verdict = scored_verdict(spec.id if spec else RUBRIC, criteria, opinions, settings.pass_score)
    if min(sights, default=1) > MET:
        return verdict
    reason = f"The judge needs to see all of {listed(unseen)}, and cannot be shown it. Check that with a scorer."
    return structs.replace(verdict, verdict="not_evaluated", reason=reason, score=None, evidence=None)
