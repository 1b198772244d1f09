"""`workdir: {git: REF}`: the project as it is at a ref, as a repository of one commit with none of the answers."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from goppi.core.errors import UsageError
from goppi.core.patterns import is_within
from goppi.core.recordings import RECORDING_SUFFIX
from goppi.core.spec import fingerprint
from goppi.files.listing import GitError, git

_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")
_NO_USER_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "goppi"), ("EMAIL", "goppi@localhost"))
}


class GitTree(Struct, frozen=True):
    project: Path
    entries: bytes
    """As `git ls-tree -z` lists them, from the project root."""
    version: str
    """Of the content, so a commit that changes only the workspace leaves it as it is."""


def read_tree(project: Path, ref: str, left_out: Sequence[str]) -> GitTree:
    try:
        listed = git(project, "ls-tree", "-r", "-z", "--end-of-options", ref)
    except GitError as error:
        raise UsageError(
            f"git cannot read '{ref}' in {project} ({str(error).removeprefix('fatal: ')}). "
            "Name a branch, tag or commit that this clone has."
        ) from None
    entries = b"".join(
        entry + b"\0"
        for entry in listed.split(b"\0")[:-1]
        if not entry.endswith(RECORDING_SUFFIX.encode())
        if not any(is_within(os.fsdecode(entry.partition(b"\t")[2]), folder) for folder in left_out)
    )
    if not entries:
        raise UsageError(f"'{ref}' has no files in {project}, apart from the workspace. Commit some, or use 'files'.")
    return GitTree(project, entries, fingerprint(entries))


def check_out(tree: GitTree, folder: str) -> None:
    """Through an index of its own. `git archive` would drop what is marked export-ignore, which tests often are."""
    repository = os.fsdecode(git(tree.project, "rev-parse", "--absolute-git-dir")).rstrip("\n")
    with tempfile.TemporaryDirectory(prefix="goppi-index-") as scratch:
        variables = {"GIT_DIR": repository, "GIT_WORK_TREE": folder, "GIT_INDEX_FILE": f"{scratch}/index"}
        options = (*_NO_HOOKS, "-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")
        git(folder, *options, "update-index", "-z", "--index-info", stdin=tree.entries, env=variables)
        git(folder, *options, "checkout-index", "--all", env=variables)


def commit_all(folder: str) -> None:
    for arguments in (
        ("init", "--quiet", "--template=", "--initial-branch=main"),
        ("add", "--all", "--force"),
        ("-c", "maintenance.auto=false", "commit", "--quiet", "--allow-empty", "--message=Initial commit"),
        ("repack", "-adq"),  # One file to copy for each trial, in place of one for each object.
    ):
        git(folder, *arguments, env=_NO_USER_SETTINGS | _IDENTITY)
