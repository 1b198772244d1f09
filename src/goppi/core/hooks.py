"""What a hook's file may hold. The key that marks a hook's kind decides which control enforces it."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal, get_args

from msgspec import Meta

from goppi.core.conditions import When
from goppi.core.decisions import DecisionName
from goppi.core.events import EventName
from goppi.core.notices import Notification
from goppi.core.reliability import LoopSettings, PathSettings
from goppi.core.settings import Mode
from goppi.core.spec import Amount, Count, PositiveCount, Share, Spec

HookKind = Literal["rule", "budget", "oracle", "trace", "suite", "loop", "paths", "protect", "custom", "control"]
LimitName = Literal[
    "max_run_cost_usd", "max_model_calls", "max_tool_calls", "max_tokens", "max_seconds", "max_model_seconds"
]
FrozenCondition = Literal["model_version", "skill_version", "fixture_version", "tool_versions", "policy_version"]
Metric = Literal["success_rate", "pass_at_k", "pass_hat_k", "flaky_rate", "cost", "latency", "hook_blocks", "approvals"]
Fraction = Annotated[float, Meta(gt=0)]

_OWN_TRACE = re.compile(r"(\./)?(agent-harness/)?runs/\{run_id\}/trace\.jsonl")


class DecisionMap(Spec, kw_only=True):
    shorthand: ClassVar[str] = "always"

    always: DecisionName | None = None
    """What `decision: NAME` means: a rule's decision, or an oracle's or budget's when it objects."""
    on_pass: DecisionName | None = None
    on_minor_fail: DecisionName | None = None
    on_major_fail: DecisionName | None = None
    on_not_evaluated: DecisionName | None = None
    max_rewrite_attempts: Count | None = None
    on_warn: DecisionName | None = None
    on_block: DecisionName | None = None
    on_override_request: Literal["require_approval", "block"] | None = None


class Limits(Spec, kw_only=True):
    max_run_cost_usd: Amount | None = None
    max_model_calls: Count | None = None
    max_tool_calls: Count | None = None
    max_tokens: Count | None = None
    max_seconds: Amount | None = None
    max_model_seconds: Amount | None = None
    counters: dict[str, Amount] = {}
    """By the names that events report under `counters`."""

    def __post_init__(self) -> None:
        if taken := self.counters.keys() & get_args(LimitName):
            raise ValueError(f"'{min(taken)}' is one of goppi's own limits. Put it directly under 'limits'.")

    def given(self) -> dict[str, float]:
        own = {name: getattr(self, name) for name in get_args(LimitName)}
        return {name: value for name, value in own.items() if value is not None} | self.counters


class BudgetThresholds(Spec, kw_only=True):
    warn_at: Fraction = 0.8
    block_at: Fraction = 1.0

    def __post_init__(self) -> None:
        if max(self.warn_at, self.block_at) >= 10:
            raise ValueError("a threshold is a share of the limit, not a percentage. Write 0.8 for 80%.")


class PacketTemplate(Spec, kw_only=True):
    action: str | None = None
    arguments: Any = None
    risk: str | None = None
    reason: str | None = None
    evidence: list[str] = []
    options: list[Literal["approve", "reject", "edit_and_resume"]] | None = None


class ResumeTemplate(Spec, kw_only=True):
    checkpoint: str | None = None
    expires_at: str | None = None
    """`{approval_expiry}` (a day from now), a duration such as `30m`, or a date and time."""


class SuiteControls(Spec, kw_only=True):
    repeat: PositiveCount | None = None
    freeze: list[FrozenCondition] = []
    min_success_rate: Share | None = None
    min_case_success_rate: Share | None = None
    max_suite_cost_usd: Amount | None = None


class HookExample(Spec, kw_only=True):
    event: dict[str, Any]
    decision: DecisionName


class Hook(Spec, kw_only=True):
    id: str
    event: list[EventName] = []
    applies_to: list[str] | None = None
    when: When | None = None
    mode: Mode = "enforce"
    reason: str | None = None
    code: str | None = None
    description: str | None = None
    locked: bool = False
    examples: list[HookExample] = []
    decision: DecisionMap | None = None
    approval_packet: PacketTemplate | None = None
    resume: ResumeTemplate | None = None
    notify: list[Notification] = []
    limits: Limits | None = None
    per: Literal["run", "turn"] | None = None
    thresholds: BudgetThresholds | None = None
    evaluators: list[str] | None = None
    write_to: str | None = None
    include: list[str] | None = None
    controls: SuiteControls | None = None
    metrics: list[Metric] | None = None
    loop: LoopSettings | None = None
    paths: PathSettings | None = None
    protect: list[str] | None = None
    """Files that the agent may not change, written as in .gitignore."""
    allow_new: bool | None = None
    """The agent may add files under `protect`, and edit those that it has added."""
    call: str | None = None
    run: str | None = None
    timeout: Fraction | None = None
    control: Literal["tiers", "self_protection", "snapshots", "secrets", "arguments"] | None = None
    """A default control that takes no settings."""

    def marked_kinds(self) -> list[HookKind]:
        return list(dict.fromkeys(kind for key, kind in KIND_MARKS.items() if getattr(self, key) is not None))

    def applies_to_any(self, skill_ids: Iterable[str | None]) -> bool:
        return self.applies_to is None or any(skill_id in self.applies_to for skill_id in skill_ids)

    @property
    def writes_copies(self) -> bool:
        """Whether `write_to` names anything but the run's own trace."""
        return self.write_to is not None and not _OWN_TRACE.fullmatch(self.write_to)

    @property
    def kind(self) -> HookKind:
        return next(iter(self.marked_kinds()), "rule")


KIND_MARKS: dict[str, HookKind] = {
    "limits": "budget",
    "evaluators": "oracle",
    "write_to": "trace",
    "include": "trace",
    "controls": "suite",
    "metrics": "suite",
    "loop": "loop",
    "paths": "paths",
    "protect": "protect",
    "call": "custom",
    "run": "custom",
    "control": "control",
}
