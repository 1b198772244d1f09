"""A few rules in place of a model, so that the example runs with no key."""

import re

from pydantic_ai import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel


def reply(messages, _):
    last = messages[-1].parts[-1]
    if last.part_kind == "user-prompt":
        order = re.search(r"[A-Z]\d", last.content)
        part = ToolCallPart("find_order", {"order_no": order[0]}) if order else TextPart("Which order number?")
    elif found := re.match(r"Order (\w+) cost \$(\d+)", str(last.content)):
        part = ToolCallPart("refund", {"order_no": found[1], "amount": int(found[2])})
    else:
        part = TextPart(str(last.content))
    return ModelResponse([part])


stand_in_model = FunctionModel(reply, model_name="stand-in")
