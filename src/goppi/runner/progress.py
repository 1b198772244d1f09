"""Where the agent loop stands, as plain data."""

from msgspec import Struct

from goppi.calls.offers import Offer
from goppi.core.messages import Message, ToolCall


class Progress(Struct):
    """All that the loop needs in order to go on in another process."""

    messages: list[Message] = []
    calls: list[ToolCall] = []
    """Those of the last reply that have no result yet."""
    notes: list[str] = []
    """Hooks' warnings that the model has yet to hear."""
    steps: int = 0
    is_answering: bool = False
    offer: Offer | None = None
    """The tools for the request that is being answered."""
    delegated: "Delegated | None" = None
    """The subagent that is working on the first of `calls`."""


class Delegated(Struct):
    call_id: str
    agent_id: str
    progress: Progress
    used_before: dict[str, float]
    """Of each budget limit, when it began."""
