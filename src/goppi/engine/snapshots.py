"""Puts a snapshot around each call that may write, and sets its tier by what it would really lose."""

import contextlib
import functools
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from goppi.controls.snapshots import SnapshotsControl
from goppi.core.decisions import WORK_LOST, Vote
from goppi.core.errors import describe_error
from goppi.core.events import Event
from goppi.core.patterns import relative_to
from goppi.core.policy import Policy
from goppi.core.records import Facts
from goppi.core.settings import SnapshotSettings
from goppi.core.state import RunState
from goppi.core.text import one_line
from goppi.core.tiers import Effect
from goppi.engine.bindings import Binding
from goppi.engine.commit import GatheredEvent
from goppi.engine.facts import EventFacts, classify
from goppi.engine.file_effects import content_after, old_content
from goppi.files.versions import Alteration, KeptCall, SnapshotLimits
from goppi.system.file_names import legible

if TYPE_CHECKING:
    from goppi.files.snapshots import ProjectSnapshots

_Opened = contextlib.AbstractContextManager["ProjectSnapshots"]

_BEFORE = ("pre_tool_use", "pre_file_write")
_TURN_ENDS = ("on_user_prompt", "pre_response", "on_interrupt", "on_run_end")
_WRITE_NOTHING = ("spawn_agent", "ask_person")
_DETACHES = re.compile(r"(?<![&|>])&(?:\s|\)|$)")
_MOST_SHOWN = 5
_MOST_ALTERED = 1000
_MOST_FORETOLD = 20
_OF_GIT = {"stash": "a stash", "head": "the repository's history"}


def snapshot_limits(policy: Policy) -> SnapshotLimits:
    given = policy.settings.snapshots or SnapshotSettings()
    return SnapshotLimits(int(given.max_file_mb * 1e6), int(given.max_total_mb * 1e6), given.keep_days * 86_400)


def open_snapshots(policy: Policy, root: str, home: str | None, *, stores: bool = True) -> _Opened:
    return _SnapshotStore(policy).open(root, home, stores)


class _SnapshotStore:
    """Making its paths takes longer than a look at a project in which nothing has changed."""

    def __init__(self, policy: Policy) -> None:
        from goppi.files.snapshots import project_snapshots

        self._snapshots, self._limits = project_snapshots, snapshot_limits(policy)
        self._folder = str(policy.snapshot_folder)
        self._own = [str(folder) for folder in (policy.runs, policy.folder / "runs", policy.state) if folder]

    def open(self, root: str, home: str | None, stores: bool) -> _Opened:
        folder = self._folder if stores else None
        return self._snapshots(root, folder, self._limits, self._own, home or os.path.expanduser("~"))


class Snapshots:
    """Whatever goes wrong in here, the call's words decide, as they do with the hook disabled."""

    def __init__(self, policy: Policy, bindings: Sequence[Binding]) -> None:
        self._policy, self._folder = policy, str(policy.snapshot_folder)
        self._binding = next((each for each in bindings if isinstance(each.control, SnapshotsControl)), None)

    def gather(self, gathered: GatheredEvent, state: RunState, previews: bool, known: Facts | None) -> None:
        found, binding = gathered.found, self._binding
        event, facts = found.event, found.facts
        if binding and known and known.commands:  # A replay cannot see the files as they were.
            weighed = {effect.command for effect in known.effects if effect.is_weighed}
            others = [effect for effect in facts.effects if effect.command not in weighed]
            if weighed and facts.effects != known.effects:
                _set_effects(found, others + [effect for effect in known.effects if effect.command in weighed])
        if not binding or not self._policy.state or gathered.terms or gathered.caller.replaying:
            return
        try:
            if event.event in _BEFORE and _may_write(found) and binding.applies(event, facts, state):
                self._before(gathered, state, binding, previews)
            elif previews:
                return
            elif event.event == "post_tool_use" and facts.tier != "read" and self._is_in_use():
                self._after(gathered, state, binding)
            elif event.event in _TURN_ENDS and event.agent_id is None and state.called_tools and self._is_in_use():
                self._end_turn(gathered, state, binding)
        except Exception as error:
            facts.notes[binding.hook.id] = f"No snapshot was taken. {describe_error(error)}"
            if event.event in _BEFORE and not previews:
                from goppi.engine.losses import without_copies

                _set_effects(found, without_copies(found, state, gathered.caller.environ))

    def withdraw(self, gathered: GatheredEvent, state: RunState) -> None:
        """The call did not go ahead, so what changes from now on is not its doing."""
        if gathered.snapshot_call:
            with contextlib.suppress(Exception), self._open(gathered, state) as project:
                project.vault.forget_call(gathered.snapshot_call)

    def _is_in_use(self) -> bool:
        return os.path.isdir(self._folder)

    @functools.cached_property
    def _store(self) -> _SnapshotStore:
        return _SnapshotStore(self._policy)

    def _open(self, gathered: GatheredEvent, state: RunState, stores: bool = True) -> _Opened:
        root = gathered.found.facts.worktree or state.root
        return self._store.open(root, gathered.caller.environ.get("HOME"), stores)

    def _before(self, gathered: GatheredEvent, state: RunState, binding: Binding, previews: bool) -> None:
        found = gathered.found
        event, facts = found.event, found.facts
        if not os.path.isdir(facts.worktree or state.root):
            return
        assert isinstance(binding.control, SnapshotsControl)
        call = KeptCall(id=_id_of(event, facts), run_id=event.run_id, turn=state.of(binding.control))
        call.summary = one_line(gathered.masker.text(_summary(event, facts, state.root), is_shell=bool(facts.commands)))
        call.runs_programs = not facts.effects or any(effect.kind == "run" for effect in facts.effects)
        call.is_opaque = call.runs_programs or bool(facts.commands)
        with self._open(gathered, state, stores=not previews) as project:
            effects = _weigh(project, found, call, gathered.caller.environ)
            project.begin(call)
        gathered.snapshot_call = None if previews else call
        _set_effects(found, effects)

    def _after(self, gathered: GatheredEvent, state: RunState, binding: Binding) -> None:
        event, facts = gathered.found.event, gathered.found.facts
        with self._open(gathered, state) as project:
            calls = project.running(event.run_id, _id_of(event, facts)) or project.running(
                event.run_id, _id_of(None, facts)
            )
            for call in calls:
                seen = project.end(call)
                own = [each.path for each in seen if each.kind == "file" and each.certainty != "doubtful"]
                facts.altered = [legible(relative_to(path, project.root)) for path in own[:_MOST_ALTERED]]
                if seen:
                    _tell(facts, binding, call, _unasked(_lost(project, seen), facts), project)
                if leaves_a_process(event):
                    project.follow_background(call)
            for call in project.running(event.run_id):
                if call.is_background and (alterations := project.vault.alterations(call)):
                    _tell(facts, binding, call, _lost(project, alterations), project)
                    project.vault.close_call(call)
                    project.follow_background(call)

    def _end_turn(self, gathered: GatheredEvent, state: RunState, binding: Binding) -> None:
        """Ends the calls whose result never came, as after an interrupt."""
        event = gathered.found.event
        if not any(facts.tier != "read" for facts in state.open_calls.values()):
            return
        with self._open(gathered, state) as project:
            calls = project.running(event.run_id)
            if calls:
                project.catch_up(is_late=event.event != "pre_response")
            # Where the hook has no vote, nobody would be told, so the calls stay for the next prompt.
            for call in calls if event.event in binding.events or event.event == "on_run_end" else ():
                project.vault.close_call(call)
                lost = _lost(project, project.vault.alterations(call))
                _tell(gathered.found.facts, binding, call, lost, project)


def _weigh(project: "ProjectSnapshots", found: EventFacts, call: KeptCall, environ: Mapping[str, str]) -> list[Effect]:
    """Takes the snapshot. Returns the call's effects, each with the tier of what it would lose."""
    if not (found.facts.effects or found.facts.commands):  # It names no file, so there is nothing to weigh or foretell.
        project.catch_up()
        if project.tree.large:
            from goppi.files.large_files import LargeFiles

            LargeFiles(project.tree).keep_all()
        return []
    from goppi.engine.losses import Losses

    effects = Losses(project, found, call, environ).weigh()
    call.foretold = list(_foretold(project, found, environ))
    return effects


def _set_effects(found: EventFacts, effects: list[Effect]) -> None:
    if found.rating and effects != found.facts.effects:
        found.facts.effects, found.facts.risk_reason = effects, None
        classify(found.facts, found.rating)


def _may_write(found: EventFacts) -> bool:
    """A tool that is declared and names no file is taken at its word, such as one that looks after a refund."""
    facts, rating = found.facts, found.rating
    if facts.tier in ("read", "forbidden") or not rating or found.event.tool_name in _WRITE_NOTHING:
        return False
    return bool(facts.effects) or not rating.is_declared


def leaves_a_process(event: Event) -> bool:
    arguments = event.arguments or {}
    is_asked = any(value is True and "background" in key for key, value in arguments.items())
    return is_asked or bool(isinstance(command := arguments.get("command"), str) and _DETACHES.search(command))


def _foretold(project: "ProjectSnapshots", found: EventFacts, environ: Mapping[str, str]) -> Iterator[str]:
    """By these a write is known for the call's own, even if its result never comes."""
    from goppi.files.digests import blob_id

    facts, texts = found.facts, ["", *found.contents.values()]
    if facts.commands:
        sources = (project.tree.version(path) for path in facts.paths("read", "delete")[:_MOST_FORETOLD])
        yield from (each.blob for each in sources if each.blob)
    for path in () if facts.commands else facts.paths("write")[:_MOST_FORETOLD]:
        texts.append(content_after(found.event, path, old_content(path), project.root, environ) or "")
    yield from {blob_id(text.encode(errors="replace")) for text in texts}


def _id_of(event: Event | None, facts: Facts) -> str:
    return (event and event.call_id) or (facts.call_key or "")[-12:]


def _summary(event: Event, facts: Facts, root: str) -> str:
    if isinstance(command := (event.arguments or {}).get("command"), str) and facts.commands:
        return command[:2000]
    if facts.commands:
        return "; ".join(map(shlex.join, facts.commands[:10]))[:2000]
    return " ".join(
        [event.tool_name or "write", *(relative_to(path, root) for path in facts.paths("write", "delete")[:5])]
    )


def _lost(project: "ProjectSnapshots", alterations: list[Alteration]) -> list[Alteration]:
    from goppi.files.lost_work import lost_work

    return lost_work(project.tree, alterations)


def _unasked(lost: list[Alteration], facts: Facts) -> list[Alteration]:
    """Without what a person was asked about before the call."""
    from goppi.files.ownership import names

    asked = [os.fsencode(each.path) for each in facts.effects if each.tier == "irreversible" and each.path]
    is_asked = facts.tier == "irreversible"
    return [each for each in lost if not names(asked, each.path) and not (is_asked and each.kind == "stash")]


def _tell(facts: Facts, binding: Binding, call: KeptCall, lost: list[Alteration], project: "ProjectSnapshots") -> None:
    if not lost:
        return
    root = project.root

    def listed(changes: list[Alteration]) -> str:
        names = [_OF_GIT.get(each.kind) or one_line(legible(relative_to(each.path, root))) for each in changes]
        return ", ".join(names[:_MOST_SHOWN]) + (
            f" and {len(names) - _MOST_SHOWN} more" if len(names) > _MOST_SHOWN else ""
        )

    has_copy = {each.path: project.vault.has_copy(root, each.before) for each in lost}
    kept, gone = ([each for each in lost if has_copy[each.path] == is_kept] for is_kept in (True, False))
    did = "may have removed" if call.is_background else "removed"
    reason = f"`{one_line(call.summary, 80)}` {did} unsaved work that this run did not make: {listed(lost)}."
    if gone:
        reason += f" There is no copy of {listed(gone) if kept else 'it'}: it was too large, or the store is full."
    if kept:
        undo = shlex.join(["goppi", "undo", call.run_id, "--call", call.id, "--yes"])
        reason += f" A copy is kept. If that was not meant, bring it back with: {undo}"
    if size := sum(each.before.size for each in kept if each.before.samples):
        reason += f"\nThe copy holds {size / 1e6:,.0f} MB of the disk until it expires, or `goppi prune --snapshots`."
    earlier = facts.answers.get(binding.hook.id)
    facts.answers[binding.hook.id] = Vote("warn", f"{earlier.reason}\n{reason}" if earlier else reason, WORK_LOST)
