"""Expands the variables and functions of a Makefile. Nothing is run: what `$(shell ...)` prints is unknown."""

import glob
import itertools
import os.path
import re
from collections.abc import Callable, Mapping

from goppi.shell.scope import Scope
from goppi.shell.syntax import Unreadable
from goppi.shell.values import is_known, shown, unknown

MAX_EXPANSIONS = 20_000
MAX_TEXT = 100_000
_BUILT_IN = {"MAKE": "make", "RM": "rm -f", "CC": "cc", "CXX": "c++", "CPP": "cc -E", "AR": "ar", "SHELL": "/bin/sh"}
_CALL = re.compile(r"([a-z-]+)[ \t]+(.*)", re.DOTALL)
_SUBSTITUTION = re.compile(r"([^:=\s]+):([^=]*)=(.*)", re.DOTALL)
_FINDS_PROGRAM = re.compile(r"(?:which|command -v) +([\w.-]+)")
_SECRET = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL")


class Variables:
    def __init__(self, scope: Scope, given: Mapping[str, str]) -> None:
        """`given` are those of the command line, which win over the file's."""
        self._scope, self._given = scope, given
        self.values = {"CURDIR": scope.cwd, "PWD": scope.cwd}
        """As written, to be expanded when they are used."""
        self.has_gaps = False
        """An included file could not be read, so any variable may be set."""
        self._expansions = 0

    def assign(self, name: str, operator: str, text: str) -> None:
        if operator == "?=" and self.raw(name):
            return
        if operator == "!=" or _SECRET.search(name):
            text = unknown(f"${name}")
        elif operator.startswith(":"):
            text = _escaped(self.expand(text))
        self.values[name] = f"{self.raw(name)} {text}".strip() if operator == "+=" else text

    def raw(self, name: str) -> str:
        for source in (self._given, self.values):
            if name in source:
                return source[name]
        if name.isidentifier() and name not in _BUILT_IN and not (value := self._scope.values(name)[0]).is_guess:
            return _escaped(value.text)
        return _BUILT_IN.get(name, "")

    def expand(self, text: str, local: Mapping[str, str] = {}) -> str:
        """`local` holds the automatic variables, and the arguments of `call` and `foreach`."""
        parts, at = list[str](), 0
        while (start := _next_dollar(text, at)) >= 0:
            self._expansions += 1
            if self._expansions > MAX_EXPANSIONS or sum(map(len, parts[-2:])) > MAX_TEXT:
                raise Unreadable("has too many variables to expand")
            mark = text[start + 1 : start + 2]
            end = closing(text, start + 1) if mark in ("(", "{") else start + 1
            inside = text[start + 2 : end] if mark in ("(", "{") else mark
            parts += [text[at:start], "$" if mark == "$" else self._reference(inside, local)]
            at = end + 1
        return "".join(parts) + text[at:]

    def _reference(self, inside: str, local: Mapping[str, str]) -> str:
        if found := _CALL.fullmatch(inside):
            return self._function(found[1], found[2], local)
        name = self.expand(inside, local)
        if found := _SUBSTITUTION.fullmatch(name):
            before, after = (found[2], found[3]) if "%" in found[2] else (f"%{found[2]}", f"%{found[3]}")
            return _patsubst(before, after, self._reference(found[1], local))
        if name in local:
            return local[name]
        raw = self.raw(name)
        is_unsure = not is_known(name) or (not raw and self.has_gaps and name not in self.values)
        return unknown(f"${name}") if is_unsure else self.expand(raw, {**local, name: ""})

    def _function(self, name: str, text: str, local: Mapping[str, str]) -> str:
        written = split_arguments(text)

        def argument(index: int) -> str:
            return self.expand(written[index], local) if index < len(written) else ""

        if name in ("info", "warning", "error", "eval"):
            self.has_gaps |= name == "eval"
            return ""
        if name == "if":
            return argument(1 if argument(0).strip() else 2)
        if name == "foreach" and len(written) > 2:
            body, variable = ",".join(written[2:]), argument(0).strip()
            return " ".join(self.expand(body, {**local, variable: item}) for item in argument(1).split())
        if name == "shell":
            if program := _FINDS_PROGRAM.match(text):
                return program[1]
            return self._scope.cwd if text.strip() == "pwd" else unknown("$(shell)")
        values = [argument(index) for index in range(len(written))]
        if name == "call":
            numbered = {str(number): value for number, value in enumerate(values)}
            return self.expand(self.raw(values[0].strip()), {**local, **numbered})
        if name in ("wildcard", "abspath", "realpath") and is_known(values[0]):
            return " ".join(self._paths(name, word) for word in values[0].split()).strip()
        function = _FUNCTIONS.get(name)
        if function and function.__code__.co_argcount == len(values):
            return function(*values)
        return unknown(f"$({name})")

    def _paths(self, function: str, word: str) -> str:
        if function == "wildcard":
            return " ".join(sorted(itertools.islice(glob.iglob(word, root_dir=self._scope.cwd), 500)))
        return os.path.normpath(os.path.join(self._scope.cwd, word))


def _next_dollar(text: str, at: int) -> int:
    """Not one within an unknown part, which stays as it was written."""
    while (start := text.find("$", at)) >= 0:
        if text.rfind("\0", at, start) <= text.rfind("\ufdd0", at, start):
            return start
        at = text.find("\ufdd0", start) + 1 or len(text)
    return -1


def _escaped(text: str) -> str:
    return re.sub("(\0[^\ufdd0]*)|\\$", lambda found: found[1] or "$$", text)


def closing(text: str, start: int) -> int:
    """The place of the bracket that closes the one at `start`."""
    opener, depth = text[start], 0
    for found in re.compile(r"[()]" if opener == "(" else r"[{}]").finditer(text, start):
        depth += 1 if found[0] == opener else -1
        if not depth:
            return found.start()
    return len(text)


def split_arguments(text: str) -> list[str]:
    arguments, depth, start = [], 0, 0
    for found in re.finditer(r"[(){},]", text):
        depth += (found[0] in "({") - (found[0] in ")}")
        if found[0] == "," and not depth:
            arguments.append(text[start : found.start()])
            start = found.end()
    return [*arguments, text[start:]]


def stem(pattern: str, word: str) -> str | None:
    """What `%` stands for, if the word fits the pattern."""
    start, percent, end = pattern.partition("%")
    if not percent:
        return "" if pattern == word else None
    fits = word.startswith(start) and word.endswith(end) and len(word) >= len(start + end)
    return word[len(start) : len(word) - len(end)] if fits else None


def _patsubst(before: str, after: str, text: str) -> str:
    stems = ((word, stem(before.strip(), word)) for word in text.split())
    changed = (word if each is None else after.strip().replace("%", each, 1) for word, each in stems)
    return " ".join(changed)


def _filtered(patterns: str, text: str, keeps: bool) -> str:
    listed = patterns.split()
    if len(listed) * len(text) > 20 * MAX_TEXT:
        return unknown("$(filter)")
    return " ".join(word for word in text.split() if any(stem(each, word) is not None for each in listed) == keeps)


def _each(change: Callable[[str], str]) -> Callable[[str], str]:
    return lambda text: " ".join(change(word) if is_known(word) else unknown(shown(word)) for word in text.split())


_FUNCTIONS: dict[str, Callable[..., str]] = {
    "addprefix": lambda start, text: " ".join(start.strip() + word for word in text.split()),
    "addsuffix": lambda end, text: " ".join(word + end.strip() for word in text.split()),
    "basename": _each(lambda word: os.path.splitext(word)[0]),
    "dir": _each(lambda word: (os.path.dirname(word) or ".") + "/"),
    "filter": lambda patterns, text: _filtered(patterns, text, True),
    "filter-out": lambda patterns, text: _filtered(patterns, text, False),
    "findstring": lambda part, text: part if part in text else "",
    "firstword": lambda text: "".join(text.split()[:1]),
    "lastword": lambda text: "".join(text.split()[-1:]),
    "notdir": _each(os.path.basename),
    "or": lambda first, second: first.strip() or second,
    "patsubst": _patsubst,
    "sort": lambda text: " ".join(sorted(set(text.split()))),
    "strip": lambda text: " ".join(text.split()),
    "subst": lambda old, new, text: text.replace(old, new) if old and is_known(text) else text,
}
