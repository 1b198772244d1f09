"""A provider-free harness for AI agents: one policy enforced everywhere, and reliability measured by repeating runs."""

import importlib

TYPE_CHECKING = False  # Importing `typing` would slow every hook call and `goppi --help`.
if TYPE_CHECKING:
    from goppi.api.direct_calls import tool
    from goppi.api.harness import Harness
    from goppi.api.suites import run_suite
    from goppi.api.task_states import task_state
    from goppi.calls.results import ToolRefused, ToolResult, TurnRefused
    from goppi.calls.run import Run, current_run
    from goppi.calls.task import Task
    from goppi.calls.tools import NotFound, TransientError
    from goppi.core.decisions import Decision
    from goppi.core.errors import ConfigError, GoppiError, ProviderError, Refused, UsageError
    from goppi.core.tickets import Ticket
    from goppi.evaluators.scorers import Work

__version__ = "0.2.0"

__all__ = [
    "ConfigError",
    "Decision",
    "GoppiError",
    "Harness",
    "NotFound",
    "ProviderError",
    "Refused",
    "Run",
    "Task",
    "Ticket",
    "ToolRefused",
    "ToolResult",
    "TransientError",
    "TurnRefused",
    "UsageError",
    "Work",
    "current_run",
    "run_suite",
    "task_state",
    "tool",
]

_HOMES = {
    "api.direct_calls": ("tool",),
    "api.harness": ("Harness",),
    "api.task_states": ("task_state",),
    "api.suites": ("run_suite",),
    "calls.results": ("ToolRefused", "ToolResult", "TurnRefused"),
    "calls.run": ("Run", "current_run"),
    "calls.task": ("Task",),
    "calls.tools": ("NotFound", "TransientError"),
    "core.decisions": ("Decision",),
    "core.errors": ("ConfigError", "GoppiError", "ProviderError", "Refused", "UsageError"),
    "core.tickets": ("Ticket",),
    "evaluators.scorers": ("Work",),
}


def __getattr__(name: str) -> object:
    if name in ("langgraph", "openai_agents", "pydantic_ai", "temporal", "testing"):
        return importlib.import_module(f"goppi.{name}")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"goppi.{module}"), name)
    raise AttributeError(f"module 'goppi' has no attribute '{name}'")
