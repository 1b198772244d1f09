"""How a workflow hears that its activity did not run."""

from typing import Any

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from goppi.calls.results import ToolResult
from goppi.temporal.waiting import BLOCKED, PENDING


def refusal(result: ToolResult) -> ApplicationError:
    if result.status == "pending":
        return failure(result.message, PENDING, result.summary())
    # The store may be back for the next attempt, and until then nothing runs.
    return failure(result.message, BLOCKED, result.summary(), is_final=result.decision.code != "internal_error")


def failure(message: str, kind: str, detail: dict[str, Any], is_final: bool = True) -> ApplicationError:
    category = ApplicationErrorCategory.BENIGN if kind == PENDING else ApplicationErrorCategory.UNSPECIFIED
    return ApplicationError(message, detail, type=kind, non_retryable=is_final, category=category)
