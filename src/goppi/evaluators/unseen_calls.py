"""Tells a call that did not happen from one that goppi would not have seen."""

import sys
from collections.abc import Callable
from typing import TypeVar

from msgspec import structs

from goppi.core.expectations import CallPattern, DecisionPattern, Trajectory
from goppi.core.sight import EVERY_TOOL, Sight
from goppi.evaluators.subjects import CannotEvaluate, listed
from goppi.evaluators.trajectory import decision_patterns

Counted = TypeVar("Counted", CallPattern, DecisionPattern)


def faults_in_sight(trajectory: Trajectory, sight: Sight, faults_of: Callable[[Trajectory], list[str]]) -> list[str]:
    """The faults that no unseen call could undo. Raises `CannotEvaluate` if such a call could change the verdict."""
    counted: list[CallPattern | DecisionPattern] = [*trajectory.calls, *decision_patterns(trajectory)]
    limits = [*trajectory.forbidden, *(each for each in counted if _most(each) is not None)]
    if not any(_unseen(each, sight) for each in (*limits, *counted)):
        return faults_of(trajectory)
    if faults := faults_of(without_minimums(trajectory, lambda pattern: bool(_unseen(pattern, sight)))):
        return faults
    doubtful = [*limits, *counted] if faults_of(trajectory) else limits
    if unseen := [words for each in doubtful for words in _unseen(each, sight)]:
        raise CannotEvaluate(
            f"goppi cannot tell whether these were called, as it would not have seen it: "
            f"{listed(list(dict.fromkeys(unseen)))}. Check the name. Then make the tool a `@goppi.tool`, put it "
            "behind an adapter, or name it in the `tools` of an `on_run_start` event."
        )
    return []


def without_minimums(
    trajectory: Trajectory, applies: Callable[[CallPattern | DecisionPattern], bool] = lambda pattern: True
) -> Trajectory:
    """What is left to check when more calls may have been made, or may yet be."""

    def relaxed(pattern: Counted) -> Counted:
        most = sys.maxsize if _most(pattern) is None else _most(pattern)
        return structs.replace(pattern, count=None, min=0, max=most) if applies(pattern) else pattern

    calls, decisions = list(map(relaxed, trajectory.calls)), list(map(relaxed, decision_patterns(trajectory)))
    return structs.replace(trajectory, calls=calls, decisions=decisions)


def _most(pattern: CallPattern | DecisionPattern) -> int | None:
    return pattern.max if pattern.count is None else pattern.count


def _unseen(pattern: CallPattern | DecisionPattern, sight: Sight) -> list[str]:
    if pattern.tool_name:
        return sight.unseen_among(pattern.tool_name)
    if isinstance(pattern, CallPattern) and (pattern.command or pattern.path):
        return sight.unseen_shell() if pattern.command else sight.unseen_files()
    return sight.unseen_among([EVERY_TOOL])
