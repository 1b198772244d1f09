"""How much harm a call can do, and the effects from which that follows."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args

from msgspec import Struct

Tier = Literal["read", "reversible", "irreversible", "forbidden"]
Harm = Literal["deletes", "empties", "discards", "replaces", "overwrites"]
"""`discards` puts back what git has. `replaces` is to overwrite a kind of file that is asked about, such as a key."""
RiskLevel = Literal["low", "medium", "high"]

TIER_RANK: dict[Tier, int] = {tier: rank for rank, tier in enumerate(get_args(Tier))}
RISK_RANK: dict[RiskLevel, int] = {level: rank for rank, level in enumerate(get_args(RiskLevel))}


def highest_tier(tiers: Iterable[Tier]) -> Tier:
    return max(tiers, key=TIER_RANK.__getitem__, default="read")


def is_marked_destructive(annotations: Mapping[str, Any]) -> bool:
    """In MCP, a tool that says that it writes is destructive unless it says otherwise."""
    read_only, destructive = annotations.get("readOnlyHint"), annotations.get("destructiveHint")
    return read_only is not True and (destructive is True or (read_only is False and destructive is not False))


class Effect(Struct, frozen=True, omit_defaults=True):
    """One thing that a call does."""

    kind: Literal["read", "write", "delete", "send", "run"]
    """`run` is a change that has no more exact kind, such as an unknown program's."""
    tier: Tier
    summary: str = ""
    """What happens, for a person, as a verb phrase: "discards uncommitted changes"."""
    path: str | None = None
    """The local file or folder, absolute and normalised; it may hold a glob. None if remote or not knowable."""
    command: int | None = None
    """For a shell call, the index of the simple command that has this effect."""
    origin: Literal["new", "moved"] | None = None
    """For a write: `new` if the path did not exist and gets new content, `moved` if existing data moves there."""
    must_exist: bool = False
    """The call fails unless `path` exists now: nothing earlier in the call makes it or tests for it."""
    harm: Harm | None = None
    """What happens to the content at `path`, where a look at the files can tell how much that loses."""
    is_weighed: bool = False
    """The tier comes from the files as they were, and not from the words alone."""
    script: str | None = None
    """Where it is written, if not in the call itself but in a file that the call starts: `Makefile:12`."""
    started_by: int | None = None
    """The index of the call's own command that starts that file."""
