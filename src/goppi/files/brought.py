"""Tells what a pull, a merge, a rebase or a checkout brought from what the session committed itself."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence

from goppi.files.listing import GitError, git, split_names

_MAKES_A_COMMIT = re.compile(
    r"commit|cherry-pick(?!: fast)|revert|am\b|[^:]*\((?:pick|squash|fixup|reword|edit|continue)\)|[^:]*: Merge made"
)
_MOST_ENTRIES = "--max-count=2000"


def brought_by_git(root: str, old: str, new: str, old_tips: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """The files that others' commits changed as HEAD went from `old` to `new`, with their blobs before and after."""
    own = own_commits(root, [old, new], old_tips)
    earlier = _bases(old, own)
    for base in (each for each in _bases(new, own) if each not in earlier and earlier):
        common = _merge_base(root, old, base)
        if common == base and not _has_switched_branch(root):
            continue  # Going back in history undoes work, and brings nobody's.
        start = common if common and _merge_base(root, earlier[0], new) == earlier[0] else earlier[0]
        options = ("-r", "-z", "--no-renames", "--relative", "--no-abbrev")
        fields = split_names(git(root, "diff-tree", *options, (_bases(start, own) or [start])[0], base))
        for about, name in zip(fields[::2], fields[1::2], strict=True):
            before, after = (blob if blob.strip("0") else "" for blob in about.split()[2:4])
            if name.isprintable() and "160000" not in about.lstrip(":").split()[:2]:
                yield name, before, after


def _lines(root: str, *arguments: str) -> list[str]:
    return os.fsdecode(git(root, *arguments)).splitlines()


def own_commits(root: str, heads: Sequence[str], old_tips: Sequence[str]) -> dict[str, list[str]]:
    """Those made in this repository since the session began, with their parents."""
    asked = "".join([*(f"{each}\n" for each in heads), *(f"^{each}\n" for each in old_tips)]).encode()
    listed = git(root, "rev-list", "--parents", "--ignore-missing", "--stdin", stdin=asked).decode().splitlines()
    entries = _lines(root, "log", "-g", "--all", "--no-show-signature", _MOST_ENTRIES, "--format=%H %gs")
    made = {commit for commit, _, said in (each.partition(" ") for each in entries) if _MAKES_A_COMMIT.match(said)}
    return {commit: parents for commit, *parents in map(str.split, listed) if commit in made}


def _bases(head: str, own: dict[str, list[str]]) -> list[str]:
    """The commits of others on which the session's stand."""
    pending, reached = [head], dict[str, None]()
    while pending:
        if (commit := pending.pop()) not in reached:
            reached[commit] = None
            pending += reversed(own.get(commit, ()))
    return [commit for commit in reached if commit not in own]


def _merge_base(root: str, one: str, other: str) -> str:
    with contextlib.suppress(GitError):
        return _lines(root, "merge-base", one, other)[0]
    return ""


def _has_switched_branch(root: str) -> bool:
    last = _lines(root, "log", "-g", "--no-show-signature", "--max-count=5", "--format=%gs", "HEAD", "--")
    return next((each for each in last if each.startswith(("checkout", "reset"))), "").startswith("checkout")
