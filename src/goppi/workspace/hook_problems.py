"""Finds a hook that could never do what it seems to say."""

from collections.abc import Iterator

from msgspec import structs

from goppi.core.conditions import When
from goppi.core.decisions import HOLDING, PROCEEDING
from goppi.core.errors import Problem, suggest
from goppi.core.events import HOLDABLE, TOOL_EVENTS
from goppi.core.hooks import KIND_MARKS, Hook, HookKind
from goppi.workspace.dead_patterns import dead_globs, dead_patterns

_KEYS_OF_A_KIND: dict[str, tuple[HookKind, ...]] = {
    "decision": ("rule", "budget", "oracle"),
    "per": ("budget",),
    "thresholds": ("budget",),
    "timeout": ("custom",),
    "allow_new": ("protect",),
}
_OUTCOMES: dict[HookKind, tuple[str, ...]] = {
    "rule": ("max_rewrite_attempts",),
    "budget": ("on_warn", "on_block", "on_override_request"),
    "oracle": ("on_pass", "on_minor_fail", "on_major_fail", "on_not_evaluated", "max_rewrite_attempts"),
}
_ABOUT_A_CALL = ("tool_name", "tier", "risk_level", "path", "command", "pushes_to", "arguments")
_NOT_FOR_HOOKS = ("on_approval", "on_stop_lifted")


def hook_problems(hook: Hook) -> Iterator[Problem]:
    kinds = hook.marked_kinds()
    if len(kinds) > 1 or (hook.call and hook.run):
        marks = " and ".join(f"'{key}'" for key in KIND_MARKS if getattr(hook, key) is not None)
        yield hook.at.problem(f"hook '{hook.id}' has {marks}. A hook does one job: split it.")
        return
    for key, owners in _KEYS_OF_A_KIND.items():
        if getattr(hook, key) is not None and hook.kind not in owners:
            marks = " or ".join(f"'{mark}'" for mark, kind in KIND_MARKS.items() if kind in owners)
            yield hook.at.of(key).problem(f"'{key}' has no effect in a {hook.kind} hook. Remove it, or add {marks}.")
    for key in ("applies_to", "evaluators", "protect"):
        if getattr(hook, key) == []:
            yield hook.at.of(key).problem(f"'{key}' is empty, so the hook would do nothing. Fill it in.")
    if hook.limits and not hook.limits.given():
        yield hook.at.of("limits").problem("'limits' is empty. Add one, such as max_tool_calls: 40.")
    yield from _decision_problems(hook)
    yield from _event_problems(hook)
    if hook.protect:
        yield from dead_globs(hook.protect, hook.at.of("protect"))
    if hook.when:
        yield from _pattern_problems(hook.when)


def _pattern_problems(condition: When) -> Iterator[Problem]:
    for when in condition.walk():
        yield from dead_patterns(when, when.at)
        for earlier in when.after or ():
            yield from _pattern_problems(earlier)


def _decision_problems(hook: Hook) -> Iterator[Problem]:
    if hook.kind == "rule" and not (hook.decision and hook.decision.always):
        yield hook.at.of("decision").problem(
            f"hook '{hook.id}' decides nothing. Add a decision such as 'decision: block', "
            "or one of: limits, evaluators, loop, paths, protect, call, run, write_to, controls."
        )
    elif hook.decision and (allowed := _OUTCOMES.get(hook.kind)):
        for key, value in structs.asdict(hook.decision).items():
            if value is not None and key not in ("at", "always", *allowed):
                yield hook.decision.at.of(key).problem(f"a {hook.kind} hook has no '{key}'. {suggest(key, allowed)}")


def _event_problems(hook: Hook) -> Iterator[Problem]:
    if not hook.event and hook.kind in ("rule", "custom"):
        yield hook.at.problem(f"hook '{hook.id}' names no event. Add one, such as 'event: pre_tool_use'.")
    if hook.kind != "trace" and (late := [name for name in hook.event if name in _NOT_FOR_HOOKS]):
        yield hook.at.of("event").problem(f"{late[0]} records a person's answer, so only a trace hook can take it.")
    if hook.kind == "suite" and set(hook.event) - {"before_suite"}:
        yield hook.at.of("event").problem("'controls' and 'metrics' belong to a suite. Use 'event: before_suite'.")
    events = set(hook.event or (["pre_response"] if hook.kind == "oracle" else TOOL_EVENTS))
    if hook.when and events.isdisjoint({*TOOL_EVENTS, "pre_step", "post_step"}):
        for key in (key for key in _ABOUT_A_CALL if getattr(hook.when, key) is not None):
            instead = "changed" if key == "path" else "after"
            yield hook.when.at.of(key).problem(
                f"'{key}' describes a tool call, so it never holds on {', '.join(sorted(events))}. "
                f"Use 'event: pre_tool_use', or '{instead}' for what happened earlier in the run."
            )
    decision = hook.decision.always if hook.decision and hook.kind == "rule" else None
    if decision and decision not in PROCEEDING and "pre_tool_use" in hook.event and not (hook.when or hook.applies_to):
        yield hook.at.problem(f"hook '{hook.id}' has no 'when', so it answers {decision} to every call.", "warning")
    if decision in HOLDING and HOLDABLE.isdisjoint(events):
        message = f"by {hook.event[0]} nothing is left to hold, so {decision} only warns. Use 'event: pre_tool_use'."
        yield hook.at.of("decision").problem(message, "warning")
    if decision == "allow":
        yield hook.at.of("decision").problem(
            "the strictest decision wins, so 'allow' overrules nothing. To waive an approval, use 'preapproved' in "
            "tools.yaml.",
            "warning",
        )
