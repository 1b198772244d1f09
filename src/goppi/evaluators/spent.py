"""Adds up what several judgements cost."""

from collections.abc import Iterable
from typing import Protocol

from goppi.core.events import Usage


class Paid(Protocol):
    usage: Usage | None
    cost: float | None


def total_spent(parts: Iterable[Paid]) -> tuple[Usage | None, float | None]:
    """The tokens and USD. One part of unknown price makes the whole cost unknown."""
    paid = [part for part in parts if part.usage is not None]
    if not paid:
        return None, None
    usage = sum((part.usage for part in paid if part.usage), Usage())
    costs = [part.cost for part in paid if part.cost is not None]
    return usage, round(sum(costs), 10) if len(costs) == len(paid) else None
