"""The contract between a suite or workflow and whatever runs the agent."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct

from goppi.calls.run import Run
from goppi.core.errors import GoppiError


class Task(Struct, kw_only=True):
    """One turn of one run."""

    input: Any
    """As the case wrote it."""
    prompt: str
    """The skill, the memory and the input as one text, with any `feedback` at its end."""
    case_id: str
    trial: int
    thread_id: str
    """The same for every turn of a run."""
    workdir: Path
    run: Run
    instructions: str = ""
    """The skill and the memory alone, for an agent that has a system prompt."""
    request: str = ""
    """The input alone, as text."""
    turn: int = 0
    feedback: str | None = None
    """Why the last answer was sent back. The agent is to answer this turn again."""
    session: dict[str, Any] = {}
    """Plain data that the runtime keeps between turns. It is checkpointed while the run waits for a person."""
    save: Callable[[], None] | None = None
    """In a resumed run: brings its checkpoint up to date with `session`, so that a crash undoes no finished call."""
    deadline: float | None = None
    """The `time.monotonic()` by which the turn must end."""


class Suspended(GoppiError):
    """The turn waits for a person. After their answer the runtime gets the same task and `session` again."""

    def __init__(self, ticket: str, *, starts_over: bool = False) -> None:
        """An agent that `starts_over` keeps no session, and is told which of its calls have run."""
        super().__init__(f"The run waits for ticket {ticket}.")
        self.ticket, self.starts_over = ticket, starts_over


class Runtime(Protocol):
    name: str
    """As `--runtime` spells it."""
    model: str | None
    """The model asked for, where goppi knows it."""
    simulated: bool
    sends_turn_events: bool
    """Its own hooks send `pre_response`, so the caller must not send it again."""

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
