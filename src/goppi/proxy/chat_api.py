"""OpenAI's Chat Completions, and the servers that follow it."""

from collections.abc import Iterator
from typing import Any

from goppi.proxy.wire import (
    END_OF_STREAM,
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

_SENT_WHOLE = frozenset({"role", "id", "type", "name"})
"""Some servers repeat these in every piece."""


class ChatApi(Wire):
    def offered_tools(self, request: Json) -> list[str]:
        tools = [each.get("function") or each.get("custom") for each in objects_in(request.get("tools"))]
        return [str(each["name"]) for each in objects_in([*tools, *objects_in(request.get("functions"))], "name")]

    def results(self, request: Json) -> list[WireResult]:
        return [
            WireResult(str(each.get("tool_call_id") or ""), each, "content")
            for each in objects_in(request.get("messages"))
            if each.get("role") in ("tool", "function")
        ]

    def read(self, reply: Json) -> WireReply:
        messages, calls = [choice["message"] for choice in reply["choices"]], []
        for message in messages:
            calls += [_call(each) for each in message.get("tool_calls") or ()]
            if message.get("function_call"):
                calls.append(json_call("", message["function_call"]))
        stop_reason = "refusal" if messages[0].get("refusal") else reply["choices"][0].get("finish_reason")
        return WireReply(stop_reason, text_in(messages[0].get("content")), calls)

    def assemble(self, events: list[Any]) -> Json:
        reply: Json = {}
        choices: dict[int, Json] = {}
        for chunk in objects_in(events):
            reply |= {key: value for key, value in chunk.items() if value and key != "obfuscation"}
            for piece in chunk.get("choices") or ():
                index = piece.get("index") or 0
                message = {"role": "assistant", "content": None}
                _add_piece(choices.setdefault(index, {"index": index, "message": message}), piece)
        has_ended = END_OF_STREAM in events or objects_in(events[-1:], "usage")
        if not (has_ended and choices and all(choice.get("finish_reason") for choice in choices.values())):
            raise BrokenReply("its stream was cut off")
        for choice in choices.values():
            for call in choice["message"].get("tool_calls", ()):
                call.pop("index", None)
        return reply | {"object": "chat.completion", "choices": list(choices.values())}

    def stream(self, reply: Json, request: Json) -> Iterator[Any]:
        chunk = {key: value for key, value in reply.items() if key != "usage"} | {"object": "chat.completion.chunk"}
        for choice in reply["choices"]:
            delta, index = dict(choice["message"]), choice.get("index", 0)
            if calls := delta.get("tool_calls"):
                delta["tool_calls"] = [call | {"index": place} for place, call in enumerate(calls)]
            first = {"index": index, "delta": {"role": delta.pop("role", "assistant")}, "finish_reason": None}
            yield chunk | {"choices": [first]}
            yield chunk | {"choices": [first | {"delta": delta, "logprobs": choice.get("logprobs")}]}
            yield chunk | {"choices": [first | {"delta": {}, "finish_reason": choice.get("finish_reason")}]}
        if reply.get("usage") and not self.asking_for_usage(request):
            yield chunk | {"choices": [], "usage": reply["usage"]}
        yield END_OF_STREAM

    def steady(self, request: Json) -> Json:
        """OpenAI's clients add up the pieces as they come, with a `role` that some servers repeat in each."""
        messages = [dict(each) for each in objects_in(request.get("messages"))]
        for message in messages:
            if str(message.get("role")).startswith("assistant"):
                calls = [_without(call, "index") for call in objects_in(message.get("tool_calls"))]
                message |= {"role": "assistant", "tool_calls": calls or None}
        messages = with_sorted_results(messages, "tool_call_id", lambda each: each.get("role") == "tool")
        return request | {"messages": [_without(message) for message in messages]}

    def asking_for_usage(self, request: Json) -> Json | None:
        options = request.get("stream_options") or {}
        if not request.get("stream") or not isinstance(options, dict) or options.get("include_usage"):
            return None
        return request | {"stream_options": options | {"include_usage": True}}

    def without_usage(self, events: list[Any]) -> list[Any]:
        """That chunk has no choices, and an agent that did not ask for it reads `chunk.choices[0]`."""
        return [each for each in events if isinstance(each, str) or each.get("choices") or not each.get("usage")]


def _without(fields: Json, *keys: str) -> Json:
    """Without its nulls too."""
    return {key: value for key, value in fields.items() if value is not None and key not in keys}


def _call(call: Json) -> WireCall:
    if custom := call.get("custom"):
        return WireCall(call.get("id") or "", custom["name"], {"input": custom.get("input")})
    return json_call(call.get("id"), call["function"])


def _add_piece(choice: Json, piece: Json) -> None:
    delta = dict(piece.get("delta") or {})
    for part in delta.pop("tool_calls", None) or ():
        calls = choice["message"].setdefault("tool_calls", [])
        known = next((call for call in reversed(calls) if call.get("index") == part.get("index")), None)
        # Some servers give every call the same index, or none.
        if known is None or (part.get("id") and known.get("id") not in (None, part["id"])):
            calls.append(known := {})
        _extend(known, part)
    _extend(choice["message"], delta)
    _extend(choice, {"logprobs": piece.get("logprobs")})
    choice["finish_reason"] = piece.get("finish_reason") or choice.get("finish_reason")


def _extend(whole: Json, part: Json) -> None:
    for key, value in part.items():
        if isinstance(value, dict):
            _extend(whole.setdefault(key, {}), value)
        elif isinstance(value, str | list) and whole.get(key) and not (key in _SENT_WHOLE and whole[key] == value):
            whole[key] = whole[key] + value
        elif value is not None:
            whole[key] = value
