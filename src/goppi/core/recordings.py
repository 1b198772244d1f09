"""What every layer has to know about recordings of model replies."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from msgspec import Struct

from goppi.core.messages import ModelReply, ModelRequest
from goppi.core.settings import ModelSpec

RECORDING_SUFFIX = ".recording.json"
"""Ends the name of each trial's file, so that it is kept from trials wherever it lies."""
NO_KEY = "none-in-a-replay"
NOT_ASKED_OF_THE_MODEL = frozenset(
    {"stream", "stream_options", "user", "metadata", "prompt_cache_key", "safety_identifier"}
)
_OUTAGES = frozenset({401, 402, 403, 404, 408, 409, 429})


def is_outage(status: int) -> bool:
    """The provider's or the set-up's fault, where any other HTTP status is the request's."""
    return status in _OUTAGES or status >= 500


class RecordingTerms(Struct, frozen=True):
    file: str
    replays: bool


class ReplySource(Protocol):
    """Where a trial's requests through goppi's model client get their replies."""

    def request(self, by: str, spec: ModelSpec, request: ModelRequest, live: Callable[[], ModelReply]) -> ModelReply:
        """`by` names who asks, such as a judge. A replay never calls `live`."""
        ...

    def own_clients(self, by: str) -> AbstractContextManager[None]:
        """Around the user's code, which may call a model with a client of its own."""
        ...

    def earlier_judgement(self, question: object) -> ModelReply | None:
        """When a trial is graded again: the reply that exactly this question has had."""
        ...

    def keep_judgement(self, question: object, reply: ModelReply) -> None: ...
