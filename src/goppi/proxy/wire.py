"""What the proxy needs to know of a model API, and the event streams that all of them use."""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from goppi.core.events import Usage, as_strict_json

Json = dict[str, Any]

END_OF_STREAM = "[DONE]"

_HAND_OFF = re.compile(r"Handoff to the .+ agent to handle the request\.")
_LINE_END = re.compile(rb"\r\n|\r")


class BrokenReply(Exception):
    """The text says what is wrong with it."""


class HttpMessage(Struct):
    """A reply, or with a `method` and `path` a request."""

    body: bytes
    headers: list[tuple[str, str]] = []
    status: int = 200
    method: str = "POST"
    path: str = ""


class WireCall(Struct):
    id: str
    name: str
    arguments: Json | str
    """Text if the model wrote something that is no JSON object."""
    edit: Callable[[Json], None] | None = None
    """Puts other arguments in the reply."""
    has_run: bool = False
    """The provider has run it."""
    result: Any = None


class WireResult(Struct):
    call_id: str
    holder: Json
    key: str
    """Of the content in `holder`, which is a part of the request."""
    is_error: bool = False

    @property
    def content(self) -> Any:
        given = self.holder.get(self.key)
        return text_in(given) if given and len(objects_in(given, "text")) == len(given) else given


class WireReply(Struct):
    stop_reason: str | None
    text: str
    calls: list[WireCall]


class Wire(ABC):
    """Requests are read leniently, since the provider will refuse a bad one. A reply that cannot be read raises."""

    @abstractmethod
    def offered_tools(self, request: Json) -> list[str]: ...

    def hand_offs(self, request: Json) -> list[str]:
        """The OpenAI Agents SDK's. Their names begin `transfer_to_`, which would else suggest a payment."""
        tools = objects_in([each.get("function", each) for each in objects_in(request.get("tools"))], "name")
        return [str(each["name"]) for each in tools if _HAND_OFF.match(str(each.get("description")))]

    @abstractmethod
    def results(self, request: Json) -> list[WireResult]: ...

    @abstractmethod
    def read(self, reply: Json) -> WireReply: ...

    @abstractmethod
    def assemble(self, events: list[Any]) -> Json:
        """The reply that a stream comes to."""

    @abstractmethod
    def stream(self, reply: Json, request: Json) -> Iterable[Any]:
        """The events of a stream that comes to this reply."""

    @abstractmethod
    def steady(self, request: Json) -> Json:
        """The request without what depends on timing, such as how an earlier stream was cut into pieces."""

    def asking_for_usage(self, request: Json) -> Json | None:
        """Another request, if the reply to this one would leave its tokens out."""
        return None

    def without_usage(self, events: list[Any]) -> list[Any]:
        """The stream that the agent would have got without `asking_for_usage`."""
        return events


def decode_object(body: bytes | str) -> Json | None:
    try:
        return msgspec.json.decode(as_strict_json(body if isinstance(body, bytes) else body.encode()), type=Json)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def objects_in(value: Any, having: str | None = None) -> list[Json]:
    items = value if isinstance(value, list) else ()
    return [each for each in items if isinstance(each, dict) and (having is None or each.get(having) is not None)]


def with_sorted_results(items: Any, key: str, is_result: Callable[[Json], bool]) -> Any:
    """An agent that runs calls at once may send their results in the order in which they ended."""
    if objects_in(items) != items:
        return items
    groups = itertools.groupby(items, is_result)
    return [each for are, group in groups for each in sorted(group, key=lambda it: str(it.get(key)) if are else "")]


def text_in(content: Any) -> str:
    return content if isinstance(content, str) else "".join(str(each["text"]) for each in objects_in(content, "text"))


def arguments_of(written: Any) -> Json | str:
    if isinstance(written, dict) or not written:
        return written or {}
    decoded = decode_object(str(written).strip() or "{}")
    return str(written) if decoded is None else decoded


def json_call(call_id: Any, holder: Json) -> WireCall:
    """OpenAI's form: a `name`, and `arguments` as JSON text."""

    def edit(arguments: Json) -> None:
        holder["arguments"] = msgspec.json.encode(arguments).decode()

    return WireCall(str(call_id or ""), holder["name"], arguments_of(holder.get("arguments")), edit)


def usage_in(reply: Json) -> Usage | None:
    counts = reply.get("usage")
    usage = Usage.from_provider(counts) if isinstance(counts, Mapping) else None
    return usage if usage and usage.total_tokens else None


def refuse_error(document: Json) -> None:
    if (error := document.get("error")) or document.get("type") == "error":
        said = (error if isinstance(error, dict) else document).get("message") or error
        raise BrokenReply(f"it reports an error: {str(said)[:300]}")


def read_events(body: bytes) -> Iterator[Any]:
    """The data of each server-sent event: an object, or `END_OF_STREAM`."""
    for block in _LINE_END.sub(b"\n", body.removeprefix(b"\xef\xbb\xbf")).split(b"\n\n"):
        data = b"\n".join(line[5:] for line in block.split(b"\n") if line.startswith(b"data:")).strip()
        if data == END_OF_STREAM.encode():
            yield END_OF_STREAM
        elif data:
            if (event := decode_object(data)) is None:
                raise BrokenReply("an event in its stream is not JSON")
            refuse_error(event)
            yield event


def write_events(events: Iterable[Any]) -> bytes:
    return b"".join(
        b"data: %s\n\n" % event.encode()
        if isinstance(event, str)
        else (b"event: %s\n" % event["type"].encode() if "type" in event else b"")
        + b"data: %s\n\n" % msgspec.json.encode(event)
        for event in events
    )
