"""The text that a sample puts up for judgement, which depends on its event."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path

from goppi.core.errors import GoppiError
from goppi.core.evaluation import Sample
from goppi.core.events import TOOL_EVENTS
from goppi.core.gaps import NOT_KEPT, has_gaps
from goppi.core.matching import as_text
from goppi.core.patterns import relative_to
from goppi.core.records import Record, WholeRecord
from goppi.core.verdicts import Verdict
from goppi.system.files import read_text

_LISTED = 10


class CannotEvaluate(GoppiError):
    """A check lacks something that it needs. Its verdict is `not_evaluated`, with this text as the reason."""


class NotKept(CannotEvaluate):
    """The verdict depends on something that was masked or cut, and the original is gone."""

    def __init__(self, what: str, *, looks_right: bool | None = None) -> None:
        super().__init__(f"{what} was masked, cut or not kept, so this cannot be told. Run it again.")
        self.looks_right = looks_right
        """Whether the check would pass if what is left were all there had been. None if nothing is left."""


def not_evaluated(evaluator: str, error: GoppiError) -> Verdict:
    if isinstance(error, NotKept):
        return Verdict(evaluator, "not_evaluated", str(error), NOT_KEPT, evidence={"looks_right": error.looks_right})
    return Verdict(evaluator, "not_evaluated", str(error))


def subject_of(sample: Sample) -> tuple[str, str]:
    """What to call the judged text in feedback, and the text. Raises `CannotEvaluate`."""
    event = sample.event
    if _is_about_last_answer(sample) and (answer := _last_answer(sample)):
        return "The answer", answer.response or ""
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
    raise CannotEvaluate(f"There is no answer to check at {event.event}.")


def is_stored_copy(sample: Sample) -> bool:
    """Whether a mask or a cut in the judged text stands for something that is no longer known."""
    return sample.is_stored or (_is_about_last_answer(sample) and not isinstance(_last_answer(sample), WholeRecord))


def _is_about_last_answer(sample: Sample) -> bool:
    event = sample.event
    if event.response is not None:  # The end of a run carries the masked answer, for a reviewer.
        return event.event == "on_run_end" and has_gaps(event.response)
    return event.event not in TOOL_EVENTS and event.prompt is None


def _last_answer(sample: Sample) -> Record | None:
    answers = (record for record in reversed(sample.real_records()) if record.event == "pre_response")
    return next(
        (each for each in answers if each.agent_id == sample.event.agent_id and each.response is not None), None
    )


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
