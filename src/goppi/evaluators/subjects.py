"""The text that a sample puts up for judgement, which depends on its event."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path

from goppi.core.errors import GoppiError
from goppi.core.evaluation import Sample
from goppi.core.matching import as_text
from goppi.core.patterns import relative_to
from goppi.system.files import read_text

_LISTED = 10


class CannotEvaluate(GoppiError):
    """A check lacks something that it needs. Its verdict is `not_evaluated`, with this text as the reason."""


def subject_of(sample: Sample) -> tuple[str, str]:
    """What to call the judged text in feedback, and the text. Raises `CannotEvaluate`."""
    event = sample.event
    if event.response is not None:
        return "The answer", event.response
    if event.event == "pre_file_write":
        return shown_path(sample), new_content(sample)
    if event.event == "post_tool_use":
        if event.path:
            return shown_path(sample), read_text(event_path(sample))
        return "The result", as_text(event.result)
    if event.event == "pre_tool_use":
        return "The call", as_text(event.arguments or {})
    if event.prompt is not None:
        return "The prompt", event.prompt
    for record in reversed(sample.records()):
        if record.event == "pre_response" and record.agent_id == event.agent_id and record.response is not None:
            return "The answer", record.response
    raise CannotEvaluate(f"There is no answer to check at {event.event}.")


def new_content(sample: Sample) -> str:
    if sample.event.new_content is None:
        raise CannotEvaluate(
            f"What this call leaves in {shown_path(sample)} cannot be known before it runs. "
            "Make the change with a file-writing or editing tool, so that it can be checked."
        )
    return sample.event.new_content


def event_path(sample: Sample) -> Path:
    if sample.event.event == "pre_file_write" and (written := sample.facts.paths("write")):
        return Path(written[0])  # The engine has resolved it, and the event's own may not start from `cwd`.
    return sample.root / (sample.event.cwd or "") / (sample.event.path or "")


def shown_path(sample: Sample) -> str:
    return relative_to(str(event_path(sample)), str(sample.root))


def normalised(text: str) -> str:
    """One spelling for text that looks the same: Korean from macOS is decomposed, and Windows ends lines with CRLF."""
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    return text if text.isascii() else unicodedata.normalize("NFC", text.removeprefix("\ufeff"))


def listed(items: Iterable[str], separator: str = ", ") -> str:
    """The first few items, so that feedback stays short."""
    names = list(items)
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return separator.join(names[:_LISTED]) + more


def quoted(items: Iterable[str]) -> str:
    return listed(f"'{item}'" for item in items)
