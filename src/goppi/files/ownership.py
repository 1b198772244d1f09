"""Decides which call made a change, and whose work the changed files now are."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache

from goppi.core.patterns import is_glob, is_within
from goppi.files.lost_work import is_mostly_gone, lost_work
from goppi.files.repository import Repository, committed_version
from goppi.files.survey import is_uncovered
from goppi.files.tree import ProjectTree
from goppi.files.versions import Alteration, Certainty, KeptCall, Version

_SECONDS_OF_A_CALL = 900
"""A call that has been open for longer has probably ended without a word."""
_BACKGROUND_SECONDS = 3600
"""For so long, work that goes between calls may be the doing of a process that a call left running."""
_MOST_COMMITS = 1000


def names(patterns: Sequence[bytes], path: str) -> bool:
    for pattern in map(os.fsdecode, patterns):
        if is_within(path, pattern) or (
            is_glob(pattern) and (fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}/*"))
        ):
            return True
    return False


def attribute(
    tree: ProjectTree, found: list[Alteration], running: list[KeptCall], ending: KeptCall | None, is_late: bool
) -> None:
    """Stores the changes with their calls. Those that no call can have made are the person's, and are not stored.

    It `is_late` when the person may have been at work since the running calls began.
    """
    ending = next((call for call in running if ending and call.number == ending.number), None)
    restored = {os.fsdecode(path): call for call in running for path in call.files}
    background = [call for call in running if call.is_background and time.time() - call.started < _BACKGROUND_SECONDS]
    lost = {each.path for each in lost_work(tree, found)} if background and not restored else set()
    beside = _lost_beside(tree, found, running)
    by_call: dict[int, list[Alteration]] = defaultdict(list)
    for each in found:
        call, each.certainty = _maker(tree, each, running, ending, is_late, each.path in beside)
        if each.path in beside and each.certainty == "uncertain" and each.after.is_unsaved:
            each.certainty = "doubtful"
        if call and call is not ending and each.certainty == "doubtful" and not is_late:
            each.awaits_result = not _is_shared(call, running)
        if not call and each.path in lost:
            call = background[-1]
        if each.path in restored:
            call, each.certainty = restored[each.path], "named" if restored[each.path] is ending else "doubtful"
        if call:
            by_call[call.number].append(each)
    for call in running:
        if alterations := by_call.get(call.number):
            tree.vault.add_alterations(call, _settle(tree, call, alterations))


def _lost_beside(tree: ProjectTree, found: list[Alteration], running: list[KeptCall]) -> set[str]:
    """Others are at work in a monorepo's other folders, so there only a loss is put down to a program of this one."""
    first = next((call for call in running if call.runs_programs), None)
    paths = {each.path for each in found if each.before.is_unsaved and not is_within(each.path, tree.root)}
    if not (first and paths) or tree.survey.top == tree.root:
        return set()
    others = [call for call in tree.vault.calls_beside(first) if call.started > first.started - _SECONDS_OF_A_CALL]
    busy = {os.fsdecode(call.root) for call in others}
    return {
        each.path
        for each in lost_work(tree, found)
        if each.path in paths and is_within(each.path, tree.survey.top)
        if not any(is_within(each.path, root) for root in busy)
    }


def _maker(
    tree: ProjectTree,
    change: Alteration,
    running: list[KeptCall],
    ending: KeptCall | None,
    is_late: bool,
    is_lost_beside: bool,
) -> tuple[KeptCall | None, Certainty]:
    is_of_git = change.kind not in ("file", "folder")
    candidates = [*([ending] if ending else []), *(call for call in reversed(running) if call is not ending)]
    for call in candidates:
        is_on_the_way = change.kind == "folder" and any(
            is_within(os.fsdecode(each), change.path) for each in call.named
        )
        if not is_of_git and (is_on_the_way or names(call.named, change.path)):
            is_stale = call is not ending and (is_late or time.time() - call.started > _SECONDS_OF_A_CALL)
            return call, "doubtful" if is_stale and not _is_foretold(call, change.after) else "named"
    if not (is_of_git or is_lost_beside or is_within(change.path, tree.root)):
        return None, "doubtful"
    others = [call for call in candidates if call is not ending and call.is_opaque]
    if ending and ending.is_opaque:
        return ending, "doubtful" if _is_shared(ending, running) else "uncertain"
    return (others[0] if others else None if not ending or ending.is_undo else ending), "doubtful"


def _is_shared(call: KeptCall, running: list[KeptCall]) -> bool:
    """Whether another run's program may have been writing too."""
    return any(
        each.is_opaque and each.run_id != call.run_id and time.time() - each.started < _SECONDS_OF_A_CALL
        for each in running
    )


def _is_foretold(call: KeptCall, after: Version) -> bool:
    """The file holds what the call said it would write, or else nothing that could be someone's newer work."""
    return after.exists and after.kind == "file" and (after.blob in call.foretold or bool(after.committed))


def _settle(tree: ProjectTree, call: KeptCall, alterations: list[Alteration]) -> list[Alteration]:
    """Gives each new version its owner. Returns the changes, without files that have only come into view."""
    left = [each.before for each in alterations if each.before.exists and each.kind == "file"]
    by_blob = {each.blob: each for each in sorted(left, key=_is_persons) if each.blob and each.size}
    by_inode = {each.stamp[3]: each for each in left if each.stamp and (each.is_unsaved or not each.blob)}
    edits = {each.before.blob: each for each in alterations if each.before.blob and each.after.kind == "file"}
    committed = {each.committed for each in left}
    moves_persons = bool(call.moves_to) and any(map(_is_persons, left))
    spelt_out, kept = {*call.named, *call.files}, []
    for change in alterations:
        before, after = change.before, change.after
        if after.kind == "file" and after.exists:
            source = by_blob.get(after.blob) or _moved_and_edited(tree, change, by_inode)
            is_moved = source is not None or after.blob in committed
            if not before.exists and not is_moved and after.stamp and _is_older(after.stamp[2], call):
                if not names(call.moves_to, change.path):
                    continue
            if not before.exists and not is_moved and os.fsencode(change.path) not in spelt_out:
                if tree.was_uncovered and is_uncovered(change.path, tree.was_uncovered):
                    change.certainty, change.awaits_result = "doubtful", False  # It may have been there all along.
            _own(tree, call, change, source, is_moved, moves_persons)
            if not before.exists and change.certainty != "doubtful" and _is_backup(tree, change, edits.get(after.blob)):
                after.owner, after.was_moved = call.run_id, False
        elif after.exists and change.certainty != "doubtful":
            after.owner, after.turn = call.run_id if not before.exists else before.owner, call.turn
        kept.append(change)
    _settle_merge(tree, call, kept)
    _settle_commits(tree, call, kept)
    tree.vault.note_owners(left)
    for change in kept:
        if change.path in tree.items:
            tree.put(change.path, change.after)
    return kept


def _moved_and_edited(tree: ProjectTree, change: Alteration, by_inode: dict[int, Version]) -> Version | None:
    """A deleted file's inode is often given to the next new one, so the content has to agree too."""
    source = by_inode.get(change.after.stamp[3]) if change.after.stamp else None
    if source is None or source is change.before:
        return source
    return None if is_mostly_gone(tree, Alteration(change.path, source, change.after)) else source


def _is_backup(tree: ProjectTree, new: Alteration, edit: Alteration | None) -> bool:
    """As `sed -i.bak` leaves one: the work itself is still in its place."""
    return bool(edit and edit.after.exists and new.path.startswith(edit.path) and not is_mostly_gone(tree, edit))


def _own(
    tree: ProjectTree, call: KeptCall, change: Alteration, source: Version | None, is_moved: bool, moves_persons: bool
) -> None:
    before, after = change.before, change.after
    is_target = names(call.moves_to, change.path)
    former = tree.vault.former_owners(after.blob) if change.certainty != "named" and after.blob else []
    # An old file under a new name has come from somewhere, unless the call's words unpack or copy it.
    is_brought = not before.exists and not is_moved and bool(after.stamp) and _is_older(after.stamp[1], call)
    if is_brought and call.runs_programs and change.certainty != "named":
        change.certainty, change.awaits_result = "doubtful", False
    after.owner, after.turn = None, call.turn
    if (source and _is_persons(source) and source is not before) or (is_target and moves_persons and not source):
        after.was_moved = True
    elif _is_persons(before):
        after.was_moved = before.was_moved
    elif source and source.is_unsaved and source is not before:
        after.owner, after.turn = source.owner, source.turn
    elif is_brought and is_target:
        after.was_moved = True
    elif change.certainty == "doubtful" or None in former or (is_brought and call.runs_programs):
        return
    elif before.is_unsaved:
        after.owner = before.owner if before.owner == call.run_id else None
    elif change.certainty == "named" or not before.exists or call.run_id in former:
        after.owner = call.run_id


def _settle_merge(tree: ProjectTree, call: KeptCall, alterations: list[Alteration]) -> None:
    """What git wrote for the call's merge is made of commits, so it is nobody else's work. A stash's content may be."""
    if any(each.kind == "stash" for each in alterations):
        return
    merged_files = cache(Repository.merged_files)
    for change in alterations:
        if change.certainty == "uncertain" and change.before.committed and _is_persons(change.after):
            repository = tree.survey.repository_of(change.path)
            if repository and committed_version(merged_files(repository).get(change.path)).is_same(change.after):
                change.after.owner = call.run_id


def _settle_commits(tree: ProjectTree, call: KeptCall, alterations: list[Alteration]) -> None:
    """New commits and stashes are the run's, unless the person's edits or commits have gone into them."""
    moved = [each for each in alterations if each.kind in ("head", "branch", "stash") and each.after.exists]
    took_persons = any(_is_persons(each.before) and each.kind == "file" for each in alterations) or bool(
        tree.newly_committed
    )
    own = tree.vault.commits_of(call.run_id) if moved else {}
    for change in moved:
        repository = tree.survey.repository_of(change.path) or tree.survey.repository_of(tree.root)
        if took_persons or change.certainty == "doubtful" or not repository:
            change.after.owner = None
            continue
        old = {each.before.blob for each in alterations if each.kind in ("head", "branch", "stash")}
        old |= {
            each.blob
            for path, each in repository.items.items()
            if all(path != one.path for one in moved) and each.kind != "staged"
        }
        known = [blob for blob in old if blob]
        limit = f"--max-count={_MOST_COMMITS}"
        others = [change.after.blob, "--remotes"]
        dropped = repository.ask("rev-list", limit, change.before.blob, "--not", *others) if change.before.blob else ""
        is_rewrite = change.kind == "branch" or change.before.label == change.after.label
        if not is_rewrite or all(commit in own for commit in dropped.split()):
            new = repository.ask("rev-list", limit, "--ignore-missing", change.after.blob, "--not", "--remotes", *known)
            tree.vault.add_commits(call, new.split())


def _is_persons(version: Version) -> bool:
    return version.is_unsaved and version.owner is None


def _is_older(nanoseconds: int, call: KeptCall) -> bool:
    """The kernel's clock for files lags a little, and some file systems count in whole seconds."""
    return nanoseconds / 1e9 < call.started - (0.02 if nanoseconds % 10**9 else 2)
