"""A case's own `rubric` and `reference`, put to the workspace's judge."""

from goppi.core.errors import GoppiError
from goppi.core.evaluation import Sample
from goppi.core.expectations import RUBRIC, Expected, JudgeSpec
from goppi.core.masking import shorten
from goppi.core.verdicts import Verdict
from goppi.evaluators.attachments import attached_media
from goppi.evaluators.judges import Judges
from goppi.evaluators.material import material_of
from goppi.evaluators.scoring import Criterion, scored_verdict, scoring_question
from goppi.evaluators.subjects import quoted

_AGREES = Criterion(
    "agrees-with-reference",
    "The work agrees with the `reference` block, which gives or describes a right result. Other wording and further "
    "detail are fine. Contradicting it, missing its main point, or offering several answers is not.",
    label="agrees with the reference",
)
_FILES_CHARACTERS = 100_000
_SHORTEST_FILE = 500


def rubric_verdict(expected: Expected, sample: Sample, judges: Judges) -> Verdict:
    settings = JudgeSpec()
    criteria = [Criterion(f"criterion-{number}", text) for number, text in enumerate(expected.rubric, 1)]
    criteria += [_AGREES] * bool(expected.reference)
    try:
        material = material_of(sample, settings.max_evidence_characters)
        if expected.reference:
            material = {"reference": sample.mask(expected.reference), **material}
        if sample.changed_files:
            material["files-that-are-part-of-the-work"] = _files(sample)
        question = scoring_question(criteria, material)
        question.media = attached_media(sample)
        question.instructions = sample.mask(question.instructions)
        opinions = judges.ask(judges.panel(), question, sample.environ, sample.deadline, sample.replies)
    except GoppiError as error:
        return Verdict(RUBRIC, "not_evaluated", f"{error} Not checked: {quoted(each.name for each in criteria)}.")
    pass_score = settings.pass_score if expected.min_score is None else expected.min_score
    return scored_verdict(RUBRIC, criteria, opinions, pass_score)


def _files(sample: Sample) -> str:
    """Small files are shown whole, and the large ones share the room that is left."""
    shown, room = {}, _FILES_CHARACTERS
    files = sorted(sample.changed_files.items(), key=lambda file: len(file[1]))
    for place, (name, text) in enumerate(files):
        share = max(room // (len(files) - place), min(_SHORTEST_FILE, room), 0)
        shown[name] = shorten(sample.mask(text), share) if share else "(left out for lack of room)"
        room -= len(shown[name])
    return "\n\n".join(f"=== {sample.mask(name)} ===\n{shown[name]}" for name in sorted(shown))
