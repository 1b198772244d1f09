"""A tool's tier and risk: from what declares it, or else from its annotations and its name."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from goppi.core.conditions import When
from goppi.core.matching import Condition
from goppi.core.patterns import is_glob, name_matcher
from goppi.core.policy import Policy
from goppi.core.settings import ToolSpec
from goppi.core.tiers import RISK_RANK, RiskLevel, Tier, highest_tier, is_marked_destructive
from goppi.core.tool_verbs import irreversible_verb

PORTABLE_TIERS: dict[str, Tier] = {
    "shell": "read",
    "read_file": "read",
    "search_files": "read",
    "web_fetch": "read",
    "web_search": "read",
    "ask_person": "read",
    "write_file": "reversible",
    "edit_file": "reversible",
    "spawn_agent": "reversible",
}


class ToolRating(Struct, frozen=True):
    """What holds for every call of a tool. A shell command's effects can raise it."""

    tier: Tier
    risk_level: RiskLevel | None
    """None where it follows from the tier."""
    reason: str
    cost: float | None
    waivers: list[Condition]
    is_declared: bool = False

    @property
    def risk(self) -> RiskLevel:
        return self.risk_at(self.tier)

    def risk_at(self, tier: Tier) -> RiskLevel:
        if tier in ("irreversible", "forbidden"):
            return "high"
        return self.risk_level or ("low" if tier == "read" else "medium")


class ToolTiers:
    def __init__(self, policy: Policy) -> None:
        self._tools = policy.tools
        self._globs = {name: name_matcher([name]) for name in policy.tools if is_glob(name)}
        self._waivers = {name: _waiver(spec.preapproved) for name, spec in policy.tools.items() if spec.preapproved}
        self.trackers = [tracker for waiver in self._waivers.values() for tracker in waiver.trackers]

    def entries(self, names: list[str]) -> list[str]:
        """The keys of tools.yaml that describe a tool with these names."""
        exact = [name for name in names if name in self._tools]
        return exact + [glob for glob, matches in self._globs.items() if any(map(matches, names))]

    def rating(
        self, names: list[str], declared: Mapping[str, ToolSpec], annotations: Mapping[str, Any] | None = None
    ) -> ToolRating:
        """`names` is as `tool_names` gives it, and `declared` is the caller's."""
        entries = self.entries(names)
        specs = [self._tools[key] for key in entries] + [declared[name] for name in names[:2] if name in declared]
        tiers = [spec.tier for spec in specs if spec.tier]
        risks = [spec.risk_level for spec in specs if spec.risk_level]
        if tiers or (names[0] in PORTABLE_TIERS and not annotations):
            tier = highest_tier(tiers) if tiers else PORTABLE_TIERS[names[0]]
            reason = f"{names[0]} is declared {tier}."
        else:
            tier, reason = _guess(names, annotations or {})
            risks = risks or ["high"]
        cost = next((spec.cost for spec in specs if spec.cost is not None), None)
        waivers = [self._waivers[key] for key in entries if key in self._waivers]
        return ToolRating(tier, max(risks, key=RISK_RANK.__getitem__, default=None), reason, cost, waivers, bool(tiers))


def _waiver(conditions: list[When]) -> Condition:
    return Condition(conditions, if_unsure=False)


def _guess(names: list[str], annotations: Mapping[str, Any]) -> tuple[Tier, str]:
    is_read_only = annotations.get("readOnlyHint") is True
    if is_marked_destructive(annotations):
        return "irreversible", f"{names[0]} is marked destructive by its server."
    if verb := irreversible_verb(names[-1]):
        return (
            "irreversible",
            f"Nothing declares {names[0]}, and '{verb}' in its name suggests that it cannot be undone.",
        )
    return "read" if is_read_only else "reversible", f"Nothing declares {names[0]}, so its risk is unknown."
