"""The policy inside the OpenAI Agents SDK."""

from goppi.core.extras import needs_extra

with needs_extra("openai-agents", "goppi.openai_agents"):
    from goppi.openai_agents.fit import require_fitting_sdk

    require_fitting_sdk()  # Before the modules that import those parts.
    from goppi.openai_agents.runner import guard

__all__ = ["guard"]
