"""`--runtime python:FILE_OR_MODULE:FUNCTION`: the user's own function is the agent."""

import inspect
import time
from pathlib import Path

from goppi.calls.results import as_plain
from goppi.core.errors import ProviderError
from goppi.core.matching import as_text
from goppi.core.policy import Policy
from goppi.runner.runtime import Task
from goppi.system.background import wait_for
from goppi.system.code import load_function
from goppi.system.files import file_hash

_PROVIDER_PACKAGES = frozenset({"openai", "anthropic", "pydantic_ai", "litellm"})
_OUTAGES = frozenset(
    {"APIConnectionError", "RateLimitError", "InternalServerError", "AuthenticationError", "ModelAPIError"}
)


class PythonRuntime:
    model: str | None = None
    simulated = False
    sends_turn_events = False

    def __init__(self, reference: str, policy: Policy) -> None:
        self.name = f"python:{reference}"
        self._function = load_function(reference, Path.cwd(), policy.root, policy.folder)
        self._file = getattr(inspect.getmodule(self._function), "__file__", None)

    def versions(self) -> dict[str, str]:
        return {"agent": file_hash(self._file)} if self._file else {}

    def answer(self, task: Task) -> str:
        timeout = None if task.deadline is None else task.deadline - time.monotonic()
        try:
            with task.run.active():
                answer = wait_for(self._function(task), timeout, loop="agent")
        except Exception as error:
            if _is_outage(error):
                raise ProviderError(f"{type(error).__name__}: {error}") from error
            raise
        if answer is None:
            raise TypeError(f"{self.name} returned None. It must return its answer as text.")
        return as_text(as_plain(answer))


def _is_outage(error: Exception) -> bool:
    kinds = type(error).__mro__
    return any(kind.__name__ in _OUTAGES and kind.__module__.partition(".")[0] in _PROVIDER_PACKAGES for kind in kinds)
