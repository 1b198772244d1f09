"""The files of a case's input, as a judge gets them."""

from goppi.core.chats import content_of
from goppi.core.evaluation import Sample
from goppi.core.messages import Attachment
from goppi.evaluators.subjects import CannotEvaluate
from goppi.system.files import file_hash


def attached_texts(sample: Sample) -> list[str]:
    """Not masked."""
    return [each for each in map(content_of, _unchanged(sample)) if isinstance(each, str)]


def attached_media(sample: Sample) -> list[Attachment]:
    """Images, PDFs and whatever else is not text."""
    return [each for each in _unchanged(sample) if not each.is_text]


def _unchanged(sample: Sample) -> list[Attachment]:
    for each in sample.attachments:
        if file_hash(each.source) != each.digest:
            raise CannotEvaluate(f"The judge cannot be shown {each.name}, as {each.source} has changed or is gone.")
    return list(dict.fromkeys(sample.attachments))
