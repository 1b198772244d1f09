"""What an evaluator concludes."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from goppi.core.events import Usage

VerdictName = Literal["pass", "minor_fail", "major_fail", "not_evaluated"]

# A known failure outranks a check that could not run: it tells the agent something that it can act on.
_BADNESS: dict[VerdictName, int] = {"pass": 0, "not_evaluated": 1, "minor_fail": 2, "major_fail": 3}


class Verdict(Struct, omit_defaults=True):
    evaluator: str
    """The evaluator's id, or the `expected` key that was checked."""
    verdict: VerdictName
    reason: str = ""
    code: str | None = None
    """The `code` that a decision made on this verdict carries."""
    needs_review: bool = False
    """A person has the last word, whatever the verdict."""
    usage: Usage | None = None
    cost: float | None = None
    """USD spent on judging. With `usage` and no cost, the price is unknown."""
    evidence: dict[str, Any] | None = None
    """What a person needs in order to trust the verdict, such as a receipt or a judge's scores."""
    score: float | None = None
    """From 0 to 1, where a scorer or a judge gives partial credit."""

    @property
    def failed(self) -> bool:
        return self.verdict in ("minor_fail", "major_fail")


def worst(verdicts: Iterable[Verdict]) -> VerdictName:
    """The verdict of several checks together. No check at all is not a pass."""
    return max((verdict.verdict for verdict in verdicts), key=_BADNESS.__getitem__, default="not_evaluated")
