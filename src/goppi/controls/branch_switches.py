"""Finds a git command that would leave the policy behind."""

import os.path
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from goppi.core.patterns import is_within
from goppi.shell.arguments import Arguments
from goppi.system.files import repository_top
from goppi.workspace.branches import drops_policy

_NAMING = ("-b", "-B", "-c", "-C", "--create", "--force-create", "--orphan")
_OTHER_FOLDER = re.compile(r"""\bgit\s+-C\s+("[^"]*"|'[^']*'|\S+)\s[^;&|\n]*\b(?:switch|checkout|reset)\b""")
"""The parsed commands have lost git's own options."""


def branches_without_policy(commands: Sequence[Sequence[str]], text: str, workspace: Path, cwd: str) -> Iterator[str]:
    """The revisions that a shell call checks out, and that have none of the workspace's hooks."""
    named = other[1].strip("'\"") if (other := _OTHER_FOLDER.search(text)) else ""
    for words in commands:
        if words[0] == "cd":
            cwd = os.path.join(cwd, words[-1])
        elif words[0] == "git" and len(words) > 2 and (revision := _checked_out(words[1], words[2:])):
            if _shares_checkout(os.path.join(cwd, named), workspace) and drops_policy(workspace, revision):
                yield revision


def _checked_out(verb: str, words: Sequence[str]) -> str | None:
    arguments = Arguments(words, _NAMING)
    moves = verb in ("switch", "checkout") or (verb == "reset" and arguments.has("--hard", "--keep", "--merge"))
    if not moves or len(arguments.operands) != 1 or arguments.dashes == 0 or arguments.has("-p", "--patch"):
        return None
    return "@{-1}" if arguments.operands[0] == "-" else arguments.operands[0]


def _shares_checkout(folder: str, workspace: Path) -> bool:
    start = Path(os.path.realpath(folder))
    top = repository_top(start)
    return top is not None and is_within(str(workspace), str(top))
