"""Anthropic's Messages."""

import functools
from collections.abc import Iterator
from typing import Any

import msgspec

from goppi.proxy.wire import (
    BrokenReply,
    Json,
    Wire,
    WireCall,
    WireReply,
    WireResult,
    arguments_of,
    objects_in,
    text_in,
    with_sorted_results,
)


class MessagesApi(Wire):
    def offered_tools(self, request: Json) -> list[str]:
        return [str(each["name"]) for each in objects_in(request.get("tools"), "name")]

    def results(self, request: Json) -> list[WireResult]:
        return [
            WireResult(str(block["tool_use_id"]), block, "content", bool(block.get("is_error")))
            for message in objects_in(request.get("messages"))
            for block in objects_in(message.get("content"), "tool_use_id")
            if _is_result(block)
        ]

    def steady(self, request: Json) -> Json:
        messages = [
            each | {"content": with_sorted_results(each.get("content"), "tool_use_id", _is_result)}
            for each in objects_in(request.get("messages"))
        ]
        return request | {"messages": messages}

    def read(self, reply: Json) -> WireReply:
        blocks = reply["content"]
        results = {block["tool_use_id"]: block.get("content") for block in objects_in(blocks, "tool_use_id")}
        calls = [
            WireCall(
                block["id"],
                block["name"],
                arguments_of(block.get("input")),
                edit=functools.partial(block.__setitem__, "input") if block["type"] == "tool_use" else None,
                has_run=block["type"] != "tool_use",
                result=results.get(block["id"]),
            )
            for block in blocks
            if block["type"].endswith("tool_use")
        ]
        return WireReply(reply.get("stop_reason"), text_in(blocks), calls)

    def assemble(self, events: list[Any]) -> Json:
        reply: Json = {}
        blocks: dict[int, Json] = {}
        for event in objects_in(events):
            if event["type"] == "message_start":
                reply = dict(event["message"])
            elif event["type"] == "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            elif event["type"] == "content_block_delta":
                _add_delta(blocks[event["index"]], event["delta"])
            elif event["type"] == "message_delta":
                counts = {name: count for name, count in (event.get("usage") or {}).items() if count}
                reply |= {**event["delta"], "usage": (reply.get("usage") or {}) | counts}
        if not reply.get("stop_reason") or not any(event["type"] == "message_stop" for event in objects_in(events)):
            raise BrokenReply("its stream was cut off")
        for block in blocks.values():
            if written := block.pop("partial_json", None):
                block["input"] = arguments_of(written)
        return reply | {"content": [*(reply.get("content") or ()), *blocks.values()]}

    def stream(self, reply: Json, request: Json) -> Iterator[Any]:
        ending = {name: reply.get(name) for name in ("stop_reason", "stop_sequence")}
        yield {"type": "message_start", "message": reply | dict.fromkeys(ending) | {"content": []}}
        for index, block in enumerate(reply["content"]):
            deltas = {
                name: {"type": f"{name}_delta", name: block[name]}
                for name in ("text", "thinking", "signature")
                if name in block
            }
            start: Json = block | dict.fromkeys(deltas, "")
            if "input" in block:
                given, start["input"] = block["input"], {}
                written = given if isinstance(given, str) else msgspec.json.encode(given).decode()
                deltas["input"] = {"type": "input_json_delta", "partial_json": written}
            yield {"type": "content_block_start", "index": index, "content_block": start}
            yield from ({"type": "content_block_delta", "index": index, "delta": each} for each in deltas.values())
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": ending, "usage": reply.get("usage")}
        yield {"type": "message_stop"}


def _is_result(block: Json) -> bool:
    return block.get("type") == "tool_result"


def _add_delta(block: Json, delta: Json) -> None:
    for name, value in delta.items():
        if name == "citation":
            block["citations"] = [*(block.get("citations") or ()), value]
        elif name == "signature":
            block[name] = value
        elif name != "type" and isinstance(value, str):
            block[name] = (block.get(name) or "") + value
