"""What `goppi changes`, `undo`, `doctor` and `prune` do with the snapshots."""

import contextlib
import hashlib
import math
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from goppi.api.call_changes import calls_taken_back, planned_step
from goppi.core.decisions import CHANGES_UNDONE
from goppi.core.errors import GoppiError, UsageError
from goppi.core.events import Event
from goppi.core.masking import Masker
from goppi.core.patterns import is_within, path_matcher
from goppi.core.policy import Policy
from goppi.engine.audit_log import AuditLog
from goppi.engine.commit import plain_record
from goppi.engine.engine import Engine
from goppi.engine.snapshots import open_snapshots, snapshot_limits
from goppi.files.restoring import begin_undo, carry_out
from goppi.files.shelf import Shelf
from goppi.files.snapshots import ProjectSnapshots
from goppi.files.undo_plan import UndoPlan, plan_undo
from goppi.files.vault import Vault
from goppi.files.versions import KeptCall, Version

_FILES_IN_AUDIT_LOG = 100


class StoreUsage(Struct):
    folder: str
    bytes: int
    most_bytes: int
    most_file_bytes: int
    keep_days: float
    not_covered: list[str]
    """The project's files that are too large, and its folders that hold too many."""
    error: str | None = None


@contextlib.contextmanager
def _explaining(policy: Policy) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise GoppiError(
            f"The snapshots in {policy.snapshot_folder} cannot be used ({error}). Inside an agent's sandbox, ask a "
            "person to run this. If the store is damaged, `goppi prune --snapshots` starts a new one."
        ) from None


@contextlib.contextmanager
def _vault(policy: Policy) -> Iterator[Vault]:
    folder = str(policy.snapshot_folder) if policy.snapshot_folder.is_dir() else None
    with _explaining(policy), contextlib.closing(Vault(folder, snapshot_limits(policy))) as vault:
        yield vault


@contextlib.contextmanager
def snapshots_of(policy: Policy, call: KeptCall) -> Iterator[ProjectSnapshots]:
    with _explaining(policy), open_snapshots(policy, os.fsdecode(call.root), os.environ.get("HOME")) as project:
        yield project


def calls_of(policy: Policy, run_id: str | None, call_id: str | None = None) -> list[KeptCall]:
    """Those of a run that changed something. By default, of the run that last did so in this project."""
    with _vault(policy) as vault:
        calls = vault.calls()
    here = [call for call in calls if os.fsdecode(call.root) == str(policy.root) or _is_around(call)]
    if run_id:
        # Another project may use the same id.
        exact = [call for call in here if call.run_id == run_id] or [call for call in calls if call.run_id == run_id]
        here = exact or [call for call in here if call.run_id.startswith(run_id)]
        if len({call.run_id for call in here}) > 1:
            raise UsageError(f"More than one run starts with '{run_id}'. Give more of its id.")
    here = with_changes(policy, here)
    latest = next((call for call in reversed(here) if call_id in (None, call.id)), None)
    if latest:
        return [call for call in here if call.run_id == latest.run_id]
    if call_id:
        raise UsageError(f"No call '{call_id}' has changed anything. `goppi changes` lists those that have.")
    return []


def with_changes(policy: Policy, calls: list[KeptCall]) -> list[KeptCall]:
    """Looks at what those with no result have done so far, and leaves them out if that is nothing."""
    with _vault(policy) as vault:
        running = _running(vault, calls)
    for call in {call.root: call for call in calls if call.number in running}.values():
        with snapshots_of(policy, call) as project:
            project.catch_up(thoroughly=True, is_late=True)
    with _vault(policy) as vault:
        return [call for call in calls if call.number not in running or vault.alterations(call)]


def _running(vault: Vault, calls: list[KeptCall]) -> set[int]:
    return {each.number for root in {call.root for call in calls} for each in vault.open_calls(os.fsdecode(root))}


def noted_calls(policy: Policy, run_id: str) -> dict[int, tuple[KeptCall, bool]]:
    """By number, each call that has changed something or still may, and whether its result is yet to come.

    Unlike `calls_of`, it does not look at the project, which would put a running call's changes in doubt.
    """
    with _vault(policy) as vault:
        calls = vault.calls(run_id) if run_id else []
        running = _running(vault, calls)
        return {
            call.number: (call, call.number in running)
            for call in calls
            if not call.is_background or vault.alterations(call)
        }


def _is_around(call: KeptCall) -> bool:
    root = os.fsdecode(call.root)
    return is_within(os.getcwd(), root) and not os.path.exists("agent-harness") and root != os.path.expanduser("~")


def plan(
    policy: Policy, calls: list[KeptCall], *, call_id: str | None, globs: Sequence[str], everything: bool, force: bool
) -> list[UndoPlan]:
    """One for each worktree in which the chosen calls ran."""

    def plans(chosen: list[KeptCall]) -> list[UndoPlan]:
        made = []
        for root, last in {call.root: call for call in chosen}.items():
            with snapshots_of(policy, last) as project:
                ours = [call for call in chosen if call.root == root]
                made.append(plan_undo(project, ours, _matcher(globs, project.root), force=force))
        return made

    if call_id:
        return plans([call for call in calls if call.id == call_id][-1:])
    if everything:
        return plans(calls)
    turn = next((call.turn for call in reversed(calls) if not call.is_undo), calls[-1].turn)
    made = plans([call for call in calls if call.turn == turn])
    is_undone = calls[-1].is_undo and not globs and not any(each.steps or each.left for each in made)
    return plans(calls[-1:]) if is_undone else made


def _matcher(globs: Sequence[str], root: str) -> Callable[[str], bool]:
    if not globs:
        return bool
    matches, named = path_matcher(globs), [os.path.abspath(os.path.expanduser(glob)) for glob in globs]
    return lambda path: any(is_within(path, each) for each in named) or ("/.git/" not in path and matches(path, root))


def plan_digest(plans: Sequence[UndoPlan]) -> str:
    """Two plans with one digest replace the same contents by the same contents."""

    def content(version: Version) -> object:
        return version.kind, version.mode, version.label, version.blob or version.stamp

    steps = [(each.path, content(each.now), content(each.wanted), each.moved_to) for one in plans for each in one.steps]
    return hashlib.sha256(ascii(steps).encode()).hexdigest()


def undo(engine: Engine, chosen: UndoPlan, by: str, masker: Masker) -> KeptCall:
    """Carries out the plan, and writes what was done to the audit log."""
    with snapshots_of(engine.policy, chosen.calls[-1]) as project:
        call = begin_undo(project, chosen, by)
    with snapshots_of(engine.policy, call) as project:
        carry_out(project, chosen, call)
    if files := [masker.text(planned_step(step, chosen).path) for step in chosen.steps]:  # Else every step failed.
        done = {"files": files[:_FILES_IN_AUDIT_LOG], "calls": [each.id for each in calls_taken_back(chosen)]}
        more = {"more_files": len(files) - _FILES_IN_AUDIT_LOG} if files[_FILES_IN_AUDIT_LOG:] else {}
        event = Event(event="on_approval", run_id=call.run_id, arguments=done | more)
        AuditLog(engine.store).record_alone(plain_record(event, engine.clock(), by=by, code=CHANGES_UNDONE))
    return call


def store_usage(policy: Policy) -> StoreUsage:
    from goppi.files.survey import Survey

    limits, root = snapshot_limits(policy), str(policy.root)
    usage = StoreUsage(
        str(policy.snapshot_folder), 0, limits.total_bytes, limits.file_bytes, limits.seconds / 86_400, []
    )
    try:
        with _vault(policy) as vault:
            usage.bytes = vault.used_bytes() + vault.shelf.used_bytes() if vault.shelf else 0
    except GoppiError as error:
        usage.error = str(error)
    if is_within(home := os.path.realpath(os.path.expanduser("~")), root):
        usage.not_covered = [f"{root}/"]
        return usage
    survey = Survey(root, [str(folder) for folder in (policy.runs, policy.state) if folder], home)
    survey.run()
    large = (path for path in survey.found if os.path.isfile(path) and os.lstat(path).st_size > limits.file_bytes)
    usage.not_covered = sorted([*large, *(f"{folder.removesuffix('/*')}/" for folder in survey.uncovered)])
    return usage


def prune_snapshots(policy: Policy, *, everything: bool, dry_run: bool) -> int:
    """Removes those that have expired, or all. Returns the bytes that were in use."""
    folder, shelf = policy.snapshot_folder, Shelf(str(policy.snapshot_folder))
    size = sum(path.stat().st_size for path in folder.glob("store.sqlite*")) + shelf.used_bytes()
    if size and not dry_run:
        try:
            with _vault(policy) as vault:
                vault.sweep(math.inf) if everything else vault.sweep_if_due()
        except GoppiError:
            for path in folder.glob("store.sqlite*") if everything else ():
                path.unlink()
            shelf.sweep((), math.inf) if everything else None
    return size
