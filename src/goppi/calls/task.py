"""What every runtime is given, may raise and declares. The rest of its contract is `runtimes.runtime.Runtime`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from goppi.calls.run import Run
from goppi.calls.task_state import SharedState
from goppi.core.chats import as_chat_completions
from goppi.core.decisions import Decision
from goppi.core.errors import GoppiError, ProviderError
from goppi.core.messages import Message
from goppi.engine.claims import cause_of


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
    model: str | None = None
    """The model that the agent is to use, as `--model` gave it. None leaves the choice to the agent."""
    chat: list[Message] = []
    """The input, if it is a list of messages or holds files. An agent reads `messages` and `files`."""
    turn: int = 0
    feedback: str | None = None
    """Why the last answer was sent back. The agent is to answer this turn again."""
    session: dict[str, Any] = {}
    """Plain data that the runtime keeps between turns. It is checkpointed while the run waits for a person."""
    save: Callable[[], None] | None = None
    """In a resumed run: brings its checkpoint up to date with `session`, so that a crash undoes no finished call."""
    deadline: float | None = None
    """The `time.monotonic()` by which the turn must end."""

    @property
    def state(self) -> dict[str, Any]:
        """JSON data that is fresh for each trial, and that its stubs and scorers share. Change it in place."""
        if not self.run.state.trial:
            own: dict[str, Any] = self.session.setdefault("state", {})
            return own
        return SharedState.of(self.run.engine.store, self.run.run_id).current()

    @property
    def messages(self) -> list[dict[str, Any]]:
        """This turn's input in OpenAI's chat form, with images and files as data URLs."""
        return list(map(as_chat_completions, self.chat or [Message("user", self.request)]))

    @property
    def files(self) -> list[Path]:
        """This turn's images and files, in the work directory."""
        return [self.workdir / part.name for each in self.chat for part in each.parts if not isinstance(part, str)]

    def new_messages(self, has_history: bool) -> list[Message]:
        """What an agent that keeps its conversation is told now, with the instructions if it is the beginning."""
        if self.chat and not (has_history and self.feedback):
            before = [Message("system", self.instructions)] if self.instructions and not has_history else []
            return [*before, *self.chat, *([Message("user", self.feedback)] if self.feedback else ())]
        return [Message("user", (self.feedback or self.request) if has_history else self.prompt)]

    def seconds_left(self) -> float | None:
        return None if self.deadline is None else self.deadline - time.monotonic()


class Suspended(GoppiError):
    """The turn waits for a person. After their answer the runtime gets the same task and `session` again."""

    def __init__(self, ticket: str, *, starts_over: bool = False) -> None:
        """An agent that `starts_over` keeps no session, and is told which of its calls have run."""
        super().__init__(f"The run waits for ticket {ticket}.")
        self.ticket, self.starts_over = ticket, starts_over


class CallRefused(GoppiError):
    """A hook has refused or held a call of an agent that cannot be told so, or made to wait."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(cause_of(decision.reason))
        self.decision = structs.replace(decision, reason=str(self), ticket=None)


class TrialFault(ProviderError):
    """The trial cannot be carried out as it is set up. It is `error`, with this `code`."""

    def __init__(self, reason: str, code: str) -> None:
        super().__init__(reason)
        self.code = code


class Capabilities(Struct, frozen=True, kw_only=True):
    """Code that treats runtimes differently asks these, never a runtime's name."""

    sends_turn_events: bool = False
    """Its own hooks send `pre_response`, so the caller must not send it again."""
    sees_every_call: bool = False
    """No tool call of the agent can pass goppi by."""
    calls_the_model: bool = False
    """goppi makes each model call itself: to the one model that is named, with its settings, paid by the token."""
    runs_in_process: bool = False
    """The agent is the user's code in this process, so it shares the working directory and the child processes."""
    repeats_calls: bool = False
    """After a wait it starts the turn again, and remembers no call that it has made."""
    keeps_deadline: bool = True
    """It gives up by itself when the time is over."""
