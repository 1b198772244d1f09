"""Derives a `pre_file_write` event for each file that a tool call writes."""

from msgspec import structs

from goppi.core.callers import Caller
from goppi.core.patterns import relative_to
from goppi.core.records import Facts
from goppi.core.state import RunState
from goppi.engine.facts import EventFacts
from goppi.engine.file_effects import content_after, old_content, written_files
from goppi.engine.hook_index import HookIndex


def file_writes(call: EventFacts, caller: Caller, state: RunState, index: HookIndex) -> list[EventFacts]:
    """Contents are read only for a hook that looks at them. A shell's writes appear only then, too."""
    writes = []
    is_heard = "pre_file_write" in index.events
    effects = written_files(call.event, call.facts)
    root = call.facts.worktree or state.root
    for path, effect in effects.items() if is_heard or not call.facts.commands else ():
        event = structs.replace(
            call.event, event="pre_file_write", path=relative_to(path, root), writes=None, cost=None
        )
        facts = Facts(
            tier=call.facts.tier, risk_level=call.facts.risk_level, effects=[effect], worktree=call.facts.worktree
        )
        facts.commands, facts.links, facts.changed = call.facts.commands, call.facts.links, call.facts.changed
        facts.ignores_case = call.facts.ignores_case
        if is_heard and index.matching(event, facts, state):
            event.old_content = None if caller.replaying else old_content(path)
            event.new_content = _text_after(call, path, event.old_content, state.root, caller)
        elif call.facts.commands:
            continue
        writes.append(EventFacts(event, facts))
    return writes


def written_text(call: EventFacts, path: str, root: str, caller: Caller) -> str | None:
    """What a file that the call writes will hold. None where that is unknown."""
    return _text_after(call, path, None if call.facts.commands else old_content(path), root, caller)


def _text_after(call: EventFacts, path: str, old: str | None, root: str, caller: Caller) -> str | None:
    if call.facts.commands:
        return call.contents.get(path)
    return content_after(call.event, path, old, root, caller.environ)
