"""The branches that a session has committed to, pushed and then left, so that their files are no longer on disk."""

import contextlib
import os
from collections.abc import Collection, Sequence

from goppi.files.brought import makes_a_commit, own_commits
from goppi.files.listing import GitError, git, split_names


def commits_made(reflog: str, start: int) -> set[str]:
    """In one worktree, since its HEAD's log had this many bytes."""
    with contextlib.suppress(OSError), open(reflog, "rb") as file:
        file.seek(start)
        entries = (os.fsdecode(line).partition("\t") for line in file)
        return {commit for about, _, said in entries if makes_a_commit(said) for commit in about.split()[1:2]}
    return set()


def pushed_and_left(root: str, commits: Collection[str]) -> dict[str, str]:
    """The remote branches that end in one of these commits, and that no worktree is on or has merged."""
    try:
        form = "--format=%(objectname) %(refname:lstrip=2) %(symref)"
        pointing = [f"--points-at={each}" for each in commits]
        listed = git(root, "for-each-ref", form, "--no-merged=HEAD", *pointing, "refs/remotes") if commits else b""
        lines = os.fsdecode(git(root, "worktree", "list", "--porcelain")).splitlines() if listed else []
    except GitError:  # HEAD has no commit yet.
        return {}
    in_use = {line.removeprefix("branch refs/heads/") for line in lines}
    refs = (line.split() for line in os.fsdecode(listed).splitlines())
    return {name: tip for tip, name, *link in refs if not link and name.partition("/")[2] not in in_use}


def own_changes(root: str, tip: str, old_tips: Sequence[str]) -> dict[str, str]:
    """The files that the session's commits on a branch change, each with its blob before the first of them."""
    commits = "".join(f"{each}\n" for each in own_commits(root, [tip], old_tips)).encode()
    options = ("--stdin", "--no-commit-id", "-r", "-z", "--no-renames", "--relative", "--no-abbrev")
    fields = split_names(git(root, "diff-tree", *options, stdin=commits))
    blobs = zip(fields[1::2], (about.split()[2] for about in fields[::2]), strict=True)
    return {name: blob if blob.strip("0") else "" for name, blob in blobs}  # The oldest commit comes last.
