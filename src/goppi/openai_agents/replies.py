"""What the provider's reply says and the SDK leaves out: the model that answered, and why it stopped."""

import copy
from collections.abc import AsyncIterator
from typing import Any

from agents import Model, OpenAIChatCompletionsModel, OpenAIResponsesModel


class Overheard:
    """Make one request with `model`. Afterwards `name` and `stop_reason` are set, if the model is one of the SDK's."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.name: str | None = None
        self.stop_reason: str | None = None
        if type(model) in (OpenAIChatCompletionsModel, OpenAIResponsesModel):  # Others may keep state of their own.
            self.model = copy.copy(model)
            self._fetch = getattr(self.model, "_fetch_response")  # noqa: B009
            vars(self.model)["_fetch_response"] = self._fetch_and_listen

    async def _fetch_and_listen(self, *values: Any, **options: Any) -> Any:
        reply = await self._fetch(*values, **options)
        if isinstance(reply, tuple):
            return reply[0], _Chunks(reply[1], self)
        self.note(reply)
        return reply

    def note(self, reply: Any) -> None:
        self.name = getattr(reply, "model", None) or self.name
        self.stop_reason = stop_reason_of(reply) or self.stop_reason


class _Chunks:
    def __init__(self, stream: Any, listener: Overheard) -> None:
        self._stream, self._listener = stream, listener

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def __aiter__(self) -> AsyncIterator[Any]:
        async for chunk in self._stream:
            self._listener.note(chunk)
            yield chunk


def stop_reason_of(reply: Any) -> str | None:
    if choices := getattr(reply, "choices", None):
        return choices[0].finish_reason  # type: ignore[no-any-return]
    return getattr(getattr(reply, "incomplete_details", None), "reason", None) or getattr(reply, "status", None)
