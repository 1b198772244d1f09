"""Stands in for a model, so that the example needs no key. It adds well, and slips in one product out of four."""

import re


def reply(request, chance):
    left, operation, right = re.search(r"([\d.]+) (plus|times) ([\d.]+)", request.messages[-1].content).groups()
    if operation == "plus":
        return f"That makes {float(left) + float(right):,g}."
    slip = 10 * (chance.random() < 0.25)
    return f"That makes {float(left) * float(right) + slip:,g}."
