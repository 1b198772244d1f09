"""What a shell program does: the format of `programs` in tools.yaml and of goppi's own knowledge."""

import re
from typing import Literal

from goppi.core.spec import Count, Spec
from goppi.core.tiers import Tier

Analyzer = Literal[
    "awk", "cat", "cd", "cmd", "code", "compose", "container", "copy", "curl", "dd", "echo", "env", "environment",
    "escapes", "eval", "find", "forge_api", "format", "framework", "generator", "git", "git_branch", "git_delete",
    "git_init", "git_paths", "git_root", "httpie", "keys", "lines", "link", "ls", "mktemp", "move", "output", "patch",
    "permissions", "powershell", "python", "read", "redis", "remove", "rsync", "sail", "sed", "set", "shell", "snippet",
    "source", "sql", "tar", "tasks", "tee", "test", "tool", "trap", "truncate", "upload", "wget", "which", "xargs",
]  # fmt: skip

PATH_KEYS = ("reads", "writes", "edits", "creates", "deletes")
_SELECTOR = re.compile(r"all|last|\.|[1-9]\d*(\.\.)?|--?\w[\w-]*")


class Behaviour(Spec, kw_only=True):
    """Lists are words with spaces between them. A selector is `all`, `last`, `2`, `2..`, `.` or an option."""

    tier: Tier | None = None
    summary: str = ""
    sends: bool | None = None
    """Whatever is not a read leaves the machine. A rule inherits this from its program."""
    takes_value: str = ""
    """Options whose value is the next word."""
    dry_run: str = ""
    """Options, besides `--dry-run`, with which nothing is changed."""
    reads: str = ""
    writes: str = ""
    edits: str = ""
    creates: str = ""
    """Like `writes`, but what exists already is kept."""
    deletes: str = ""
    chdir: str = ""
    """Options that name the folder to work in."""
    wraps: Count | None = None
    """After this many operands, the rest of the words are another command."""
    script: str = ""
    """Selects shell text that the program runs."""
    joins: bool = False
    """The wrapped words are joined and given to a shell, as ssh does."""
    remote: bool = False
    """The wrapped command runs on another machine or in a container."""
    prints_setup: bool = False
    """The output only sets up a shell, so it may be given to `eval`."""
    analyzer: Analyzer | None = None
    """Built-in code for what rules cannot say."""

    def __post_init__(self) -> None:
        for key in (*PATH_KEYS, "script"):
            for word in getattr(self, key).split():
                if not _SELECTOR.fullmatch(word):
                    raise ValueError(
                        f"'{word}' under '{key}' selects nothing. Write all, last, a position such as 2 or 2.., "
                        "a dot for the current folder, or an option such as --output."
                    )
        for key in ("takes_value", "dry_run", "chdir"):
            _require_options(key, getattr(self, key))


class ProgramRule(Behaviour, kw_only=True):
    match: str
    """Leading operands and options, such as `db drop|reset --force`. A word may be a glob; `**` skips operands."""
    unless: str = ""
    """Options with which the rule does not apply."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_options("unless", self.unless)
        if not self.match.split():
            raise ValueError("'match' is empty. Write the words that follow the program, such as 'db drop'.")
        for word in self.match.split():
            if len({choice.startswith("-") for choice in word.split("|")}) > 1 or "" in word.split("|"):
                raise ValueError(f"'{word}' must list only options or only operands, with no space around '|'.")
        says = (self.tier, self.analyzer, self.script, self.prints_setup, *(getattr(self, key) for key in PATH_KEYS))
        if self.wraps is None and not any(says):
            raise ValueError(f"the rule for '{self.match}' says nothing about what happens. Add a 'tier'.")


class ProgramSpec(Behaviour, kw_only=True):
    """The first rule that matches decides. The program's own keys apply when none does."""

    shorthand = "tier"

    global_options: str = ""
    """Options that take a value and may stand before the subcommand."""
    rules: list[ProgramRule] = []

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_options("global_options", self.global_options)


def _require_options(key: str, words: str) -> None:
    for word in words.split():
        if not word.startswith("-") or word.endswith(","):
            raise ValueError(f"'{word}' under '{key}' is not an option. Write options with spaces between: -o --output")
