"""Blanks a skill in the git repositories of a copied folder, where `git diff` or `git log -p` would still show it.

Replacement refs do that. Rewriting the history would change the commits' ids, which a case may be about.
"""

import os
import posixpath
import re
from collections.abc import Collection, Iterator

from goppi.core.skills import EVALS_FOLDER
from goppi.files.listing import git
from goppi.workspace.frontmatter import split_frontmatter

Blobs = dict[str, list[str]]
"""By the repository's own folder, relative to the work directory."""

_HERE = ("--git-dir=.", "-c", f"core.hooksPath={os.devnull}")
_CHANGED_FILE = re.compile(rb":\d+ 100\d+ \w+ (\w+) \w+\0([^\0]+)\0")
_STAGED_FILE = re.compile(rb"100\d+ (\w+) \d\t([^\0]+)\0")


def skill_blobs(workdir: str, names: Collection[str]) -> Blobs:
    """Every version of every file of the skills with these names, unless another file has had the same content."""
    found = {folder: _blobs_in(os.path.join(workdir, folder), names) for folder in _repositories(workdir)}
    return {folder: blobs for folder, blobs in found.items() if blobs}


def blank(workdir: str, blobs: Blobs) -> None:
    for name, hidden in blobs.items():
        folder = os.path.join(workdir, name)
        empty = git(folder, *_HERE, "hash-object", "-w", "--stdin").decode().strip()
        updates = "".join(f"update refs/replace/{blob} {empty}\n" for blob in hidden if blob != empty)
        git(folder, *_HERE, "update-ref", "--stdin", stdin=updates.encode())


def _repositories(workdir: str) -> Iterator[str]:
    """Those of submodules too, which lie inside their parent's."""
    for folder, folders, files in os.walk(workdir):
        if "HEAD" in files and {"objects", "refs"} <= set(folders):
            yield os.path.relpath(folder, workdir)
            folders[:] = {"modules"} & set(folders)


def _blobs_in(repository: str, names: Collection[str]) -> list[str]:
    commits = git(repository, *_HERE, "rev-list", "--all", "--reflog")
    changes = git(repository, *_HERE, "diff-tree", "--stdin", "--root", "-r", "-m", "-z", stdin=commits)
    listed = _CHANGED_FILE.findall(changes) + _STAGED_FILE.findall(git(repository, *_HERE, "ls-files", "-s", "-z"))
    files = {(blob.decode(), os.fsdecode(path)) for blob, path in listed}
    starts: set[str] = set()
    for blob, path in files:
        folder, name = posixpath.split(path)
        if name.lower() == "skill.md" and (posixpath.basename(folder) in names or _name_in(repository, blob) in names):
            starts.update([f"{folder}/"] if folder else [name, f"{EVALS_FOLDER}/"])
    own = {(blob, path) for blob, path in files if path.startswith(tuple(starts))}
    return sorted({blob for blob, _ in own} - {blob for blob, _ in files - own})


def _name_in(repository: str, blob: str) -> str | None:
    text = git(repository, *_HERE, "cat-file", "blob", blob).decode("utf-8-sig", errors="replace")
    return split_frontmatter(text.replace("\r\n", "\n")).text("name")
