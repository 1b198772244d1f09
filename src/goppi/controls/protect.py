"""Refuses a change to a protected file, and holds the run to account for one that it finds afterwards."""

import os.path
import shlex
from collections.abc import Sequence
from datetime import datetime

import msgspec

from goppi.controls.control import Control, Gathering
from goppi.controls.protected_calls import ProtectedPaths, git_work
from goppi.controls.protected_changes import (
    Listings,
    ProtectedChange,
    ProtectMemory,
    ProtectNotes,
    ProtectTracker,
    found_after_call,
)
from goppi.core.decisions import DecisionName, Vote
from goppi.core.events import Event
from goppi.core.hooks import Hook
from goppi.core.patterns import is_within, relative_to
from goppi.core.policy import Policy
from goppi.core.records import Facts
from goppi.core.state import RunState
from goppi.files.protected import FileListing, GitWork, list_files

_CHANGE_ONLY_WHAT_THEY_NAME = ("write_file", "edit_file", "spawn_agent", "ask_person")
_MOST_NAMED = 8


class ProtectControl(Control):
    default_events = ("pre_tool_use", "post_tool_use", "pre_response")
    gathers_outside = False  # A replay still judges a call by its words.

    def __init__(self, hook: Hook, policy: Policy) -> None:
        super().__init__(hook, policy)
        if hook.event or hook.when:
            raise ValueError("'protect' watches every call and the answer. Remove 'event' and 'when'.")
        self.globs = hook.protect or []
        self.paths = ProtectedPaths(self.globs)
        self.tracker = ProtectTracker(hook.id)
        self.trackers.append(self.tracker)

    def gather(self, event: Event, facts: Facts, state: RunState, using: Gathering) -> None:
        if event.event == "pre_tool_use" and facts.tier == "read":
            return
        look = _Look(self, event, facts, state, using)
        if using.caller.replaying:
            vote = facts.answers.get(self.hook.id) or (look.refusal([]) if event.event == "pre_tool_use" else None)
        else:
            vote = {"pre_tool_use": look.before_call, "post_tool_use": look.after_call}.get(event.event, look.answer)()
        if vote:
            facts.answers[self.hook.id] = vote
        if notes := msgspec.to_builtins(look.notes):
            facts.notes[self.hook.id] = notes

    def vote(self, event: Event, facts: Facts, state: RunState, now: datetime) -> Vote | None:
        return facts.answers.get(self.hook.id)


def standing_changes(controls: Sequence[Control], state: RunState) -> list[ProtectedChange]:
    """Those that the run has made to protected files, and that were not restored when they were last looked at."""
    memories = (state.of(control.tracker) for control in controls if isinstance(control, ProtectControl))
    return [change for memory in memories for change in memory.open.values()]


def changed_files(controls: Sequence[Control], state: RunState) -> list[str]:
    return sorted({change.path for change in standing_changes(controls, state)})


class _Look:
    """One hook's look at one event."""

    def __init__(self, control: ProtectControl, event: Event, facts: Facts, state: RunState, using: Gathering) -> None:
        self._control, self._hook = control, control.hook
        self._event, self._facts, self._state, self._using = event, facts, state, using
        self._memory: ProtectMemory = state.of(control.tracker)
        self._listings = Listings(using.store, event.run_id)
        self._root = facts.worktree or state.root
        self.notes = ProtectNotes()

    def before_call(self) -> Vote | None:
        steps, is_watched = self._using.steps, self._event.tool_name not in _CHANGE_ONLY_WHAT_THEY_NAME
        now = self._list() if (is_watched or self._memory.open) and not self._using.caller.is_example else {}
        standing = self._standing(now)
        if vote := self.refusal(standing):
            return vote
        if self._facts.pushes_to or any(step.is_git("push") for step in steps):
            if standing:
                return self._account("block", "Nothing is pushed while a protected file is changed", standing)
            from goppi.controls.unseen_changes import unseen_change

            own = self._memory.added if self._hook.allow_new else ()
            files = [f"{root}/{name}" for root, each in now.items() for name in each.digests if name not in own]
            if vote := unseen_change(steps, self._using.pushes, files):
                return vote
        elif any(step.is_git("commit") for step in steps) and (blocking := self._in_next_commit(standing, now)):
            return self._account("block", "Nothing is committed while a protected file is changed", blocking)
        held = [effect for effect in self._facts.effects if effect.tier == "irreversible"]
        if standing and held and all(self._listings.only_restores(effect, standing, now) for effect in held):
            self._facts.preapproved = True
        if is_watched and now and not self._using.previews:
            self.notes.listing = self._listings.keep(now)
            self.notes.git = git_work(self._facts, steps, self._root) if self._facts.commands else None
        return None

    def after_call(self) -> Vote | None:
        call = self._state.open_calls.get(self._event.call_id or "")
        call = call or self._state.open_calls.get(self._facts.call_key or "")
        earlier = msgspec.convert(call.notes.get(self._hook.id, {}) if call else {}, ProtectNotes)
        if not earlier.listing or not self._listings.get(earlier.listing):
            return None
        after = self._listings.keep(self._list())
        if after == earlier.listing:
            return None
        self.notes.listing, work = after, earlier.git or GitWork()
        for change in found_after_call(earlier.listing, after, work, self._control.globs, self._memory, self._listings):
            if self._hook.allow_new and (change.name in self._memory.added or self._is_new(change)):
                self.notes.added.append(change.name)
            else:
                self.notes.found.append(change)
        if not self.notes.found:
            return None
        return self._account("warn", "A protected file changed during this call", self.notes.found)

    def answer(self) -> Vote | None:
        if not self._memory.open or not (standing := self._standing(self._list())):
            return Vote("allow", "No protected file is changed.") if self._hook.id in self._state.unverified else None
        # A stopped agent can restore nothing, and its report must get out.
        return self._account("warn" if self._state.stop else "rewrite", "A protected file is still changed", standing)

    def refusal(self, standing: Sequence[ProtectedChange]) -> Vote | None:
        restorable, refused = {change.path: change for change in standing}, []
        for effect, root, path in self._control.paths.reached(self._facts, self._using.steps, self._root):
            name = relative_to(path, root)
            is_own = name in self._memory.added or name in self.notes.added
            model = path if os.path.isdir(root) else os.path.join(self._root, name)  # The call makes that worktree.
            is_absent = not os.path.lexists(model)
            makes_it = (is_absent and effect.origin is not None) or (model == path and effect.origin == "new")
            follows_maker = is_absent and not effect.must_exist and any(e.kind == "run" for e in self._facts.effects)
            if path in restorable:
                refused += [] if self._may_restore(restorable[path]) else [path]
            elif self._hook.allow_new and (is_own or makes_it or follows_maker):
                self.notes.added += [name] if makes_it else []
            else:
                refused.append(path)
        if not refused:
            return None
        way_on = (
            "Add a new file instead, or ask the person." if self._hook.allow_new else "Leave it, or ask the person."
        )
        reason = f"This would change a protected file: {self._named(refused)}. {self._hook.reason or way_on}"
        return Vote("block", reason, "protected")

    def _list(self) -> FileListing:
        return list_files(self._root, self._control.globs, self._listings.get(self._memory.listing))

    def _standing(self, now: FileListing) -> list[ProtectedChange]:
        listings, standing = self._listings, []
        for change in list(self._memory.open.values()):
            if (
                listings.is_on_disk(change, now)
                or listings.is_staged(change)
                or listings.is_committed(change, self._root)
            ):
                standing.append(change)
            else:
                self.notes.restored.append(change.path)
        return standing

    def _in_next_commit(self, standing: list[ProtectedChange], now: FileListing) -> list[ProtectedChange]:
        """The commit that puts a committed change back has to be possible, also right after the restore."""
        steps = self._using.steps
        commit = next(index for index, step in enumerate(steps) if step.is_git("commit"))
        takes_disk = steps[commit].arguments("-m -F").has("-a", "--all") or any(step.is_git("add") for step in steps)
        put_back = [each.path for each in self._facts.effects if each.path and each.harm == "discards"]
        return [
            change
            for change in standing
            if not any(is_within(change.path, path) for path in put_back)
            and (self._listings.is_on_disk(change, now) or (not takes_disk and self._listings.is_staged(change)))
        ]

    def _is_new(self, change: ProtectedChange) -> bool:
        """A commit on another branch may have changed a file that this one lacks."""
        git = self._listings.git(change.root)
        in_parent = bool(change.commits) and change.name in git.tree(f"{change.commits[0]}^")
        return self._listings.digest(change.before, change) is None and not in_parent

    def _may_restore(self, change: ProtectedChange) -> bool:
        """Any write may be a restore, unless its text is known and no nearer to the original."""
        text, original = self._using.content(change.path), self._listings.digest(change.before, change)
        if text is None or not os.path.isfile(change.path):
            return True
        if original is None:
            return not text
        if (wanted := self._listings.git(change.root).text(original)) is None:
            return True
        with open(change.path, encoding="utf-8", errors="replace") as file:
            present = file.read()
        from goppi.core.line_diffs import lines_apart

        lines = wanted.splitlines()
        return lines_apart(text.splitlines(), lines) < max(lines_apart(present.splitlines(), lines), 1)

    def _named(self, paths: Sequence[str]) -> str:
        names = list(dict.fromkeys(relative_to(path, self._root) for path in paths))
        return ", ".join(names[:_MOST_NAMED]) + (f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED))

    def _account(self, decision: DecisionName, what: str, changes: Sequence[ProtectedChange]) -> Vote:
        commits = [commit[:10] for change in changes for commit in change.commits]
        how = "with `git restore`, or by removing a new file"
        if commits:
            how = f"with `git checkout {commits[0]}^ -- FILE`, and then commit that"
        elif any(map(self._listings.had_edits, changes[:_MOST_NAMED])):
            how = "by taking the change back; `git restore` would also lose the edits that it had before"
        reason = (self._hook.reason or "").strip()
        sentences = (
            f"{what}: {self._named([change.path for change in changes])}.",
            reason and (reason if reason[-1] in ".!?。" else f"{reason}."),
            f"Restore it ({how}). Until then a commit, a push and the final answer are refused.",
            f"If the change is wanted, the person can run `goppi accept {shlex.quote(self._event.run_id)}`.",
        )
        return Vote(decision, " ".join(filter(None, sentences)), "protected_changed", tells_person=True)
