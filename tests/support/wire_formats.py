"""A scripted reply as each model API writes it, whole and streamed."""

import json


def _text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def chat_completion(reply, model):
    message = {"role": "assistant", "content": reply.text or None}
    if reply.calls:  # Numbered from 0 in every reply, as some real servers do.
        message["tool_calls"] = [
            {"index": n, "id": f"call_{n}", "type": "function", "function": {"name": name, "arguments": _text(given)}}
            for n, (name, given) in enumerate(reply.calls)
        ]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if reply.calls else "stop"}
    if reply.ending == "refusal":
        message |= {"content": None, "refusal": reply.text}
    elif reply.ending:
        choice["finish_reason"] = "length" if reply.ending == "token_limit" else "content_filter"
    document = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": model, "choices": [choice]}
    if reply.usage:
        sent, written, cached = reply.usage
        document["usage"] = {
            "prompt_tokens": sent,
            "completion_tokens": written,
            "total_tokens": sent + written,
            "prompt_tokens_details": {"cached_tokens": cached},
        }
    return document


def chat_chunks(document, pause):
    def chunk(delta, finish_reason=None, usage=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return document | {"object": "chat.completion.chunk", "choices": [choice], "usage": usage}

    (choice,) = document["choices"]
    text = choice["message"]["content"] or ""
    yield chunk({"role": "assistant", "content": text[:1]})
    pause()
    yield chunk(choice["message"] | {"content": text[1:]})
    yield chunk({}, choice["finish_reason"], document.get("usage"))


def anthropic_message(reply, model):
    blocks = [{"type": "thinking", "thinking": reply.thinking, "signature": "signed"}] if reply.thinking else []
    blocks += [{"type": "text", "text": reply.text}] if reply.text else []
    blocks += [
        {"type": "tool_use", "id": f"toolu_{n}", "name": name, "input": given}
        for n, (name, given) in enumerate(reply.calls)
    ]
    sent, written, cached = reply.usage or (0, 0, 0)
    ending = {"token_limit": "max_tokens", "refusal": "refusal", "content_filter": "refusal"}.get(reply.ending)
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": blocks,
        "stop_reason": ending or ("tool_use" if reply.calls else "end_turn"),
        "usage": {"input_tokens": sent - cached, "output_tokens": written, "cache_read_input_tokens": cached},
    }


def anthropic_events(document, pause):
    yield {"type": "message_start", "message": document | {"content": [], "stop_reason": None}}
    for index, block in enumerate(document["content"]):
        if block["type"] == "tool_use":
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": _text(block["input"])}
        else:
            kind = block["type"]
            empty, delta = {kind: ""}, {"type": f"{kind}_delta", kind: block[kind]}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    pause()
    yield {"type": "message_delta", "delta": {"stop_reason": document["stop_reason"]}, "usage": document["usage"]}
    yield {"type": "message_stop"}


def openai_response(reply, model):
    content = [{"type": "output_text", "text": reply.text, "annotations": []}]
    content = [{"type": "refusal", "refusal": reply.text}] if reply.ending == "refusal" else content
    output = [{"type": "message", "id": "msg_1", "role": "assistant", "content": content}] if reply.text else []
    output += [
        {"type": "function_call", "id": f"fc_{n}", "call_id": f"call_{n}", "name": name, "arguments": _text(given)}
        for n, (name, given) in enumerate(reply.calls)
    ]
    document = {"id": "resp_1", "object": "response", "created_at": 1, "status": "completed", "model": model}
    if reason := {"token_limit": "max_output_tokens", "content_filter": "content_filter"}.get(reply.ending):
        document |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    if reply.usage:
        sent, written, cached = reply.usage
        document["usage"] = {
            "input_tokens": sent,
            "output_tokens": written,
            "total_tokens": sent + written,
            "input_tokens_details": {"cached_tokens": cached},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
    return document | {"output": output}


def response_events(document, pause):
    yield {"type": "response.created", "response": document | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(document["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    pause()
    yield {"type": f"response.{document['status']}", "response": document}


FORMATS = {
    "/v1/chat/completions": (chat_completion, chat_chunks),
    "/v1/messages": (anthropic_message, anthropic_events),
    "/v1/responses": (openai_response, response_events),
}
