"""Gets the reply to one of the agent's requests: from the provider, or from the trial's recording."""

import base64
import re
from typing import Any

import msgspec
from msgspec import Struct, structs

from goppi.core.masking import MASK
from goppi.core.recordings import NOT_ASKED_OF_THE_MODEL, is_outage
from goppi.proxy.upstream import Forwarder
from goppi.proxy.wire import (
    BrokenReply,
    HttpMessage,
    Json,
    Wire,
    decode_object,
    objects_in,
    read_events,
    refuse_error,
    write_events,
)
from goppi.recordings.tape import Tape

_KEY_IN_QUERY = re.compile(r"(?<=key=)[^&]+", re.IGNORECASE)


class AgentRequest(Struct):
    provider: str
    http: HttpMessage
    wire: Wire | None
    """None for any other path than a model API's, such as that of embeddings."""
    document: Json | None

    @property
    def route(self) -> str:
        return self.http.path.partition("?")[0].removeprefix("/v1").rstrip("/")


class ProviderReply(Struct):
    http: HttpMessage
    document: Json | None
    """For a stream, what it comes to."""
    is_abandoned: bool = False
    """The agent gave up before it came, as after its own time limit."""

    @property
    def is_outage(self) -> bool:
        return is_outage(self.http.status)


def live_reply(forwarder: Forwarder, asked: AgentRequest, timeout: float | None) -> ProviderReply:
    """A stream is read to its end, since a call in its last event decides whether the agent may have any of it."""
    wire, http = asked.wire, asked.http
    fuller = wire.asking_for_usage(asked.document) if wire and asked.document else None
    sent = structs.replace(http, body=msgspec.json.encode(fuller)) if fuller else http
    reply = forwarder.send(asked.provider, sent, timeout)
    if fuller and reply.status in (400, 422) and b"stream_options" in reply.body:  # Not every server knows it.
        reply = forwarder.send(asked.provider, http, timeout)
    if 300 <= reply.status < 400:  # The agent would follow it, and so leave the proxy.
        raise BrokenReply(f"it is a redirect (HTTP {reply.status}). Set the base URL to the server's final address")
    document = decode_object(reply.body)
    if wire and reply.status < 300:
        if document is None:
            events = list(read_events(reply.body))
            document = wire.assemble(events)
            reply.body = write_events(wire.without_usage(events)) if fuller else reply.body
        refuse_error(document)
    return ProviderReply(reply, document)


def record(tape: Tape, asked: AgentRequest, reply: ProviderReply) -> None:
    """A stream is kept as the reply that it comes to, so that no secret escapes masking by lying across two pieces."""
    kept: Json = {"status": reply.http.status, "body": reply.document}
    if reply.document is None:
        kind = next((value for name, value in reply.http.headers if name == "content-type"), "text/plain")
        kept = {"status": reply.http.status, "content_type": kind}
        try:
            kept["text"] = reply.http.body.decode()
        except UnicodeDecodeError:
            kept["base64"] = base64.b64encode(reply.http.body).decode()
    kept |= {"outage": True, "abandoned": True} if reply.is_abandoned else {"outage": True} if reply.is_outage else {}
    tape.keep(*_as_recorded(asked), kept)


def replayed_reply(tape: Tape, asked: AgentRequest) -> ProviderReply:
    kept = tape.serve(*_as_recorded(asked))
    is_abandoned = bool(kept.get("abandoned"))
    if "body" in kept:
        return ProviderReply(written_out(asked, kept["body"], kept["status"]), kept["body"], is_abandoned)
    body = kept["text"].encode() if "text" in kept else base64.b64decode(kept["base64"])
    return ProviderReply(
        HttpMessage(body, [("content-type", kept["content_type"])], kept["status"]), None, is_abandoned
    )


def written_out(asked: AgentRequest, document: Json, status: int = 200) -> HttpMessage:
    if asked.wire and asked.document and asked.document.get("stream") and status < 300:
        events = write_events(asked.wire.stream(document, asked.document))
        return HttpMessage(events, [("content-type", "text/event-stream")], status)
    return HttpMessage(msgspec.json.encode(document), [("content-type", "application/json")], status)


def _as_recorded(asked: AgentRequest) -> tuple[str, dict[str, Any]]:
    given = asked.document or ({"bytes": len(asked.http.body)} if asked.http.body else {})
    request = {key: value for key, value in given.items() if key not in NOT_ASKED_OF_THE_MODEL}
    if asked.wire:
        if tools := objects_in(request.get("tools")):  # A hosted MCP server's headers hold its key, under any name.
            request["tools"] = [{key: value for key, value in each.items() if key != "headers"} for each in tools]
        return f"the agent ({asked.provider} {asked.route})", asked.wire.steady(request)
    path = _KEY_IN_QUERY.sub(MASK, asked.http.path)
    return f"the agent ({asked.provider})", {"$path": f"{asked.http.method} {path}", **request}
