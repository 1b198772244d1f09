"""What every kind of hook has in common: it may gather, and then it votes."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, ClassVar

from msgspec import Struct

from goppi.core.callers import Caller
from goppi.core.decisions import Vote
from goppi.core.evaluation import Sample
from goppi.core.events import Event, EventName
from goppi.core.hooks import Hook
from goppi.core.policy import Policy
from goppi.core.records import Facts
from goppi.core.state import RunState, Tracker
from goppi.core.storage import Store
from goppi.core.verdicts import Verdict
from goppi.shell.steps import Push, ShellStep


class Gathering(Struct):
    """What a control may use while it gathers."""

    caller: Caller
    sample: Callable[[], Sample]
    evaluate: Callable[[Sequence[str], Sample], list[Verdict]]
    """Runs the evaluators with these ids."""
    store: Store
    steps: Sequence[ShellStep]
    pushes: Sequence[Push]
    content: Callable[[str], str | None]
    """What a file that the call writes will hold, where that is known."""
    hide: Callable[[str], None]
    """Has a secret masked in the run's records, whatever it looks like."""
    is_trial: bool
    previews: bool
    """Nothing may be stored."""


class Control:
    """Enforces one hook. The engine has checked `event`, `applies_to` and `when` before it calls a method."""

    default_events: ClassVar[Sequence[EventName]] = ("pre_tool_use",)
    """For a hook that names no `event`."""
    gathers_outside: ClassVar[bool] = True
    """`gather` looks at files or runs something, so a replay leaves it out."""

    def __init__(self, hook: Hook, policy: Policy) -> None:
        """Raise `ValueError` for settings that cannot work. It is reported at the hook's line."""
        self.hook = hook
        self.policy = policy
        self.trackers: list[Tracker[Any]] = []
        """The folds over the run's records that `vote` reads with `state.of`."""

    def is_due(self, event: Event, facts: Facts, state: RunState) -> bool:
        """Whether the hook applies although its `when` does not hold."""
        return False

    def gather(self, event: Event, facts: Facts, state: RunState, using: Gathering) -> None:
        """Does any I/O, with no lock held, and leaves the outcome in `facts` under the hook's id.

        `state` may be a little behind.
        """

    def vote(self, event: Event, facts: Facts, state: RunState, now: datetime) -> Vote | None:
        """A pure function, called under the run's lock. None means no opinion. The engine fills in `hook_id`."""
        raise NotImplementedError
