"""OpenAI's Responses."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from goppi.proxy.wire import (
    BrokenReply,
    Json,
    Wire,
    WireCall,
    WireReply,
    WireResult,
    json_call,
    objects_in,
    text_in,
    with_sorted_results,
)

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_NOT_ARGUMENTS = frozenset({"id", "call_id", "type", "status", "result", "results", "outputs", "output"})
_VARIANT = re.compile(r"^local_|(?:_use)?_preview.*|_20\d\d_.*|_call$")


class ResponsesApi(Wire):
    def offered_tools(self, request: Json) -> list[str]:
        tools = objects_in(request.get("tools"))
        tools += [inner for each in tools for inner in objects_in(each.get("tools"))]
        return [str(each.get("name") or _VARIANT.sub("", str(each.get("type")))) for each in tools]

    def results(self, request: Json) -> list[WireResult]:
        return [
            WireResult(str(each.get("call_id") or each.get("id") or ""), each, "output", each.get("status") == "failed")
            for each in objects_in(request.get("input"))
            if _is_result(each)
        ]

    def steady(self, request: Json) -> Json:
        return request | {"input": with_sorted_results(request.get("input"), "call_id", _is_result)}

    def read(self, reply: Json) -> WireReply:
        if reply.get("status") in ("queued", "in_progress"):
            raise BrokenReply("it is not finished. The proxy cannot follow `background` responses")
        items = reply["output"]
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        cause = (reply.get("incomplete_details") or {}).get("reason")
        stop_reason = "refusal" if objects_in(parts, "refusal") else cause or reply.get("status")
        calls = [_call(item) for item in items if item["type"].endswith(("_call", "_approval_request"))]
        return WireReply(stop_reason, text_in(parts), calls)

    def assemble(self, events: list[Any]) -> Json:
        """An agent may act on an item as it comes, so one that the last event leaves out still counts."""
        known = objects_in(events, "type")
        if not (endings := [event["response"] for event in known if event["type"] in _ENDINGS]):
            raise BrokenReply("its stream was cut off")
        reply: Json = endings[-1]
        output = reply.get("output") or []
        listed = {item.get("call_id") or item.get("id") for item in output}
        done = [event["item"] for event in known if event["type"] == "response.output_item.done"]
        return reply | {
            "output": output + [each for each in done if (each.get("call_id") or each.get("id")) not in listed]
        }

    def stream(self, reply: Json, request: Json) -> Iterator[Any]:
        begun: Json = {"response": reply | {"status": "in_progress", "output": [], "usage": None}}
        events = [("created", begun), ("in_progress", begun)]
        for index, item in enumerate(reply["output"]):
            events += [(name, {"output_index": index, **fields}) for name, fields in _events_of(item)]
        events.append((reply.get("status") or "completed", {"response": reply}))
        for number, (name, fields) in enumerate(events):
            yield {"type": f"response.{name}", "sequence_number": number, **fields}


def _is_result(item: Json) -> bool:
    return str(item.get("type")).endswith("_call_output")


def _call(item: Json) -> WireCall:
    call_id = item.get("call_id") or item.get("id") or ""
    if "name" in item and item["type"] != "custom_tool_call":
        call = json_call(call_id, item)
    elif "name" in item:
        call = WireCall(call_id, item["name"], {"input": item.get("input")})
    else:
        name, action = _VARIANT.sub("", item["type"]), item.get("action") or item.get("operation")
        arguments = action or {key: value for key, value in item.items() if key not in _NOT_ARGUMENTS}
        if name == "shell":
            arguments = {"command": "\n".join(arguments.get("commands") or [shlex.join(arguments["command"])])}
        call = WireCall(call_id, name, arguments)
    if "call_id" not in item and item["type"].endswith("_call") and item["type"] != "function_call":
        call.has_run, call.edit, call.result = (
            True,
            None,
            item.get("output") or item.get("outputs") or item.get("results"),
        )
    return call


def _events_of(item: Json) -> Iterator[tuple[str, Json]]:
    where = {"item_id": item.get("id")}
    empty: dict[str, Json] = {"message": {"content": []}, "function_call": {"arguments": ""}}
    yield "output_item.added", {"item": item | empty.get(item["type"], {})}
    if item["type"] == "function_call":
        yield "function_call_arguments.delta", where | {"delta": item["arguments"]}
        yield "function_call_arguments.done", where | {"arguments": item["arguments"], "name": item["name"]}
    for index, part in enumerate(item["content"] if item["type"] == "message" else ()):
        at, key = where | {"content_index": index}, "refusal" if part["type"] == "refusal" else "text"
        yield "content_part.added", at | {"part": part | {key: ""}}
        yield f"{part['type']}.delta", at | {"delta": part[key], "logprobs": []}
        yield f"{part['type']}.done", at | {key: part[key], "logprobs": []}
        yield "content_part.done", at | {"part": part}
    yield "output_item.done", {"item": item}
