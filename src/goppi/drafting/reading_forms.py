"""Tells whether a forbidden subcommand also has forms that only read, as `git stash` has `git stash list`."""

import re
from typing import NamedTuple

from goppi.shell.analysis import ShellAnalyzer, Surroundings

_READING = ("", "list", "status", "ps")
_CHANGING = ("", "x", "x y", "add x y", "create x", "up")
_WHOLE_PROGRAM = re.compile(r"(?:npx |python3? -m )?\S+")
_READS_ARE_MEANT = re.compile(r"secret|auth|token|credential|vault|\b(?:api|exec|run|ssh|ssm|kms|env)\b")
"""With these, what is read may be just what the rule is about."""


class Forms(NamedTuple):
    changing: str
    reading: str | None


def forms_of(command: str, shell: ShellAnalyzer) -> Forms:
    """Examples of each. A rule against a whole program, or against what only reads, leaves no form free."""

    def only_reads(line: str) -> bool:
        effects = shell.analyze(line, Surroundings("/project", "/project", set(), {})).effects
        return all(effect.kind == "read" for effect in effects)

    plain = command.replace("*", "x")
    if not _WHOLE_PROGRAM.fullmatch(command) and not _READS_ARE_MEANT.search(command):
        endings = (*_READING, "-n") if command == "git clean" else _READING
        reading = next(filter(only_reads, (f"{plain} {each}".strip() for each in endings)), None)
        changing = next((line for each in _CHANGING if not only_reads(line := f"{plain} {each}".strip())), None)
        if reading and changing:
            return Forms(changing, reading)
    return Forms(plain, None)
