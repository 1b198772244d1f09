"""The contract between a suite or workflow and whatever runs the agent."""

from collections.abc import Collection
from pathlib import Path
from typing import Protocol

from goppi.calls.task import Capabilities, Task


class Runtime(Protocol):
    name: str
    """As `--runtime` spells it."""
    model: str | None
    """The model asked for, where goppi knows it."""
    simulated: bool
    capabilities: Capabilities

    def versions(self) -> dict[str, str]:
        """Content hashes or version numbers of the agent's code and tools, for a suite to freeze."""
        ...

    def code_files(self) -> set[Path]:
        """The user's own source files of the agent and its tools, with those that they import."""
        ...

    def seen_tools(self, stubbed: Collection[str] = ()) -> list[str] | None:
        """Names or globs of the tools whose every call reaches goppi. None if only the agent itself can say."""
        ...

    def answer(self, task: Task) -> str:
        """Blocks until the agent answers; safe to call from many threads. After a hook's stop, returns at once.

        Raises `Suspended`, `TimeoutError`, or `ProviderError` when the agent is not to blame.
        Any other exception is the agent's crash.
        """
        ...
