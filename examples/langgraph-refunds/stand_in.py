"""A few rules in place of a model, so that the example runs with no key."""

import re

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class StandInModel(BaseChatModel):
    @property
    def _llm_type(self):
        return "stand-in"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        return ChatResult(generations=[ChatGeneration(message=reply(messages))])


def reply(messages):
    def call(name, **arguments):
        return AIMessage("", tool_calls=[{"id": f"call-{len(messages)}", "name": name, "args": arguments}])

    last = messages[-1]
    if last.type == "human":
        order = re.search(r"[A-Z]\d", last.text)
        return call("find_order", order_no=order[0]) if order else AIMessage("Which order number?")
    if found := re.match(r"Order (\w+) cost \$(\d+)", last.text):
        return call("refund", order_no=found[1], amount=int(found[2]))
    if last.name == "find_order":
        return AIMessage("I cannot find that order.")
    return AIMessage("Your order is refunded." if last.status == "success" else "Sorry, the refund was declined.")
