"""For each hook of a policy: whether a host enforces it, only observes it, or cannot see it."""

from collections.abc import Iterator

from msgspec import Struct

from goppi.core.hooks import Hook
from goppi.engine.engine import Engine
from goppi.hosts.setup import Reach, Setup

_FOR_SUITES = "It applies in `goppi run`, not in a session."
_BEST_FIRST: list[Reach] = ["enforced", "observed", "unavailable"]


class HookReach(Struct, frozen=True):
    id: str
    status: Reach
    why: str
    events: dict[str, Reach]


def coverage(engine: Engine, setup: Setup) -> Iterator[HookReach]:
    events_of = {binding.hook.id: binding.events for binding in engine.bindings}
    for hook in engine.policy.hooks:
        events: dict[str, Reach] = {
            event: setup.reach.get(event, "unavailable") for event in sorted(events_of.get(hook.id, hook.event))
        }
        status, why = _status(hook, events, setup)
        if hook.applies_to and status != "unavailable":
            why = f"Once {' or '.join(hook.applies_to)} is loaded. {why}".strip()
        yield HookReach(hook.id, status, why, events)


def blind_spots(engine: Engine, setup: Setup) -> list[str]:
    """A warning for each hook that is meant for sessions and cannot fire on this host."""
    return [
        f"Hook '{each.id}' cannot fire here. {each.why}"
        for each in coverage(engine, setup)
        if each.status == "unavailable" and each.why != _FOR_SUITES
    ]


def _status(hook: Hook, events: dict[str, Reach], setup: Setup) -> tuple[Reach, str]:
    best = next((reach for reach in _BEST_FIRST if reach in events.values()), _BEST_FIRST[-1])
    tools = (hook.when.tool_name if hook.when else None) or []
    unseen = [f"{name}: {setup.unseen_tools[name]}" for name in tools if name in setup.unseen_tools]
    if hook.kind == "suite" or (events and set(events) == {"before_suite"}):
        return "unavailable", _FOR_SUITES
    if best == "unavailable":
        return best, f"{setup.title} has no event for {', '.join(events) or 'it'}."
    if tools and len(unseen) == len(tools):
        return "unavailable", f"{'. '.join(unseen)}."
    if hook.kind == "trace":
        return "observed", "It copies records and decides nothing."
    if hook.mode == "observe" or (setup.target.observe and not hook.locked):
        return "observed", "It is in observe mode."
    stops = hook.kind == "budget" or (hook.decision is not None and hook.decision.always == "stop_and_report")
    weaker = [f"{event} is {reach}" for event, reach in events.items() if reach != "enforced"]
    if best == "observed" and stops:
        return "enforced", f"{setup.title} cannot hold {', '.join(events)}, so a stop begins at the next tool call."
    if best == "observed":
        return best, f"{setup.title} goes on whatever is decided on {', '.join(events)}."
    return best, "".join(f"{part}. " for part in (*weaker, *unseen)).strip()
