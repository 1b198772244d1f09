"""The private parts of the SDK that have no public equal. A release without one would fail in the middle of a run."""

import pkgutil

import agents

from goppi.core.errors import UsageError
from goppi.core.extras import install_command

_PRIVATE_PARTS = (
    "agents:FunctionTool._agent_instance",
    "agents:Handoff._agent_ref",
    "agents:Model._cleanup_on_run_end",
    "agents:Model._get_request_settings",
    "agents:ModelBehaviorError._terminal_usage",
    "agents:OpenAIChatCompletionsModel._fetch_response",
    "agents:OpenAIResponsesModel._fetch_response",
    "agents:RunState._context",
    "agents:RunState._find_nested_approval_state",
    "agents:RunState._model_responses",
    "agents.tool:maybe_invoke_function_tool_failure_error_function",
    "agents.tool:set_function_tool_failure_error_function",
    "agents.util._approvals:evaluate_function_tool_approval",
)


def require_fitting_sdk() -> None:
    if missing := next((part for part in _PRIVATE_PARTS if not _exists(part)), None):
        raise UsageError(
            f"goppi cannot guard agents of openai-agents {agents.__version__}, which lacks "
            f"{missing.replace(':', '.')}. Install a version that it can with: {install_command('openai-agents')}"
        )


def _exists(part: str) -> bool:
    try:
        pkgutil.resolve_name(part)
    except (ImportError, AttributeError):
        owner, _, field = part.rpartition(".")  # A dataclass's field may be no attribute of its class.
        return ":" in owner and _exists(owner) and field in getattr(pkgutil.resolve_name(owner), "__annotations__", ())
    return True
