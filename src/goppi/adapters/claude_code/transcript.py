"""The rows of a Claude Code transcript, and the model calls in them."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from goppi.adapters.hosts.tools import ModelCall
from goppi.core.events import Usage, as_strict_json

_GENERATED_PROMPTS = ("<task-notification>", "<teammate-message", "<system-reminder>", "<local-command-")


class Message(Struct):
    id: str | None = None
    model: str | None = None
    usage: dict[str, Any] | None = None


class Row(Struct, rename="camel"):
    """The part of a row that tells what a model call used."""

    type: str = ""
    message: Message | None = None
    agent_id: str | None = None


_rows = msgspec.json.Decoder(Row)


def model_call(line: bytes) -> ModelCall | None:
    """The model call that this row belongs to, if any. A row that cannot be read belongs to none."""
    if b'"usage"' not in line:
        return None
    try:
        row = _rows.decode(as_strict_json(line))
        message = row.message
        # Claude Code writes its own notices, such as an API error, as messages of the model "<synthetic>".
        if row.type != "assistant" or not (message and message.id and message.usage) or message.model == "<synthetic>":
            return None
        return ModelCall(message.id, message.model, Usage.from_provider(message.usage), row.agent_id)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def model_calls(lines: Iterable[bytes]) -> list[ModelCall]:
    """Each call once. A message has a row for each content block, and only the last has the final output count."""
    return list({call.id: call for call in map(model_call, lines) if call}.values())


def transcript_files(transcript: str) -> Iterator[str]:
    """A session's transcript, then those of its subagents, which alone hold what the subagents used."""
    yield transcript
    for folder, _, names in os.walk(os.path.join(transcript.removesuffix(".jsonl"), "subagents")):
        yield from (os.path.join(folder, name) for name in sorted(names) if name.endswith(".jsonl"))


def agent_type_of(transcript: str) -> str | None:
    """The kind of subagent that wrote this transcript."""
    try:
        with open(transcript.removesuffix(".jsonl") + ".meta.json", "rb") as meta:
            return msgspec.json.decode(meta.read(), type=_Meta).agent_type
    except (OSError, msgspec.DecodeError):
        return None


class _Meta(Struct, rename="camel"):
    agent_type: str | None = None


def is_generated_prompt(prompt: str) -> bool:
    """Whether Claude Code, not a person, wrote this prompt."""
    return prompt.lstrip().startswith(_GENERATED_PROMPTS)
