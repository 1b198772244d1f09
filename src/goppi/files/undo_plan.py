"""Works out what an undo would put back, and what it has to leave."""

import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec import Struct

from goppi.core.patterns import is_within
from goppi.files import kinds
from goppi.files.large_files import LargeFiles
from goppi.files.repository import Repository
from goppi.files.shelf import is_as, is_same_file
from goppi.files.snapshots import ProjectSnapshots
from goppi.files.versions import Alteration, ItemKind, KeptCall, Version


class Restoration(Struct):
    path: str
    now: Version
    wanted: Version
    is_uncertain: bool = False
    """The call's words did not name it, so an editor or a server may have made the change."""
    note: str = ""
    left_because: str = ""
    yields_to_force: bool = False
    """It is left, and would not be with `force`."""
    moved_to: str = ""
    """Where a file that is too large to copy lies now, untouched."""
    is_last_state: bool = False
    """Only a link to the file was kept, and a write has reached it."""

    @property
    def kind(self) -> ItemKind:
        return (self.wanted if self.wanted.exists else self.now).kind


class UndoPlan(Struct):
    calls: list[KeptCall]
    steps: list[Restoration] = []
    left: list[Restoration] = []
    commands: list[str] = []
    """What would take back the rest: goppi moves no HEAD and touches no remote."""


def plan_undo(
    project: ProjectSnapshots, calls: list[KeptCall], is_wanted: Callable[[str], bool], *, force: bool
) -> UndoPlan:
    """Undos among `calls` only link the other calls' changes, unless there is no other."""
    history: dict[str, list[tuple[KeptCall, Alteration]]] = defaultdict(list)
    is_redo = all(call.is_undo for call in calls)
    for call in calls:
        for change in project.vault.alterations(call):
            if is_wanted(change.path) and (is_redo or not call.is_undo or change.path in history):
                history[change.path].append((call, change))
    on_disk = [path for path, changes in history.items() if changes[0][1].kind in ("file", "folder")]
    project.catch_up(exactly=on_disk, thoroughly=True, is_late=True)
    plan = UndoPlan(calls)
    steps = [_step(path, changes, project.tree.version(path), force) for path, changes in sorted(history.items())]
    for step in _with_moves(steps):
        if step.kind == "remote":
            plan.commands.append(step.wanted.label)
        elif step.now.is_same(step.wanted) or (step.kind in ("stash", "staged") and not step.wanted.exists):
            continue
        elif step.kind == "head":
            plan.commands += _moving_head(step, project.root) if step.wanted.blob else []
        elif step.kind != "branch" or not _is_checked_out(step):
            step.left_because = step.left_because or _obstacle(project, step, force)
            step.yields_to_force = bool(step.left_because) and not _obstacle(project, step, force=True)
            is_quiet = step.kind == "folder" and not step.wanted.exists
            (plan.steps if not step.left_because else [] if is_quiet else plan.left).append(step)
    removed = {step.path for step in plan.steps}
    for step in [step for step in plan.steps if step.kind in ("file", "folder")]:
        if (link := link_above(step.path)) and link not in removed:
            step.left_because = "a folder above it is now a link"
            plan.left.append(step)
    plan.steps = [step for step in plan.steps if not step.left_because and not _stays_filled(step, removed)]
    return plan


def _with_moves(steps: list[Restoration]) -> list[Restoration]:
    """A file of which there is no copy is moved back."""
    new = (step for step in steps if not (step.wanted.exists or step.left_because) and step.now.stamp)
    by_inode = {step.now.stamp[3]: step for step in new if not step.now.is_kept}
    for step in steps:
        moved = by_inode.get(step.wanted.stamp[3]) if step.wanted.stamp and not step.wanted.is_kept else None
        if moved and moved.now.is_same(step.wanted) and not (step.left_because or step.now.exists):
            step.moved_to, moved.moved_to = moved.path, moved.path
    return steps


def _step(path: str, changes: Sequence[tuple[KeptCall, Alteration]], now: Version, force: bool) -> Restoration:
    """Goes back through the changes for as long as each began where the one before had ended."""
    step = Restoration(path, now, changes[0][1].before, any(each.certainty != "named" for _, each in changes))
    if force or now.is_same(step.wanted):
        return step
    reached = now
    for call, change in reversed(changes):
        if call.is_undo and not reached.is_same(change.after):
            continue
        is_foreign = change.certainty == "doubtful" and change.after.exists and not call.is_undo
        if is_foreign or not reached.is_same(change.after):
            why = "someone else may have made this change" if is_foreign else "it has been changed since"
            if reached.is_same(now) or (call is changes[-1][0]):
                step.left_because = why
            else:
                step.wanted, step.note = reached, "only as far as someone else's edit"
            break
        reached = change.before
    return step


def _obstacle(project: ProjectSnapshots, step: Restoration, force: bool) -> str:
    wanted, now = step.wanted, step.now
    if step.moved_to:
        return ""
    if wanted.is_unsaved and not project.vault.has(wanted.blob):
        entry = project.vault.shelf and project.vault.shelf.find(project.root, wanted)
        if not entry or is_same_file(entry, step.path):
            return "there is no copy of it"
        if not is_as(entry, wanted):
            step.is_last_state = True
            if not force:
                return "it was written to before it went. --force brings it back as it last stood"
    if force or step.kind != "file":
        return ""
    if now.is_unsaved and not now.is_kept:
        would_stay = now.owner is None or now.size <= project.vault.room_on_shelf()
        if not (would_stay and LargeFiles(project.tree).keep(step.path)):
            return "what is there now is too large to copy"
    return "the database is open" if kinds.is_database(step.path) and _is_open(step.path) else ""


def _is_open(database: str) -> bool:
    import psutil

    for suffix in ("-wal", "-shm", "-journal", ".wal"):
        database = database.removesuffix(suffix)
    processes = psutil.process_iter(["open_files"])
    return any(file.path == database for each in processes for file in each.info["open_files"] or ())


def _stays_filled(step: Restoration, removed: set[str]) -> bool:
    """A folder that the run made stays while it holds what the undo does not remove."""
    if step.kind != "folder" or step.wanted.exists:
        return False
    return any(
        f"{folder}/{name}" not in removed for folder, inner, files in os.walk(step.path) for name in inner + files
    )


def link_above(path: str) -> str | None:
    folder = os.path.dirname(path)
    if os.path.realpath(folder) == folder:
        return None
    return link_above(folder) or folder


def split_item(path: str) -> tuple[str, str]:
    """The repository's top folder and the name, for an item of git's state."""
    top, _, name = path.rpartition("/.git/")
    return top, name


def _is_checked_out(step: Restoration) -> bool:
    top, name = split_item(step.path)
    repository = Repository.at(top) if step.now.exists else None
    return bool(repository and f"branch {name}" in repository.ask("worktree", "list", "--porcelain").split("\n"))


def _moving_head(step: Restoration, root: str) -> list[str]:
    top = split_item(step.path)[0]
    git = "git" if is_within(root, top) else f"git -C {shlex.quote(top)}"
    reset = f"{git} reset -q {step.wanted.blob[:12]}"
    if step.wanted.label == step.now.label:
        return [reset]
    if step.wanted.label == "(detached)":
        return [f"{git} update-ref --no-deref HEAD {step.wanted.blob[:12]} && {reset}"]
    return [f"{git} symbolic-ref HEAD {shlex.quote(f'refs/heads/{step.wanted.label}')} && {reset}"]
