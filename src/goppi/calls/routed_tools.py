"""The tools of this process whose every call in a trial reaches goppi, so that not calling one can be told."""

from collections.abc import Iterable
from typing import NamedTuple


class RoutedTool(NamedTuple):
    name: str
    file: str
    """Where it was declared."""


ROUTED_TOOLS: dict[RoutedTool, None] = {}
"""In the order of their declaration."""


def note_routed(names: Iterable[str], file: str) -> None:
    ROUTED_TOOLS.update(dict.fromkeys(RoutedTool(name, file) for name in names))


def routed_names() -> list[str]:
    return sorted({tool.name for tool in list(ROUTED_TOOLS)})
