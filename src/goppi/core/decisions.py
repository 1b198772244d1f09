"""What a hook may answer, and which answer wins."""

from typing import Any, Literal, get_args

from msgspec import Struct

from goppi.core.tiers import Tier

DecisionName = Literal[
    "allow",
    "warn",
    "summarize_remaining_plan",
    "require_approval",
    "require_human_review",
    "rewrite",
    "block",
    "stop_and_report",
]

STRICTNESS: dict[DecisionName, int] = {name: rank for rank, name in enumerate(get_args(DecisionName))}
PROCEEDING = frozenset({"allow", "warn", "summarize_remaining_plan"})
HOLDING = frozenset({"require_approval", "require_human_review"})
REFUSING = frozenset({"rewrite", "block", "stop_and_report"})
BUDGET_REQUEST = "budget_request"
"""The code of an answer to a request for more budget. Its `arguments` are the amounts asked for."""
CHANGES_ACCEPTED = "changes_accepted"
"""The code of the record with which a person accepts changes to protected files."""
CHANGES_UNDONE = "changes_undone"
"""The code of the audit log's record of an undo. Its `arguments` say what was taken back."""
WORK_LOST = "work_lost"
"""The code of a warning that the person has to hear too."""
TESTS_WEAKENED = "tests_weakened"


class Vote(Struct, omit_defaults=True):
    """One hook's answer to one event."""

    decision: DecisionName
    reason: str = ""
    code: str | None = None
    hook_id: str = ""
    observed: bool = False
    """The hook is in observe mode: the vote is recorded and has no effect."""
    unverified: bool = False
    """A required check could not say whether the work is right."""
    tells_person: bool = False
    """The person has to hear the reason too."""
    until_prompt: bool = False
    """A stop that the person's next prompt lifts."""
    agent_only: bool = False
    """A stop of the subagent that made the call. The rest of the run goes on."""
    override: dict[str, int | float] | None = None
    """With a budget stop: the extra amounts that a person is asked to grant."""


class Decision(Struct, kw_only=True, omit_defaults=True):
    """The engine's answer to one event."""

    decision: DecisionName
    reason: str
    hook_id: str | None = None
    code: str | None = None
    tier: Tier | None = None
    ticket: str | None = None
    arguments: dict[str, Any] | None = None
    """An approver's edit. The call must run with these in place of its own."""
    stub: dict[str, Any] | None = None
    """In a trial, the fixture's replacement for this tool. Use it in place of the real call."""
    for_person: str | None = None
    """What the person has to be told, although the run goes on."""

    @property
    def proceeds(self) -> bool:
        return self.decision in PROCEEDING

    @property
    def holds(self) -> bool:
        return self.decision in HOLDING
