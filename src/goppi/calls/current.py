"""The run in which code is running."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from goppi.calls.run import Run
    from goppi.calls.tools import Tool

CURRENT_RUN: ContextVar["Run | None"] = ContextVar("goppi_run", default=None)

ADMITTED_TOOL: ContextVar["Tool | None"] = ContextVar("goppi_admitted_tool", default=None)
"""The tool that is running here because the hooks let it."""

ANNOUNCED_CALL: ContextVar[tuple[str, str | None] | None] = ContextVar("goppi_announced_call", default=None)
"""The run and the tool of a call that the program has put to `decide` itself, and may now make."""

RUNNING_CALL: ContextVar[str | None] = ContextVar("goppi_running_call", default=None)
"""The id of the framework's tool call in which this code runs. An agent that is started there is a subagent."""
