"""A host's tool call in portable words."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from goppi.core.events import FileWrite
from goppi.core.settings import ToolSpec
from goppi.core.tiers import Tier


class PortableCall(Struct):
    """Its fields are those of `Event` with the same names."""

    tool_name: str
    host_tool: str | None
    arguments: dict[str, Any]
    writes: list[FileWrite] | None = None


def declare(names_by_tier: Mapping[Tier, str]) -> dict[str, ToolSpec]:
    return {name: ToolSpec(tier=tier) for tier, names in names_by_tier.items() for name in names.split()}
