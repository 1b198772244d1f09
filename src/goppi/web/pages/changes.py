"""What each call of a run changed, and taking it back."""

import contextlib
import os
import shlex
import threading
from datetime import UTC, datetime

from fastapi import APIRouter, HTTPException, Response
from msgspec import Struct, structs

from goppi.api import undoing
from goppi.api.call_changes import (
    ChangedItem,
    PlannedStep,
    calls_taken_back,
    changed_item,
    masked_diff,
    masker_of,
    planned_step,
)
from goppi.core.masking import Masker
from goppi.engine.engine import Engine
from goppi.files.restoring import Contents
from goppi.files.undo_plan import Restoration, UndoPlan
from goppi.files.versions import KeptCall
from goppi.web.rendering import Paged, address
from goppi.web.visits import Approver, Visit, see

router = APIRouter()

_CALLS_ON_A_PAGE = 10
_ITEMS_OF_A_CALL, _ITEMS_ON_A_PAGE = 10, 100
_DIFFS_ON_A_PAGE, _DIFFED_BYTES_ON_A_PAGE = 10, 200_000

_undoing = threading.Lock()
"""Of two people who confirm one plan, the second must find that it has changed."""


class ShownCall(Struct):
    call: KeptCall
    is_running: bool
    items: Paged[ChangedItem]

    @property
    def started(self) -> datetime:
        return datetime.fromtimestamp(self.call.started, UTC)


def _calls_here(engine: Engine, run_id: str) -> dict[int, tuple[KeptCall, bool]]:
    """The snapshots are those of all the user's projects, and an approver was let into this one only."""
    noted = undoing.noted_calls(engine.policy, run_id)
    roots = {str(engine.policy.root)}
    if {os.fsdecode(call.root) for call, _ in noted.values()} - roots and engine.store.has_run(run_id):
        roots |= {root for each in engine.records(run_id) for root in (each.root, each.facts.worktree) if root}
    return {number: each for number, each in noted.items() if os.fsdecode(each[0].root) in roots}


@router.get("/changes/{run_id:path}")
def show_changes(
    visit: Approver, run_id: str, page: int = 1, call: int | None = None, item: int | None = None
) -> Response:
    """All calls, the newest first; one call; or one file of a call."""
    noted = _calls(visit, run_id, call)
    calls = Paged.of(noted[::-1], page, _CALLS_ON_A_PAGE)
    diffs = _Diffs(visit, run_id, is_bounded=item is None)
    chosen = (1, _ITEMS_OF_A_CALL) if call is None else (page, _ITEMS_ON_A_PAGE) if item is None else (item, 1)
    return visit.page(
        "changes.html",
        run_id=run_id,
        state=visit.engine.state(run_id) if visit.harness.store.has_run(run_id) else None,
        calls=calls,
        shown=[ShownCall(each, is_running, diffs.items(each, *chosen)) for each, is_running in calls.items],
        command=shlex.join(["goppi", "changes", run_id]),
    )


@router.get("/undo/{run_id:path}")
def show_plan(visit: Approver, run_id: str, call: int | None = None, everything: bool = False) -> Response:
    return _plan_page(visit, run_id, _plans(visit, run_id, call, everything))


@router.post("/undo/{run_id:path}")
def undo(visit: Approver, run_id: str, call: int | None = None, everything: bool = False) -> Response:
    with _undoing:
        plans = _plans(visit, run_id, call, everything)
        if visit.form.get("plan") != undoing.plan_digest(plans):
            return _plan_page(visit, run_id, plans, "changed")
        masker = _masker(visit, run_id)
        undos = [undoing.undo(visit.engine, plan, visit.name, masker) for plan in plans if plan.steps]
    if not undos or any(plan.left or plan.commands for plan in plans):
        return _plan_page(visit, run_id, plans, "done" if undos else "planned")
    return see(address("changes", run_id, undone=undos[-1].number))


def _shown_step(step: Restoration, plan: UndoPlan, masker: Masker) -> PlannedStep:
    shown = planned_step(step, plan)
    return structs.replace(shown, path=masker.text(shown.path), remark=masker.text(shown.remark))


def _masker(visit: Visit, run_id: str) -> Masker:
    masker = masker_of(visit.engine, run_id)
    for token in visit.site.keys.maskable:
        masker.learn(token)
    return masker


def _calls(visit: Visit, run_id: str, number: int | None) -> list[tuple[KeptCall, bool]]:
    noted = _calls_here(visit.engine, run_id)
    if not noted and not visit.harness.store.has_run(run_id):
        raise HTTPException(404, f"There is no run '{run_id}'.")
    if number is not None and number not in noted:
        raise HTTPException(404, "That call has changed nothing, or its snapshots have expired.")
    return list(noted.values()) if number is None else [noted[number]]


def _plans(visit: Visit, run_id: str, number: int | None, everything: bool) -> list[UndoPlan]:
    policy, noted = visit.harness.policy, _calls(visit, run_id, number)
    calls = undoing.with_changes(policy, [call for call, _ in noted])
    if not calls:
        return []
    return undoing.plan(policy, calls, call_id=None, globs=(), everything=everything or number is not None, force=False)


def _plan_page(visit: Visit, run_id: str, plans: list[UndoPlan], stage: str = "planned") -> Response:
    calls = [call for plan in plans for call in calls_taken_back(plan)]
    query, masker = visit.request.query_params, _masker(visit, run_id)
    scope = ["--call", calls[0].id] if calls and "call" in query else ["--all"] if "everything" in query else []
    return visit.page(
        "undo.html",
        409 if stage == "changed" else 200,
        run_id=run_id,
        stage=stage,
        calls=calls,
        roots=[os.fsdecode(plan.calls[0].root) for plan in plans],
        steps=[_shown_step(step, plan, masker) for plan in plans for step in plan.steps],
        left=[_shown_step(step, plan, masker) for plan in plans for step in plan.left],
        commands=[command for plan in plans for command in plan.commands],
        digest=undoing.plan_digest(plans),
        forced=shlex.join(["goppi", "undo", run_id, *scope, "--force"]),
    )


class _Diffs:
    """Gives a page as many diffs as it can show quickly. The other files link to theirs."""

    def __init__(self, visit: Visit, run_id: str, is_bounded: bool) -> None:
        self._policy, self._is_bounded = visit.harness.policy, is_bounded
        self._masker = _masker(visit, run_id)
        self._files, self._bytes = _DIFFS_ON_A_PAGE, _DIFFED_BYTES_ON_A_PAGE

    def items(self, call: KeptCall, page: int, size: int) -> Paged[ChangedItem]:
        with undoing.snapshots_of(self._policy, call) as project, contextlib.ExitStack() as stack:
            by_path = sorted(project.vault.alterations(call), key=lambda change: change.path)
            changes, contents = Paged.of(by_path, page, size), Contents(project, stack)
            shown = Paged[ChangedItem](changes.total, page, size)
            shown.items = [changed_item(call, change, project.vault) for change in changes.items]
            for item, change in zip(shown.items, changes.items, strict=True):
                item.path = self._masker.text(item.path)
                if change.kind == "file" and self._takes(2 * max(change.before.size, change.after.size)):
                    item.diff = masked_diff(change, item.path, contents, self._masker)
                    self._bytes -= len(item.diff)  # A file that only git had comes with no size.
            return shown

    def _takes(self, size: int) -> bool:
        if self._is_bounded and (not self._files or size > self._bytes):
            return False
        self._files, self._bytes = self._files - 1, self._bytes - size
        return True
