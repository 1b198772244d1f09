"""What every layer has to know about recordings of model replies."""

from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from goppi.core.messages import ModelReply, ModelRequest
from goppi.core.settings import ModelSpec

RECORDING_SUFFIX = ".recording.json"
"""Ends the name of each trial's file, so that it is kept from trials wherever it lies."""


class RecordingTerms(Struct, frozen=True):
    file: str
    replays: bool


class ReplySource(Protocol):
    """Where a trial's requests through goppi's model client get their replies."""

    def request(self, by: str, spec: ModelSpec, request: ModelRequest, live: Callable[[], ModelReply]) -> ModelReply:
        """`by` names who asks, such as a judge. A replay never calls `live`."""
        ...

    def earlier_judgement(self, question: object) -> ModelReply | None:
        """When a trial is graded again: the reply that exactly this question has had."""
        ...

    def keep_judgement(self, question: object, reply: ModelReply) -> None: ...
