"""A few rules in place of a model, so that the example runs with no key."""

import json
import re

from agents import Model, ModelResponse, Usage
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage


class StandInModel(Model):
    async def get_response(self, system_instructions, input, **_):
        return ModelResponse([reply(input)], Usage(), None)

    def stream_response(self, *_, **__):
        raise NotImplementedError("The stand-in does not stream.")


def reply(items):
    def call(name, **arguments):
        text, call_id = json.dumps(arguments), f"call-{len(items)}"
        return ResponseFunctionToolCall(type="function_call", call_id=call_id, name=name, arguments=text)

    def say(text):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        return ResponseOutputMessage(type="message", id="m", role="assistant", status="completed", content=content)

    last = items[-1]
    if last.get("role") == "user":
        order = re.search(r"[A-Z]\d", last["content"])
        return call("find_order", order_no=order[0]) if order else say("Which order number?")
    if found := re.match(r"Order (\w+) cost \$(\d+)", last["output"]):
        return call("refund", order_no=found[1], amount=int(found[2]))
    return say(last["output"])
