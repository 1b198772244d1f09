"""The files that an agent changed, as a judge gets them."""

from goppi.core.evaluation import Sample
from goppi.core.masking import shorten
from goppi.core.messages import Attachment
from goppi.evaluators.attachments import as_image, is_named_as_image
from goppi.evaluators.subjects import CannotEvaluate, NotKept, listed

MOST_IMAGES = 20
MOST_IMAGE_BYTES = 20 * 1024 * 1024

_SHORTEST_FILE = 500


def written_images(sample: Sample) -> list[Attachment]:
    """Raises `CannotEvaluate` unless the judge can have them all."""
    names = sorted(name for name, text in sample.changed_files.items() if text is None and is_named_as_image(name))
    if lost := [name for name in names if name in sample.files_not_kept]:
        raise NotKept(listed(lost))
    if replaced := [name for name in names if name in sample.replaced_files]:
        raise CannotEvaluate(f"The judge cannot be shown {listed(replaced)}: a hidden file has its name. Rename that.")
    root = sample.root.resolve()
    # A link may lead to a file of the user's, which is not the agent's to send anywhere.
    names = [name for name in names if (root / name).is_file() and (root / name).resolve() == root / name]
    size = sum((root / name).stat().st_size for name in names)
    if len(names) > MOST_IMAGES or size > MOST_IMAGE_BYTES:
        raise CannotEvaluate(
            f"A judge takes {MOST_IMAGES} images, of {MOST_IMAGE_BYTES >> 20} MiB in all, and the agent wrote "
            f"{len(names)}, of {size / 2**20:.1f} MiB: {listed(names)}."
        )
    return [image for name in names if (image := as_image(sample.mask(name), root / name))]


def written_texts(sample: Sample, images: list[Attachment], room: int) -> tuple[str, list[str]]:
    """One text for them all, and the names of those that it lacks in whole or in part.

    Small files are shown whole, and the large ones share the room that is left.
    """
    shown, unseen, attached = {}, [], {each.name for each in images}
    files = sorted(sample.changed_files.items(), key=lambda file: len(file[1] or ""))
    for place, (path, text) in enumerate(files):
        name, share = sample.mask(path), max(room // (len(files) - place), min(_SHORTEST_FILE, room), 0)
        if name in attached:
            shown[name] = "(an image, which is attached)"
        elif text is None or not share:
            shown[name] = "(not shown: it is not text, or there is no room for it)"
            unseen.append(name)
        else:
            shown[name] = shorten(whole := sample.mask(text), share)
            unseen += [name] * (shown[name] != whole)
        room -= len(shown[name])
    return "\n\n".join(f"=== {name} ===\n{shown[name]}" for name in sorted(shown)), sorted(unseen)
