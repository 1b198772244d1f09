"""A project's git worktrees and how their HEADs have moved, read without starting git."""

import contextlib
import os
from pathlib import Path

from msgspec import Struct

from goppi.system.files import repository_top

_MARK_BYTES = 400


class HeadMove(Struct, frozen=True):
    old: str
    new: str
    action: str
    """As the reflog has it: `commit`, `commit (amend)`, `pull`, `checkout`."""


def git_folder_of(root: str) -> tuple[Path, Path] | None:
    """The top of the worktree that holds `root`, and that worktree's own git folder."""
    if not (top := repository_top(Path(root))):
        return None
    if (entry := top / ".git").is_dir():
        return top, entry
    with contextlib.suppress(OSError):
        return top, top / os.fsdecode(entry.read_bytes()).removeprefix("gitdir:").strip()
    return None


def in_every_worktree(root: str) -> list[str]:
    """`root`, and the same folder in each other worktree of its repository."""
    is_only_one = os.path.isdir(f"{root}/.git") and not os.path.exists(f"{root}/.git/worktrees")
    if is_only_one or not (found := git_folder_of(root)):
        return [root]
    top, common = found
    with contextlib.suppress(OSError):
        common = (common / os.fsdecode((common / "commondir").read_bytes()).strip()).resolve()
    tops = [common.parent] if common.name == ".git" else []
    for link in common.glob("worktrees/*/gitdir"):
        with contextlib.suppress(OSError):
            tops.append((link.parent / os.fsdecode(link.read_bytes()).strip()).resolve().parent)
    others = (str(each / Path(root).relative_to(top)) for each in tops)
    return list(dict.fromkeys([root, *sorted(filter(os.path.isdir, others))]))


def reflog_mark(root: str) -> bytes | None:
    """The end of HEAD's reflog. None where git keeps none in a file."""
    if found := git_folder_of(root):
        with contextlib.suppress(OSError), open(found[1] / "logs/HEAD", "rb") as log:
            log.seek(max(log.seek(0, os.SEEK_END) - _MARK_BYTES, 0))
            return log.read()
    return None


def moves_since(root: str, mark: bytes) -> list[HeadMove]:
    found = git_folder_of(root)
    if not found or reflog_mark(root) in (None, mark):
        return []
    log = (found[1] / "logs/HEAD").read_bytes()
    if (start := log.rfind(mark) if mark else 0) < 0:
        return []
    lines = (line.partition("\t") for line in log[start + len(mark) :].decode(errors="replace").split("\n") if line)
    return [HeadMove(about.split()[0], about.split()[1], message.partition(":")[0]) for about, _, message in lines]
