"""Stand-ins for two models, so that the example runs with no key."""

import re


def customer(request, chance):
    heard = request.messages[-1].content
    if "is cancelled" in heard:
        return "###STOP###"
    if "Which order" in heard:
        return "It is A-17."
    return "Yes, please." if "Shall I" in heard else "I ordered a lamp by mistake."


def agent(request, chance):
    last = request.messages[-1]
    order = re.search(r"A-\d+", " ".join(each.content for each in request.messages if each.role == "user"))
    if not order:
        return "Which order is it?"
    if last.role == "tool":
        return f"{order[0]} is cancelled." if last.call.name == "cancel_order" else f"Shall I cancel {order[0]}?"
    return {"name": "cancel_order" if "Yes" in last.content else "get_order", "arguments": {"order_id": order[0]}}
