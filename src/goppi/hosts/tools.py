"""A host's tool calls and model calls in portable words."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from goppi.core.events import FileWrite, Usage
from goppi.core.settings import ToolSpec
from goppi.core.tiers import Tier


class PortableCall(Struct):
    """Its fields are those of `Event` with the same names."""

    tool_name: str
    host_tool: str | None
    arguments: dict[str, Any]
    writes: list[FileWrite] | None = None


class ModelCall(Struct, frozen=True):
    id: str
    model: str | None
    usage: Usage
    agent_id: str | None = None
    agent_type: str | None = None
    stop_reason: str | None = None
    is_extra: bool = False
    """It is spending to add, but no call of the agent's own."""


def declare(names_by_tier: Mapping[Tier, str]) -> dict[str, ToolSpec]:
    return {name: ToolSpec(tier=tier) for tier, names in names_by_tier.items() for name in names.split()}
