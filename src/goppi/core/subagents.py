"""What `subagents` in harness.yaml may hold."""

from typing import Annotated, Literal

from msgspec import Meta

from goppi.core.spec import Spec


class Subagent(Spec, kw_only=True):
    description: str
    """When to delegate to it. The main agent reads this."""
    tools: list[str]
    """Names, globs or groups."""
    instructions: str | None = None
    max_tier: Literal["read", "reversible", "irreversible"] = "read"
    budget_share: Annotated[float, Meta(gt=0, le=1)] = 0.5
    """The part of each budget limit that one delegation may use."""
