"""A policy may call a tool mcp__SERVER__TOOL, as coding agents do. No client tells a server its name, though."""

from fnmatch import fnmatchcase

from msgspec import structs

from goppi.core.conditions import When
from goppi.core.policy import Policy
from goppi.core.settings import ToolSpec
from goppi.core.tiers import RISK_RANK, highest_tier

_PREFIX = "mcp__"


def for_server(policy: Policy, server: str | None) -> Policy:
    """With the server's own names for its tools. An unnamed server may be any, so it takes only what restricts."""
    tools = dict(policy.tools)
    for name, spec in policy.tools.items():
        if (own := _own_name(name, server)) and (server or spec.tier in ("irreversible", "forbidden")):
            tools[own] = _together(tools.get(own, ToolSpec()), spec if server else ToolSpec(tier=spec.tier))
    hooks = [structs.replace(hook, when=hook.when and _condition(hook.when, server, True)) for hook in policy.hooks]
    return (
        policy if (tools, hooks) == (policy.tools, policy.hooks) else structs.replace(policy, tools=tools, hooks=hooks)
    )


def _own_name(name: str, server: str | None) -> str | None:
    if not name.startswith(_PREFIX):
        return None
    servers, _, tool = name.removeprefix(_PREFIX).partition("__")
    if not tool and servers.startswith("*"):
        return servers
    if not tool and servers.endswith("*"):
        tool = "*"
    return tool if tool and (server is None or fnmatchcase(server, servers)) else None


def _condition(when: When, server: str | None, restricts: bool) -> When:
    def nested(conditions: list[When] | None, restricts: bool) -> list[When] | None:
        return conditions and [_condition(each, server, restricts) for each in conditions]

    names = when.tool_name
    if names and (server or restricts):
        names = [_own_name(name, server) or name for name in names]
    return structs.replace(
        when,
        tool_name=names,
        any=nested(when.any, restricts),
        after=nested(when.after, restricts),
        not_=nested(when.not_, not restricts),
    )


def _together(one: ToolSpec, other: ToolSpec) -> ToolSpec:
    """As two entries that describe one tool count anywhere else."""
    tiers = [spec.tier for spec in (one, other) if spec.tier]
    risks = [spec.risk_level for spec in (one, other) if spec.risk_level]
    return structs.replace(
        one,
        tier=highest_tier(tiers) if tiers else None,
        risk_level=max(risks, key=RISK_RANK.__getitem__, default=None),
        preapproved=[*one.preapproved, *other.preapproved],
        cost=one.cost if other.cost is None else other.cost,
        groups=[*one.groups, *other.groups],
    )
