"""A model that follows a script, for testing skills, hooks and tools without a provider."""

import threading
from collections import deque
from typing import Self

from msgspec.structs import replace

from goppi.core.errors import ProviderError
from goppi.core.events import Usage
from goppi.core.messages import Message, ModelReply, ModelRequest, ToolCall
from goppi.models.simulated import reply_with

__all__ = ["Message", "ModelReply", "ModelRequest", "ProviderError", "ScriptedModel", "ToolCall", "Usage", "call"]


def call(name: str, /, **arguments: object) -> ToolCall:
    return ToolCall(name, arguments)


class ScriptedModel:
    """Answers each request with the next step, and fails the test if there are too few steps or too many.

    A step is text, a `call(...)`, a list of calls, a dict (for a request with an `output_schema`), a whole
    `ModelReply`, an exception to raise, or a function from the `ModelRequest` to one of these.

        with ScriptedModel(call("read_file", path="notes.md"), "Done.") as model:
            ...
    """

    simulated = True

    def __init__(self, *steps: object, name: str = "scripted") -> None:
        self.name = name
        self.requests: list[ModelRequest] = []
        """Every request so far, with its messages as they were then."""
        self._steps = deque(steps)
        self._planned = len(steps)
        self._lock = threading.Lock()

    def request(self, request: ModelRequest) -> ModelReply:
        with self._lock:
            self.requests.append(replace(request, messages=list(request.messages)))
            if not self._steps:
                raise AssertionError(self._mismatch())
            step = self._steps.popleft()
        answer = step(request) if callable(step) else step
        if isinstance(answer, BaseException):
            raise answer
        return reply_with(answer, request, self.name)

    def assert_finished(self) -> None:
        """Also catches a request too many whose error the code under test swallowed."""
        if len(self.requests) != self._planned:
            raise AssertionError(self._mismatch())

    def _mismatch(self) -> str:
        last = f" The last one ended with {self.requests[-1].messages[-1:]}." if self.requests else ""
        return f"The script has {self._planned} step(s), but the model got {len(self.requests)} request(s).{last}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.assert_finished()
