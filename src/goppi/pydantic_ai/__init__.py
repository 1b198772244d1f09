"""The policy inside Pydantic AI."""

from goppi.core.extras import needs_extra

with needs_extra("pydantic-ai", "goppi.pydantic_ai"):
    from goppi.pydantic_ai.agent import guard

__all__ = ["guard"]
