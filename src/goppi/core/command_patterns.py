"""The patterns under `when.command`: the words that a simple command starts with."""

import os.path
import re
import shlex
from collections.abc import Mapping, Sequence

from goppi.core.patterns import composed, name_matcher

_FORCE = {"--force": "-f"}
_RECURSIVE = {"--recursive": "-r", "-R": "-r"}
_SAME_OPTION: dict[str, dict[str, str]] = {
    "rm": _FORCE | _RECURSIVE,
    "cp": _FORCE | _RECURSIVE,
    "mv": _FORCE,
    "chmod": {"--recursive": "-R"},
    "chown": {"--recursive": "-R"},
    "git": _FORCE | {"--delete": "-d"},
}
_TAKE_ONLY_FILES = frozenset({"rm", "rmdir", "unlink", "shred"})
_WITH_VERSION = re.compile(r"pip3\.\d+")
_USUAL_SPELLING = {"pip3": ["pip"], "python3": ["python"], "yarnpkg": ["yarn"], "docker-compose": ["docker", "compose"]}


def usually_spelt(words: Sequence[str]) -> Sequence[str]:
    program = words[0].partition(".")[0] if words and _WITH_VERSION.fullmatch(words[0]) else "".join(words[:1])
    return [*_USUAL_SPELLING[program], *words[1:]] if program in _USUAL_SPELLING else words


class CommandPattern:
    """Its options may stand anywhere, clustered or apart, and under their other usual name."""

    __slots__ = ("_is_program", "_operands", "_options", "_same", "program")

    def __init__(self, source: str) -> None:
        words = usually_spelt(shlex.split(composed(source)))
        if not words:
            raise ValueError("a command pattern is empty. Write the words the command starts with, such as 'git push'.")
        self.program = os.path.basename(words[0])
        self._is_program = name_matcher([self.program])
        self._same = _SAME_OPTION.get(self.program, {})
        operands, self._options = _split_options(words[1:], self._same)
        self._operands = [name_matcher([word]) for word in operands]

    def matches(self, command: Sequence[str]) -> bool:
        command = usually_spelt(command)
        if not command or not self._is_program(command[0]):
            return False
        operands, options = _split_options(command[1:], self._same)
        return (
            self._options <= options
            and len(operands) >= len(self._operands)
            and all(matches(operand) for matches, operand in zip(self._operands, operands, strict=False))
        )

    def covers(self, command: Sequence[str]) -> bool:
        """For a pattern that loosens the policy: `rm -r cache` must not carry `rm -r cache ~/photos` with it."""
        if not self.matches(command):
            return False
        if self.program not in _TAKE_ONLY_FILES or not self._operands:
            return True
        files = [os.path.normpath(file) if ".." in file else file for file in _split_options(command[1:], {})[0]]
        return all(any(matches(file) for matches in self._operands) for file in files)


def _split_options(words: Sequence[str], same: Mapping[str, str]) -> tuple[list[str], set[str]]:
    operands: list[str] = []
    options: set[str] = set()
    for word in map(composed, words):
        if word.startswith("--"):
            options.update((word, word.partition("=")[0]))
        elif word.startswith("-") and len(word) > 1:
            options.update(f"-{letter}" for letter in word[1:])
        else:
            operands.append(word)
    return operands, {same.get(option, option) for option in options} if same else options
