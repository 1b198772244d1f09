"""The branches that a session has committed to, pushed and then left, so that their files are no longer on disk."""

import os
from collections.abc import Collection, Sequence

from goppi.files.brought import own_commits
from goppi.files.listing import GitError, git, split_names


def left_branches(root: str, pushed: Collection[str]) -> dict[str, str]:
    """Of these branches at any remote, those that no worktree is on and HEAD has not merged, with their commits."""
    form, refs = "--format=%(objectname) %(refname:lstrip=2)", [f"refs/remotes/*/{name}" for name in pushed]
    try:
        listed = git(root, "for-each-ref", form, "--no-merged=HEAD", *refs) if refs else b""
        lines = os.fsdecode(git(root, "worktree", "list", "--porcelain")).splitlines() if listed else []
    except GitError:  # There is no repository, or no commit yet.
        return {}
    in_use = {line.removeprefix("branch refs/heads/") for line in lines}
    found = map(str.split, os.fsdecode(listed).splitlines())
    return {name: tip for tip, name in found if name.partition("/")[2] not in in_use}


def own_changes(root: str, tip: str, old_tips: Sequence[str]) -> dict[str, str]:
    """The files that the session's commits on a branch change, each with its blob before the first of them."""
    commits = "".join(f"{each}\n" for each in own_commits(root, [tip], old_tips)).encode()
    options = ("--stdin", "--no-commit-id", "-r", "-z", "--no-renames", "--relative", "--no-abbrev")
    fields = split_names(git(root, "diff-tree", *options, stdin=commits))
    blobs = zip(fields[1::2], (about.split()[2] for about in fields[::2]), strict=True)
    return {name: blob if blob.strip("0") else "" for name, blob in blobs}  # The oldest commit comes last.
