"""Every command that a call runs, in order, with those of its scripts. A trace keeps only the telling ones."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, field

from goppi.shell.arguments import Arguments
from goppi.shell.values import is_known, unknown

WriteMode = Literal["replace", "append", "edit", "create", "move"]


class StepWrite(Struct, frozen=True):
    path: str | None
    mode: WriteMode
    has_known_text: bool


class StepChanges(Struct):
    """Filled in while the step is followed. Effects cannot tell this, since those of a script lose their order."""

    writes: list[StepWrite] = []
    """A redirect of a script or of a group of commands is put down to the last of them."""
    runs_program: bool = False
    """It may change files that it does not name."""
    only_reads: bool = False
    inner_steps: int = 0
    """How many of the steps after it are those that it starts."""


class ShellStep(Struct, frozen=True):
    program: str
    words: list[str]
    """Those after the program. Their unknown parts are marked, as `values` describes."""
    start: int
    """How many of them are global options, such as git's `-C`."""
    cwd: str
    is_remote: bool
    is_in_script: bool
    is_captured: bool
    """Its output goes into a word or a variable, and not to the agent."""
    stdin: str | None
    git_variables: Mapping[str, str]
    """Those that the call sets for git, such as GIT_DIR."""
    changes: StepChanges = field(default_factory=StepChanges)

    @property
    def folder(self) -> str | None:
        """Where it runs, if that is known and on this machine."""
        return self.cwd if is_known(self.cwd) and not self.is_remote else None

    @property
    def subcommand(self) -> str:
        return "".join(self.words[self.start : self.start + 1])

    def arguments(self, takes_value: str = "") -> Arguments:
        """Those after the subcommand."""
        return Arguments(self.words[self.start + 1 :], takes_value.split())

    def is_git(self, *subcommands: str) -> bool:
        return self.program in ("git", "hub") and self.subcommand in subcommands


def recorded_step(words: list[str]) -> ShellStep:
    """What is left of a step in a trace: its words, with no place."""
    rest = [unknown(word) if word.startswith("$") else word for word in words[1:]]
    return ShellStep(words[0], rest, 0, unknown("$PWD"), False, False, False, None, {})


class Push(Struct, frozen=True):
    folder: str | None
    source: str
    """What is sent, as a revision. Empty for a deletion, or if no commit of this machine is sent."""
    branch: str | None
    """None for a tag or another kind of ref."""
