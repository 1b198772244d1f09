"""Answers a guessed path with the real ones nearest to it."""

import os
from datetime import datetime

from goppi.controls.control import Control, Gathering
from goppi.core.decisions import Vote
from goppi.core.events import Event
from goppi.core.hooks import Hook
from goppi.core.patterns import is_glob, is_within, path_matcher, relative_to
from goppi.core.policy import Policy
from goppi.core.records import Facts
from goppi.core.reliability import PathSettings
from goppi.core.state import RunState

_MOST_PATHS_ANSWERED = 3


class PathsControl(Control):
    def __init__(self, hook: Hook, policy: Policy) -> None:
        super().__init__(hook, policy)
        if hook.event and hook.event != ["pre_tool_use"]:
            raise ValueError("paths are checked before a call. Remove 'event', or set it to pre_tool_use.")
        self._settings = hook.paths or PathSettings()
        self._is_ignored = path_matcher(self._settings.ignore) if self._settings.ignore else None

    def gather(self, event: Event, facts: Facts, state: RunState, using: Gathering) -> None:
        missing = [
            effect.path
            for effect in facts.effects
            if effect.must_exist
            and effect.path
            and _is_missing(effect.path, may_be_glob=event.tool_name != "read_file")
        ]
        root = facts.worktree or state.root
        cwd = event.cwd or root
        if self._is_ignored:
            missing = [path for path in missing if not self._is_ignored(path, root)]
        # With no such directory here, the agent works on another machine, whose files goppi cannot see.
        if missing and os.path.isdir(cwd) and (vote := self._answer(missing, root, cwd, state.created)):
            facts.answers[self.hook.id] = vote

    def vote(self, event: Event, facts: Facts, state: RunState, now: datetime) -> Vote | None:
        return facts.answers.get(self.hook.id)

    def _answer(self, missing: list[str], root: str, cwd: str, created: set[str]) -> Vote | None:
        from goppi.controls.nearest_paths import NearestPaths

        # The workspace's README.md or hooks/ is no answer to a guess at the project's own files.
        folder = self.policy.folder
        workspace = str(folder) if root == str(self.policy.root) else f"{root}/{folder.name}"
        hidden = f"{workspace}/runs" if any(is_within(path, workspace) for path in missing) else workspace
        finder = NearestPaths(root, hidden=hidden, created=(path for path in created if is_within(path, root)))
        sentences, has_candidates = [], False
        for path in list(dict.fromkeys(missing))[:_MOST_PATHS_ANSWERED]:
            absent = f"'{relative_to(path, cwd)}' does not exist."
            if nearest := finder.nearest(path, self._settings.suggestions):
                has_candidates = True
                sentences.append(f"{absent} Nearest real paths: {_listed(nearest, cwd)}.")
            elif is_within(path, root) and (beside := finder.beside(path, leave_out=workspace)):
                sentences.append(f"{absent} No name is similar. The nearest folder holds: {_listed(beside, cwd)}.")
        if not sentences:
            return None
        reason = " ".join([*sentences, "Use a path that exists, or search for the right one."])
        # With nothing better to offer, the call may as well meet its own error.
        return Vote(self._settings.on_missing if has_candidates else "warn", reason, "path_not_found")


def _is_missing(path: str, may_be_glob: bool) -> bool:
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return not (may_be_glob and is_glob(path))
    except (OSError, ValueError):
        pass  # It may well exist where goppi may not look.
    return False


def _listed(paths: list[str], cwd: str) -> str:
    return ", ".join(relative_to(path, cwd) + "/" * os.path.isdir(path) for path in paths)
