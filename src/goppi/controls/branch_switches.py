"""Finds a git command that would leave the policy behind."""

import os.path
from collections.abc import Iterator, Sequence
from pathlib import Path

from goppi.core.patterns import is_within
from goppi.shell.arguments import Arguments
from goppi.shell.steps import ShellStep
from goppi.shell.values import is_known
from goppi.system.files import repository_top
from goppi.workspace.branches import drops_policy

_NAMING = "-b -B -c -C --create --force-create --orphan"


def switches_without_policy(steps: Sequence[ShellStep], workspace: Path) -> Iterator[str]:
    """For each revision that a shell call checks out and that has none of the workspace's hooks, what it is."""
    for step in steps:
        if not step.is_git("switch", "checkout", "reset") or not _shares_checkout(step, workspace):
            continue
        arguments = step.arguments(_NAMING)
        if step.subcommand == "switch" and arguments.has("--orphan"):  # That of `checkout` keeps the files.
            if drops_policy(workspace, None):
                yield "The new branch would begin empty, without this project's policy"
        elif (revision := _checked_out(step.subcommand, arguments)) and is_known(revision):
            if drops_policy(workspace, revision):
                yield f"{revision} is from before this project's policy"


def _checked_out(verb: str, arguments: Arguments) -> str | None:
    moves = verb in ("switch", "checkout") or (verb == "reset" and arguments.has("--hard", "--keep", "--merge"))
    if not moves or len(arguments.operands) != 1 or arguments.dashes == 0 or arguments.has("-p", "--patch"):
        return None
    return "@{-1}" if arguments.operands[0] == "-" else arguments.operands[0]


def _shares_checkout(step: ShellStep, workspace: Path) -> bool:
    """A folder that is not known may be the project's."""
    if step.folder is None:
        return not step.is_remote
    top = repository_top(Path(os.path.realpath(step.folder)))
    return top is not None and is_within(str(workspace), str(top))
