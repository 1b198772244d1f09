"""Follows a project's tests through a session, and tells the gates that run them how they have been weakened."""

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from goppi.controls.gate_on_tests import GateOnTests, finding_line
from goppi.controls.oracle import OracleControl
from goppi.core.errors import GoppiError, describe_error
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
from goppi.evaluators.weakening.names import bears_on_tests, source_language_of
from goppi.files.worktrees import in_every_worktree

if TYPE_CHECKING:
    from goppi.evaluators.weakening.comparing import Weakening
    from goppi.files.history import SessionFiles

_CALLS = ("pre_tool_use", "pre_file_write", "post_tool_use")
_MOST_RECORDED = 500


class WatchedTests:
    """A change is the agent's if one of its calls was open meanwhile. It costs nothing unless a hook runs tests."""

    def __init__(self, policy: Policy, store: Store, bindings: Sequence[Binding]) -> None:
        self._policy, self._store = policy, store
        self._gates = [
            (each, each.control.gate)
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
            (binding, gate)
            for binding, gate in self._gates
            if event.event in binding.events and event.event in ("pre_response", "pre_tool_use")
            if is_answer or binding.applies(event, facts, state)
        ]
        own = facts.worktree or state.root
        try:
            for root in dict.fromkeys([own, *self._worktrees(gathered, state)]):
                with self._store.exclusive(f"tests-{fingerprint(event.run_id)}"):
                    files = SessionFiles(self._store, event.run_id, root, self._policy)
                    self._follow(files, gathered, state, lists=bool(asking))
                    files.save()
                for binding, gate in asking:
                    notes = facts.notes.get(binding.hook.id, {})
                    if is_answer and (root != own or facts.worktree) and _has_work(files, gate, state):
                        notes = notes | {"worktrees": [*notes.get("worktrees", ()), root]}
                    elif root != own:
                        continue
                    for check in gate.checks:
                        found = _noted(_weakenings(files, check), gathered, state.of(gate).accepted)
                        if found := [each | {"worktree": root} for each in found] if root != own else found:
                            notes.setdefault("weakened", {}).setdefault(check.id, []).extend(found)
                    if is_answer and root == own and not state.trial:
                        notes = _with_left_branches(notes, files, gate, gathered, state)
                    if notes:
                        facts.notes[binding.hook.id] = notes
        except Exception as error:
            facts.notes.update({binding.hook.id: {"fault": describe_error(error)} for binding, _ in asking})

    def _worktrees(self, gathered: GatheredEvent, state: RunState) -> list[str]:
        """Those that a call works in. At a prompt or an answer, those of the session's calls."""
        event, facts, (binding, gate) = gathered.found.event, gathered.found.facts, self._gates[0]
        for each, _ in self._gates:
            facts.notes.pop(each.hook.id, None)
        if state.trial or (event.agent_id is not None and event.event not in _CALLS):
            return []
        if event.event not in _CALLS:
            return list(filter(os.path.isdir, [state.root, *sorted(state.of(gate).reached)]))
        steps = gathered.found.steps
        places = [*facts.paths("write", "delete"), *(step.folder for step in steps), facts.worktree]
        if earlier := state.open_calls.get(event.call_id or "") or state.open_calls.get(facts.call_key or ""):
            noted = earlier.notes.get(binding.hook.id, {})
            places += [*noted.get("reaches", ()), *noted.get("folders", ())]
        roots = in_every_worktree(state.root)
        holders = ([root for root in roots if is_within(place, root)] for place in places if place and roots[1:])
        reached = sorted({max(each, key=len) for each in holders if each})
        notes = {"reaches": [root for root in reached if root != state.root]}
        if any(step.is_git("worktree") for step in steps):  # One of these may be a worktree after the call.
            notes["folders"] = sorted({step.folder for step in steps if step.folder})
        if any(notes.values()):
            facts.notes[binding.hook.id] = notes
        return reached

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
                is_made_by_call = history.seen is None and event.event == "post_tool_use" and files.root != state.root
                self._begin_turn(files)
                if is_made_by_call and history.turn:
                    history.turn.unsaved = {}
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


def _has_work(files: "SessionFiles", gate: GateOnTests, state: RunState) -> bool:
    """Whether this turn has changed files that the gate watches there, or an earlier one has left them red."""
    from goppi.files.digests import name_test

    if state.of(gate).is_open and files.root in state.of(gate).worktrees:
        return True
    is_handed_over = files.root in state.of(gate).handed_over
    changed = files.changed_since(files.history.first_turn if is_handed_over else files.history.turn)
    return changed is None or any(map(name_test(gate.watches) if gate.watches else bool, changed))


def _with_left_branches(
    notes: dict[str, Any], files: "SessionFiles", gate: GateOnTests, gathered: GatheredEvent, state: RunState
) -> dict[str, Any]:
    """Adds those that were pushed since the last answer or were red at it, if the gate watches their changes."""
    from goppi.files.digests import name_test
    from goppi.files.left_branches import left_branches, own_changes

    history, memory = files.history, state.of(gate)
    still_red = {name.partition("/")[2] for name in memory.branches if memory.is_open}
    for branch, tip in left_branches(files.root, memory.pushed | still_red).items():
        first = own_changes(files.root, tip, history.old_tips)
        if any(bears_on_tests(name) or not gate.watches or name_test(gate.watches)(name) for name in first):
            notes.setdefault("branches", {})[branch] = tip
            for check in gate.checks:
                found = _noted(_weakenings_in(tip, first, files, check), gathered, memory.accepted)
                for each in found:
                    notes.setdefault("weakened", {}).setdefault(check.id, []).append(each | {"worktree": branch})
    return notes


def _weakenings(files: "SessionFiles", check: EvaluatorSpec) -> list["Weakening"]:
    history, seen = files.history, files.history.seen or {}
    names = [
        name for name, blob in history.first.items() if blob != seen.get(name, ("",))[0] or name in history.by_others
    ]
    if not (names := list(filter(bears_on_tests, names))):
        return []
    from goppi.evaluators.weakening.commands import decoded, text_on_disk
    from goppi.evaluators.weakening.project import FileHistory, weakenings
    from goppi.evaluators.weakening.subjects import SourceChanges

    def text(blob: str) -> str:
        return decoded(files.content(blob))

    def sources() -> SourceChanges:
        with contextlib.suppress(GoppiError):  # With no copy of the earlier code, none is known to be deleted.
            blobs = files.changed_since(history.first_turn) or {}
            return SourceChanges({name: text(blobs[name]) for name in filter(source_language_of, blobs)}, files.names())
        return SourceChanges({}, ())

    changed = {
        name: FileHistory(text(history.first[name]), [(text(a), text(b)) for a, b in history.by_others.get(name, ())])
        for name in names
    }
    return weakenings(check.run or "", _folder_of(check, files.root), seen, changed, text_on_disk(files.root), sources)


def _weakenings_in(tip: str, first: dict[str, str], files: "SessionFiles", check: EvaluatorSpec) -> list["Weakening"]:
    """`first` has the earlier blob of each file that the session has changed on the way to this commit."""
    from goppi.evaluators.weakening.commands import decoded, text_on_disk
    from goppi.evaluators.weakening.project import FileHistory, weakenings
    from goppi.evaluators.weakening.subjects import SourceChanges

    blobs, on_disk = files.changed_in(tip), text_on_disk(files.root)
    names = [name for name in {*files.names(), *blobs} if blobs.get(name) != ""]

    def read(name: str) -> str:
        return decoded(files.content(blobs[name])) if name in blobs else on_disk(name)

    def earlier(is_wanted: Callable[[str], object]) -> dict[str, str]:
        return {name: decoded(files.content(blob)) for name, blob in first.items() if is_wanted(name)}

    changed = {name: FileHistory(text) for name, text in earlier(bears_on_tests).items()}
    folder, followed = _folder_of(check, files.root), list(filter(bears_on_tests, names))
    return weakenings(
        check.run or "", folder, followed, changed, read, lambda: SourceChanges(earlier(source_language_of), names)
    )


def _folder_of(check: EvaluatorSpec, root: str) -> str:
    return relative_to(os.path.normpath(os.path.join(root, check.cwd or "")), root) or "."


def _noted(found: list["Weakening"], gathered: GatheredEvent, accepted: set[str]) -> list[dict[str, Any]]:
    noted = (
        {**each._asdict(), "what": one_line(gathered.masker.text(each.what), 240)}
        for each in sorted(found, key=lambda each: each.kind in ("assertion", "retired"))
    )
    return [each for each in noted if finding_line(each) not in accepted][:_MOST_RECORDED]
