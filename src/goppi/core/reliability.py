"""What a hook's `loop` and `paths` may hold."""

from typing import Annotated, Literal

from msgspec import Meta

from goppi.core.patterns import Pattern
from goppi.core.spec import PositiveCount, Spec

Repeats = Annotated[int, Meta(ge=2)]


class ToolLoopSettings(Spec, kw_only=True):
    """Stricter rules for one tool. They are opt-in because ordinary coding breaks each of them."""

    consecutive: Repeats | None = None
    """Refuse this many-th call in a row, whatever its arguments, and stop."""
    never_repeat: bool = False
    """Refuse a call that the run has made before."""
    fruitless: Repeats | None = None
    """Stop after this many calls in a row that found nothing."""
    finds: list[Pattern] = []
    """What a result must match to count as a find. By default, any result that is new and not empty."""

    def __post_init__(self) -> None:
        if self.finds and self.fruitless is None:
            raise ValueError("'finds' has no effect without 'fruitless'. Add a limit such as 'fruitless: 5'.")
        if self.consecutive is None and self.fruitless is None and not self.never_repeat:
            raise ValueError("this tool has no rule. Give 'consecutive', 'never_repeat' or 'fruitless'.")


class LoopSettings(Spec, kw_only=True):
    window: Annotated[int, Meta(ge=2, le=1000)] = 20
    identical_failures: Repeats = 3
    identical_successes: Repeats = 4
    same_failures: Repeats = 5
    same_successes: Repeats | None = None
    """Off by default: a batch gives one answer to many questions."""
    ignore: list[str] = []
    """More tools whose calls never count, such as one that polls."""
    tools: dict[str, ToolLoopSettings] = {}

    def __post_init__(self) -> None:
        for name in ("identical_failures", "identical_successes", "same_failures", "same_successes"):
            if name in self.at.key_lines and (getattr(self, name) or 0) > self.window:
                raise ValueError(f"'{name}' can never be reached within a window of {self.window}. Raise 'window'.")


class PathSettings(Spec, kw_only=True):
    suggestions: PositiveCount = 5
    ignore: list[str] = []
    """Globs of paths that may be missing."""
    on_missing: Literal["block", "warn"] = "block"
