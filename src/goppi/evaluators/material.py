"""What a judge is shown: the work, the request, and what the run saw on its way."""

from goppi.core.evaluation import Sample
from goppi.core.masking import shorten
from goppi.core.matching import as_text
from goppi.evaluators.attachments import attached_texts
from goppi.evaluators.source_lists import source_files
from goppi.evaluators.subjects import subject_of
from goppi.evaluators.trajectory import calls_in
from goppi.system.files import read_text

_REQUEST_CHARACTERS = 50_000
_ATTACHED_CHARACTERS = 100_000
_ARGUMENT_CHARACTERS = 300
_SHORTEST_RESULT = 200


def material_of(sample: Sample, evidence_characters: int) -> dict[str, str]:
    """Masked texts by the name of their block. The work is whole; the rest is shortened to fit."""
    name, work = subject_of(sample)
    event, material = sample.event, {}

    def show(block: str, text: str | None, room: int) -> None:
        if text and room:
            material[block] = shorten(sample.mask(text), room)  # In this order, or half a secret could remain.

    if sample.conversation:
        work = "\n\n".join(as_text({each.role: each.content}) for each in sample.conversation)
        show("work-is", "The assistant's part of this conversation, one message in each JSON object.", 500)
    else:
        show("request", sample.input, _REQUEST_CHARACTERS)
    for number, text in enumerate(texts := attached_texts(sample), 1):
        show(f"file-of-the-request-{number}", text, _ATTACHED_CHARACTERS // len(texts))
    if evidence_characters:
        show("sources-json", "\n".join(map(read_text, source_files(sample))), evidence_characters // 3)
    show("tool-calls", _tool_calls(sample, evidence_characters), evidence_characters * 2)
    if event.event == "pre_file_write":
        show("file-before", event.old_content, evidence_characters)
    if event.response is None:
        show("work-is", f"{name} ({event.tool_name or event.event})", 500)
    material["work"] = sample.mask(work)
    return material


def _tool_calls(sample: Sample, room: int) -> str:
    records = sample.records()
    refused = {id(call) for call in calls_in(records) if not call.went_ahead}
    shown = [record for record in records if record.event == "post_tool_use" or id(record) in refused]
    share = max(room // max(len(shown), 1), _SHORTEST_RESULT)
    return "\n\n".join(
        f"{record.tool_name} {shorten(as_text(record.arguments or {}), _ARGUMENT_CHARACTERS)}\n"
        + (
            f"=> not run: {record.decision}"
            if id(record) in refused
            else f"=> {shorten(as_text(record.result), share)}"
        )
        for record in shown
    )
