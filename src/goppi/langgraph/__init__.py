"""The policy inside LangGraph: middleware for `create_agent`, and a tool node for graphs built by hand."""

from goppi.core.extras import needs_extra

with needs_extra("langgraph", "goppi.langgraph"):
    from goppi.langgraph.middleware import HarnessMiddleware
    from goppi.langgraph.tool_node import guarded_tool_node

__all__ = ["HarnessMiddleware", "guarded_tool_node"]
