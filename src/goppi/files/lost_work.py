"""Finds, among a call's changes, the person's work of which most is gone."""

import os
from collections import Counter

from goppi.files import kinds
from goppi.files.tree import ProjectTree
from goppi.files.versions import Alteration

_MOST_COMPARED = 200


def lost_work(tree: ProjectTree, alterations: list[Alteration]) -> list[Alteration]:
    """What has been moved, committed or stashed is not lost."""
    contents = {each.after.blob for each in alterations} - {""}
    moved = {each.after.stamp[3:] for each in alterations if each.after.was_moved and not each.before.exists} - {()}
    lost = [
        each
        for each in alterations
        if each.kind == "file" and each.before.owner is None and tree.is_worth_telling(each.path, each.before)
        if each.before.blob not in contents and each.before.stamp[3:] not in moved
    ]
    first, rest = [each for each in lost[:_MOST_COMPARED] if is_mostly_gone(tree, each)], lost[_MOST_COMPARED:]
    has_stored = any(each.kind in ("stash", "branch") and each.after.exists for each in alterations)
    if has_stored and (repository := tree.survey.repository_of(tree.root)):
        first = [each for each in first if not repository.ask("cat-file", "-t", each.before.blob)]
        rest = rest if first else []
    # A stash that goes while files change has been applied.
    is_dropping = all(each.kind == "stash" for each in alterations)
    stashes = [each for each in alterations if is_dropping and each.before.exists and not each.before.owner]
    history = [each for each in alterations if each.path == f"{tree.root}/.git/HEAD" and not each.after.exists]
    unseen = [each for each in alterations if each.path in tree.was_uncovered and not each.after.exists]
    return history + unseen + first + [each for each in rest if not each.after.exists] + stashes


def is_mostly_gone(tree: ProjectTree, change: Alteration) -> bool:
    before, after = change.before, change.after
    if not after.exists:
        return not (kinds.is_database(change.path) and change.path.endswith(("-wal", "-shm", "-journal", ".wal")))
    if after.committed:
        return True
    if before.samples and after.samples:
        alike = sum(one == other for one, other in zip(before.samples, after.samples, strict=False))
        return after.size * 2 < before.size or alike * 2 < len(before.samples)
    old, new = tree.vault.content(before.blob), tree.vault.content(after.blob)
    if old is None or new is None or b"\0" in old[:8000]:
        return after.size * 2 < before.size
    theirs, left = lines_of(old), lines_of(new)
    if not theirs - left:
        return False
    theirs -= committed_lines(tree, change.path)
    gone = theirs - left
    if gone.total() * 2 <= theirs.total():
        return False
    # Word by word, since renaming something on every line takes nothing away.
    words = Counter(word for line in gone.elements() for word in line.split())
    fresh = Counter(word for line in (left - lines_of(old)).elements() for word in line.split())
    return (words - fresh).total() * 2 > words.total()


def lines_of(content: bytes) -> Counter[bytes]:
    return Counter(filter(None, map(bytes.strip, content.splitlines())))


def committed_lines(tree: ProjectTree, path: str) -> Counter[bytes]:
    about, repository = tree.survey.committed(path), tree.survey.repository_of(path)
    return lines_of(os.fsencode(repository.ask("cat-file", "blob", about.split()[2])) if about and repository else b"")
