"""A conversation with a model as plain data, so that it can be checkpointed and any provider can carry it."""

from typing import Any, Literal, Protocol

from msgspec import Struct

from goppi.core.events import Usage


class ToolCall(Struct, omit_defaults=True):
    name: str
    arguments: dict[str, Any] | str
    """A string when the model wrote something that is not a JSON object."""
    id: str = ""


class Attachment(Struct, frozen=True):
    """A file in a message. Its content stays on disk, so traces and checkpoints stay small."""

    name: str
    """The path of its copy in the work directory."""
    media_type: str
    digest: str
    source: str = ""
    """The original, which an agent's tools do not change."""

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def is_text(self) -> bool:
        return self.media_type == "text/plain"


class Message(Struct, omit_defaults=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: list[ToolCall] = []
    call: ToolCall | None = None
    """On a `tool` message: the call that it answers."""
    provider_data: Any = None
    """JSON that the provider wants back with this message, such as signed reasoning."""
    is_error: bool = False
    """On a `tool` message: the call failed, or did not run."""
    parts: list[str | Attachment] = []
    """On a `user` message with files: its texts and files in order. `content` then only names the files."""


class ToolOffer(Struct):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema."""


class ModelRequest(Struct, kw_only=True):
    messages: list[Message]
    tools: list[ToolOffer] = []
    output_schema: dict[str, Any] | None = None
    """Asks for an answer that is JSON of this shape."""
    timeout: float | None = None
    seed: str = ""
    """Names the trial, so that a simulated model can be reproducible. It is never sent to a provider."""


class ModelReply(Struct, kw_only=True):
    message: Message
    model: str
    """The id that the provider returned, which may be more exact than the name asked for."""
    usage: Usage | None = None
    """None when the provider reported none."""
    stop_reason: str | None = None
    billed: float | None = None
    """USD, where the provider says what it has charged."""


class Model(Protocol):
    name: str
    simulated: bool

    def request(self, request: ModelRequest) -> ModelReply:
        """Blocks until the reply is there; safe to call from many threads.

        Raises `ProviderError` when the provider fails, and `TimeoutError` when `request.timeout` passes.
        """
        ...
