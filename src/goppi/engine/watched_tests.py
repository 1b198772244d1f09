"""Follows a project's tests through a session, and tells the gates that run them how they have been weakened."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from goppi.controls.oracle import OracleControl
from goppi.core.errors import describe_error
from goppi.core.expectations import EvaluatorSpec
from goppi.core.patterns import is_within, relative_to
from goppi.core.policy import Policy
from goppi.core.records import Facts
from goppi.core.sight import EVERY_TOOL
from goppi.core.spec import fingerprint
from goppi.core.state import RunState
from goppi.core.storage import Store
from goppi.core.text import one_line
from goppi.engine.bindings import Binding
from goppi.engine.commit import GatheredEvent
from goppi.engine.snapshots import leaves_a_process, snapshot_limits
from goppi.evaluators.weakening.names import bears_on_tests

if TYPE_CHECKING:
    from goppi.files.history import SessionFiles

_CALLS = ("pre_tool_use", "pre_file_write", "post_tool_use")
_MOST_RECORDED = 100


class WatchedTests:
    """A change is the agent's if one of its calls was open meanwhile. It costs nothing unless a hook runs tests."""

    def __init__(self, policy: Policy, store: Store, bindings: Sequence[Binding]) -> None:
        self._policy, self._store = policy, store
        self._gates = [
            (each, each.control.gate.checks)
            for each in bindings
            if isinstance(each.control, OracleControl) and each.control.gate.checks
            if not each.events.isdisjoint({"pre_response", "pre_tool_use"})
        ]
        self._copies_all = any(hook.control == "snapshots" for hook in policy.hooks)

    def gather(self, gathered: GatheredEvent, state: RunState) -> None:
        event, facts = gathered.found.event, gathered.found.facts
        may_write = event.event in _CALLS and facts.tier != "read"
        if not self._gates or not (may_write or event.begins_turn or event.event == "pre_response" or not state.start):
            return
        from goppi.files.history import SessionFiles

        is_answer = event.event == "pre_response" and event.agent_id is None
        asking = [
            (gate, checks)
            for gate, checks in self._gates
            if event.event in gate.events and event.event in ("pre_response", "pre_tool_use")
            if is_answer or gate.applies(event, facts, state)
        ]
        try:
            with self._store.exclusive(f"tests-{fingerprint(event.run_id)}"):
                files = SessionFiles(self._store, event.run_id, facts.worktree or state.root, self._policy)
                self._follow(files, gathered, state, lists=bool(asking))
                files.save()
            for gate, checks in asking:
                found = {each.id: _weakenings(files, each, gathered) for each in checks}
                if any(found.values()):
                    facts.notes[gate.hook.id] = {"weakened": found}
        except Exception as error:
            facts.notes.update({gate.hook.id: {"fault": describe_error(error)} for gate, _ in asking})

    def _follow(self, files: "SessionFiles", gathered: GatheredEvent, state: RunState, lists: bool) -> None:
        event, facts, history = gathered.found.event, gathered.found.facts, files.history
        running = [
            each for key, each in state.open_calls.items() if each.tier != "read" and key not in history.stale_calls
        ]
        if event.begins_turn or not state.start:
            if history.turn and any(_named(each, files.root) for each in running):  # Its turn was cut off.
                files.look((name for each in running for name in _named(each, files.root)), by_agent=True)
            history.turn, history.has_calls, history.stale_calls, running = None, False, list(state.open_calls), []
            # Until a call is reported, there is no knowing that this caller reports any.
            history.is_unattended = EVERY_TOOL not in (gathered.caller.seen_tools or ())
            if history.is_unattended:
                self._begin_turn(files)
        if event.event in _CALLS and facts.tier != "read":
            is_first = history.turn is None
            if event.event == "pre_tool_use" and not history.has_calls:
                history.is_unattended = False
            history.has_calls = history.has_calls or event.event == "pre_tool_use"
            history.is_unattended |= leaves_a_process(event)
            if is_first:
                self._begin_turn(files)
        elif event.event != "pre_response":
            return
        by_agent = bool(running) or history.is_unattended or event.event == "post_tool_use"
        files.look(_named(facts, files.root), by_agent=by_agent)
        if lists:
            files.look(filter(bears_on_tests, files.names()), by_agent=history.turn is not None)

    def _begin_turn(self, files: "SessionFiles") -> None:
        files.begin_turn(bears_on_tests, self._copies_all, snapshot_limits(self._policy).seconds)


def _named(facts: Facts, root: str) -> list[str]:
    paths = (relative_to(path, root) for path in facts.paths("write", "delete") if is_within(path, root))
    return list(filter(bears_on_tests, paths))


def _weakenings(files: "SessionFiles", check: EvaluatorSpec, gathered: GatheredEvent) -> list[dict[str, Any]]:
    history, seen = files.history, files.history.seen or {}
    names = [
        name for name, blob in history.first.items() if blob != seen.get(name, ("",))[0] or name in history.by_others
    ]
    if not (names := list(filter(bears_on_tests, names))):
        return []
    from goppi.evaluators.weakening.commands import decoded, text_on_disk
    from goppi.evaluators.weakening.project import FileHistory, weakenings

    def text(blob: str) -> str:
        return decoded(files.content(blob))

    changed = {
        name: FileHistory(text(history.first[name]), [(text(a), text(b)) for a, b in history.by_others.get(name, ())])
        for name in names
    }
    folder = relative_to(os.path.normpath(os.path.join(files.root, check.cwd or "")), files.root) or "."
    found = weakenings(check.run or "", folder, seen, changed, text_on_disk(files.root))
    return [
        {**each._asdict(), "what": one_line(gathered.masker.text(each.what), 240)}
        for each in sorted(found, key=lambda each: each.kind == "assertion")[:_MOST_RECORDED]
    ]
