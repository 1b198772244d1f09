"""A model played by a Python function, for demos and for trying a workspace with no key or network."""

import os
import random
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from goppi.core.errors import ProviderError, describe_error
from goppi.core.events import Usage
from goppi.core.messages import Message, ModelReply, ModelRequest, ToolCall
from goppi.system.background import wait_for

_BYTES_PER_TOKEN = 4


class SimulatedModel:
    """The same trial gets the same replies, in whatever order or process the trials run."""

    simulated = True

    def __init__(self, name: str, function: Callable[[ModelRequest, random.Random], Any]) -> None:
        self.name = name
        self._function = function

    def request(self, request: ModelRequest) -> ModelReply:
        chance = random.Random(f"{request.seed}:{len(request.messages)}")
        try:
            answer = wait_for(self._function(request, chance), request.timeout, loop="simulated")
            return reply_with(answer, request, self.name)
        except (ProviderError, TimeoutError):
            raise
        except (Exception, SystemExit) as error:
            raise ProviderError(f"The model '{self.name}' raised {describe_error(error)}") from error


def new_call_id() -> str:
    return f"call_{os.urandom(12).hex()}"


def reply_with(answer: object, request: ModelRequest, model: str) -> ModelReply:
    """Text, one or more tool calls, data for an `output_schema` or a `Message`, as a reply with estimated usage."""
    if isinstance(answer, ModelReply):
        return answer
    message = _as_message(answer, wants_data=request.output_schema is not None)
    calls = [ToolCall(call.name, call.arguments, call.id or new_call_id()) for call in message.tool_calls]
    usage = Usage(_estimate_tokens([*request.messages, *request.tools]), _estimate_tokens(message))
    return ModelReply(message=Message("assistant", message.content, calls), model=model, usage=usage)


def _as_message(answer: object, *, wants_data: bool) -> Message:
    if isinstance(answer, Message):
        return answer
    if isinstance(answer, str):
        return Message("assistant", answer)
    if wants_data and isinstance(answer, dict | list):
        return Message("assistant", msgspec.json.encode(answer).decode())
    return Message("assistant", tool_calls=list(map(_as_call, answer if isinstance(answer, list) else [answer])))


def _as_call(answer: object) -> ToolCall:
    if isinstance(answer, ToolCall):
        return answer
    if isinstance(answer, Mapping) and "name" in answer:
        return msgspec.convert({"arguments": {}, **answer}, ToolCall)
    raise TypeError(f"a reply is text, a ToolCall, a dict of `name` and `arguments`, or a list of calls: {answer!r}")


def _estimate_tokens(value: object) -> int:
    return -(-len(msgspec.json.encode(value)) // _BYTES_PER_TOKEN)
