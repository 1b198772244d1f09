"""Finds the files that changed since the last prompt, whichever program changed them."""

import os

import msgspec

from goppi.core.conditions import When
from goppi.core.events import Event
from goppi.core.hooks import Hook
from goppi.core.matching import Condition, Test
from goppi.core.policy import Policy
from goppi.core.records import Facts
from goppi.core.spec import fingerprint
from goppi.core.state import RunState
from goppi.core.storage import Store

SNAPSHOT_FILE = "files.snapshot"

_SNAPSHOT_VERSION = 2
_MOST_RECORDED = 200


class _Snapshot(msgspec.Struct):
    v: int
    globs: list[str] | None
    """What was watched. None is every file."""
    files: dict[bytes, int]
    root: str | None = None
    turn: str = ""
    """Shared with the snapshots of the other worktrees that the agent enters in this turn."""


def _file_of(other_root: str) -> str:
    return f"{fingerprint(other_root)[:12]}.{SNAPSHOT_FILE}"


def _change_conditions(hook: Hook) -> list[When]:
    conditions = hook.when.walk() if hook.when else []
    return [when for when in conditions if when.changed or when.files_changed_above is not None]


def _asker(hook: Hook) -> tuple[set[str], Test]:
    """The events of a hook, and a test that spares other calls the listing: a gate on `git push` ignores `ls`."""
    events: set[str] = {*hook.event} or {"pre_response" if hook.kind == "oracle" else "pre_tool_use"}
    if hook.when and (hook.when.tool_name or hook.when.command):
        return events, Condition([When(tool_name=hook.when.tool_name, command=hook.when.command)]).holds
    return events, lambda event, facts, state: True


class ChangeFinder:
    """Compares the project with how it stood at the last prompt. It costs nothing unless a hook asks."""

    def __init__(self, policy: Policy, store: Store) -> None:
        self._policy, self._store = policy, store
        conditions = [when for hook in policy.hooks for when in _change_conditions(hook)]
        self.is_needed = bool(conditions)
        self._askers = [_asker(hook) for hook in policy.hooks if _change_conditions(hook)]
        self._globs = [when.changed for when in conditions if when.changed]
        self._limits = [when.files_changed_above for when in conditions if when.files_changed_above is not None]

    def gather(self, event: Event, facts: Facts, state: RunState, root: str) -> None:
        """Notes how the project stands at a prompt or a run's start, and fills `facts.changed` for a hook that asks."""
        run_id = event.run_id
        if event.begins_turn or state.start is None:
            self._take(run_id, SNAPSHOT_FILE, root, turn := os.urandom(8).hex())
            if root != state.root:  # The agent may leave its worktree.
                self._take(run_id, _file_of(state.root), state.root, turn)
            return
        if event.event == "pre_tool_use" and facts.worktree:
            snapshot = self._snapshot_of(run_id, root)
            if snapshot and snapshot.root != root:
                self._take(run_id, _file_of(root), root, snapshot.turn)
        if any(event.event in events and may_match(event, facts, state) for events, may_match in self._askers):
            self._compare(event, facts, root)

    def _take(self, run_id: str, file: str, root: str, turn: str) -> None:
        snapshot = _Snapshot(_SNAPSHOT_VERSION, self._watched(), self._signatures(root), root, turn)
        self._store.write_file(run_id, file, msgspec.msgpack.encode(snapshot))

    def _snapshot_of(self, run_id: str, root: str) -> _Snapshot | None:
        """For a worktree in which this turn has made no call, that of the folder where the turn began."""
        first = self._read(run_id, SNAPSHOT_FILE)
        own = self._read(run_id, _file_of(root)) if first and first.root != root else None
        return own if first and own and own.turn == first.turn else first

    def _read(self, run_id: str, file: str) -> _Snapshot | None:
        stored = self._store.read_file(run_id, file)
        return msgspec.msgpack.decode(stored, type=_Snapshot) if stored else None

    def _compare(self, event: Event, facts: Facts, root: str) -> None:
        snapshot = self._snapshot_of(event.run_id, root)
        # A hook added in mid-turn has nothing to compare with, so every file that it watches counts as changed.
        before = snapshot.files if snapshot and snapshot.v == _SNAPSHOT_VERSION else {}
        root = (snapshot and snapshot.root) or root
        now = self._signatures(root)
        if snapshot and snapshot.globs != self._watched():
            before = {name: value for name, value in before.items() if name in now}
        differing = () if before == now else before.items() ^ now.items()
        changed = sorted({name.decode(errors="replace") for name, _ in differing})
        facts.changed = [f"{root}/{name}" for name in self._enough_of(changed)]

    def _enough_of(self, changed: list[str]) -> list[str]:
        """A checkout may change thousands. The record needs only enough of them for every condition to hold."""
        from goppi.files.digests import name_test

        kept = changed[: max([_MOST_RECORDED, *self._limits]) + 1]
        witnesses = (next(filter(name_test(globs), changed), None) for globs in self._globs if len(kept) < len(changed))
        return list(dict.fromkeys([*kept, *filter(None, witnesses)]))

    def _watched(self) -> list[str] | None:
        return None if self._limits else sorted({glob for globs in self._globs for glob in globs if glob[:1] != "!"})

    def _signatures(self, root: str) -> dict[bytes, int]:
        from goppi.files.digests import Coverage, name_test, signatures
        from goppi.files.listing import project_files

        globs, names = self._watched(), project_files(root, through_links=True)
        watched = names if globs is None else filter(name_test(globs), names)
        coverage = Coverage(root, self._policy, None, self._policy.trace_copies)
        names = list(filter(coverage.includes, watched))
        # Python salts the hash of text, not that of numbers.
        return {name: hash(each) for name, each in signatures(root, names, through_links=True).items()}
