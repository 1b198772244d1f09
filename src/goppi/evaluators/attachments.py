"""What kind of file an attachment is, and the files of a case's input as a judge gets them."""

import re
from pathlib import Path

from goppi.core.chats import content_of
from goppi.core.evaluation import Sample
from goppi.core.messages import Attachment
from goppi.evaluators.subjects import CannotEvaluate
from goppi.system.files import file_hash

_SIGNATURES = {
    rb"\x89PNG": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"(?s)RIFF....WEBP": "image/webp",
    rb"%PDF-": "application/pdf",
}
_PICTURE = re.compile(r"\.(png|jpe?g|gif|webp)$", re.I)


def is_named_as_image(name: str) -> bool:
    return bool(_PICTURE.search(name))


def as_image(name: str, path: Path) -> Attachment | None:
    """None for any other file."""
    media_type = type_by_signature(path) if is_named_as_image(name) and path.is_file() else None
    return Attachment(name, media_type, file_hash(path), str(path)) if media_type else None


def type_by_signature(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(16)
    return next((kind for signature, kind in _SIGNATURES.items() if re.match(signature, start)), None)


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
