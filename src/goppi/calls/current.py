"""The run in which code is running."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from goppi.calls.run import Run

CURRENT_RUN: ContextVar["Run | None"] = ContextVar("goppi_run", default=None)
