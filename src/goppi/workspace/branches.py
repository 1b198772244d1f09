"""Tells when a git branch is from before the policy, or before a part of it."""

import contextlib
from pathlib import Path

from goppi.files.listing import GitError, git, split_names

_PARTS = ("hooks", "provider-adapters/*/hook.sh")
_LIKELY_HOLDERS = ("origin/HEAD", "main", "master", "@{-1}")


def left_behind(workspace: Path) -> tuple[str, list[str]] | None:
    """A branch that has gained policy files since this one parted from it, and those that are missing here."""
    project, paths = workspace.parent, [f"{workspace.name}/{part}" for part in _PARTS]
    for branch in _LIKELY_HOLDERS:
        with contextlib.suppress(GitError):
            gained = _gained(project, branch, paths)
            if missing := [name for name in gained if not (project / name).exists()]:
                name = git(project, "rev-parse", "--abbrev-ref", branch).decode(errors="replace").strip()
                return name or branch, missing
    return None


def _gained(project: Path, branch: str, paths: list[str]) -> list[str]:
    def added(*revisions: str) -> list[str]:
        options = ("-z", "--name-only", "--relative", "--diff-filter=A", "--no-ext-diff")
        return split_names(git(project, "diff", *options, *revisions, "--", *paths))

    try:
        return added(f"HEAD...{branch}")
    except GitError:  # An orphan shares no commit with it. A shallow clone may not know.
        git(project, "rev-parse", "--verify", branch)
        if git(project, "rev-parse", "--is-shallow-repository").strip() == b"true":
            raise
        return added(git(project, "hash-object", "-t", "tree", "--stdin").decode().strip(), branch)


def drops_policy(workspace: Path, revision: str | None) -> bool:
    """Whether checking out `revision` takes all the committed hooks off the disk. None is an empty branch."""

    def files_at(name: str) -> bytes:
        return git(workspace, "ls-tree", "--name-only", "--end-of-options", name, "hooks", "provider-adapters")

    with contextlib.suppress(GitError):
        if not files_at("HEAD"):
            return False
        if revision is None:
            return True
        with contextlib.suppress(GitError):
            return not files_at(revision)
        # Given the name of a remote's branch, git makes a local one from it.
        remote = git(workspace, "for-each-ref", "--count=1", "--format=%(objectname)", f"refs/remotes/*/{revision}")
        return bool(remote) and not files_at(remote.decode().strip())
    return False
