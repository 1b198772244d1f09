"""The state of one shell. Where it depends on how the run has gone, a name has several possible values."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tree_sitter import Node

from goppi.shell.syntax import Script
from goppi.shell.values import unknown, word_set

UNKNOWN_FOLDER = unknown("$PWD")
MAX_VALUES = 8
"""More possible values than this count as one that is unknown."""

# These merge as variables do, so they are kept among them.
FOLDER, FOLDERS, ARGUMENTS, INPUT, PRINTED = "<folder>", "<pushd>", "@", "<input>", "<printed>"
SHADOWED = "<shadowed>"
"""Starts the name under which a function keeps the value that one of its local variables hides."""

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL")
_SET_BY_SHELL = word_set(
    """0 $ ? # - _ PATH SHELL RANDOM SRANDOM UID EUID PPID BASH BASHPID HOSTNAME SECONDS EPOCHSECONDS LINENO OSTYPE
    PIPESTATUS SHLVL"""
)


class Value(NamedTuple):
    """One possible value. Its unknown parts are not empty: being empty is a possible value of its own."""

    items: tuple[str, ...] | None
    """A plain variable is an array of one. None if it is unset, or for input and output, if it is not known."""
    is_exported: bool = False
    mishap: str = ""
    """What must have gone wrong for it to have this value, such as "$DIR is empty"."""
    is_guess: bool = False
    """What a variable that is not in the environment may hold if the agent's shell has it all the same."""

    @property
    def text(self) -> str:
        return self.items[0] if self.items else ""


Values = tuple[Value, ...]
UNSET = Value(None)
NOT_LOCAL = Value(("<not local>",))
_NO_TEXT = (UNSET,)
_BLANK = {FOLDERS: (Value(()),), INPUT: _NO_TEXT, PRINTED: _NO_TEXT, "IFS": (Value((" \t\n",)),)}


def anything(name: str, is_exported: bool = False) -> Values:
    return Value((unknown(f"${name}"),), is_exported), Value(("",), is_exported, f"${name} is empty")


class Scope:
    __slots__ = ("bindings", "cwd_if_cd_fails", "environ", "functions", "if_failed", "missed_cwd", "options", "remote",
                 "succeeds", "sure_folders")  # fmt: skip

    def __init__(self, cwd: str, remote: bool = False, environ: Mapping[str, str] | None = None) -> None:
        self.bindings: dict[str, Values] = {FOLDER: (Value((cwd,)),)}
        """Copies share it, so it is replaced and never changed."""
        self.remote = remote
        """On another machine or in a container, where paths are not ours."""
        self.environ = environ
        """None if it is not known."""
        self.cwd_if_cd_fails: str | None = None
        self.missed_cwd: str | None = None
        """Where a `cd` that will fail was meant to lead."""
        self.options: frozenset[str] = frozenset()
        """Those of `set -o`. One that may or may not be on ends in `?`."""
        self.sure_folders: frozenset[str] = frozenset()
        """Those that the script has made or tested for on the way here."""
        self.functions: dict[str, Function] = {}
        self.succeeds: bool | None = None
        """What is known of the status of the command that has just run here."""
        self.if_failed: Scope | None = None
        """The state in which that command leaves the shell if it fails, where that is another."""

    @classmethod
    def elsewhere(cls) -> "Scope":
        return cls(UNKNOWN_FOLDER, remote=True)

    @property
    def cwd(self) -> str:
        return self.bindings[FOLDER][0].text

    @cwd.setter
    def cwd(self, folder: str) -> None:
        self.bind(FOLDER, (Value((folder,)),))

    @property
    def variables(self) -> dict[str, list[str]]:
        """All that each variable set by this call may hold, the likeliest first."""
        named = ((name, values) for name, values in self.bindings.items() if name.isidentifier())
        texts = {name: [item for value in values for item in value.items or () if item] for name, values in named}
        return {name: items for name, items in texts.items() if items}

    def may_have(self, option: str) -> bool:
        return option in self.options or f"{option}?" in self.options

    def values(self, name: str) -> Values:
        """The likeliest comes first."""
        return self.bindings.get(name) or _BLANK.get(name) or self._inherited(name)

    def bind(self, name: str, values: Values) -> None:
        self.bindings = {**self.bindings, name: values}

    def assign(self, name: str, *items: str, exports: bool = False, is_whole: bool = False) -> None:
        """Unless it `is_whole`, the value replaces only the first item of an array."""
        rests = dict.fromkeys(() if is_whole else (value.items or ())[1:] for value in self.values(name))
        self.assign_any(name, tuple(Value(items + rest) for rest in rests), exports)

    def assign_any(self, name: str, values: Values, exports: bool = False) -> None:
        if exports or "allexport" in self.options:
            marks = {True}
        else:
            marks = {value.is_exported for value in self.values(name) if not value.is_guess} or {False}
            marks |= {True} if self.may_have("allexport") else set()
        self.bind(name, tuple(value._replace(is_exported=mark) for mark in sorted(marks) for value in values))

    def forget(self, name: str) -> None:
        """Something that cannot be followed has set the variable."""
        rests = dict.fromkeys(some_items(name) if (value.items or ())[1:] else () for value in self.values(name))
        firsts = anything(name)
        self.assign_any(name, tuple(first._replace(items=(first.text, *rest)) for rest in rests for first in firsts))

    def copy(self) -> "Scope":
        other = Scope.__new__(Scope)
        other.become(self)
        return other

    def become(self, other: "Scope") -> None:
        self.bindings, self.remote, self.environ = other.bindings, other.remote, other.environ
        self.cwd_if_cd_fails, self.missed_cwd = other.cwd_if_cd_fails, other.missed_cwd
        self.options, self.sure_folders, self.functions = other.options, other.sure_folders, other.functions
        self.succeeds = self.if_failed = None

    def having(self, name: str, values: Values) -> "Scope":
        if self.bindings.get(name) is values:
            return self
        other = self.copy()
        other.bind(name, values)
        return other

    def after_subshell(self, end: "Scope") -> "Scope":
        """Only what a subshell has read, printed and made reaches the shell around it."""
        other = self.copy()
        other.bindings = self.bindings | {name: end.values(name) for name in (INPUT, PRINTED)}
        other.sure_folders = end.sure_folders
        return other

    def new_shell(self) -> "Scope":
        """The state in which a shell that this one starts begins: it gets only what is exported."""
        other = self.copy()
        other.options = frozenset()
        other.functions = {name: function for name, function in self.functions.items() if function.is_exported}
        other.bindings = {FOLDER: self.bindings[FOLDER]}
        for name, values in self.bindings.items():
            if name.isidentifier() and name != "IFS":
                passed = [
                    value if value.is_exported and len(value.items or ()) == 1 else Value(None, mishap=value.mishap)
                    for value in values
                ]
                # A variable that is not passed on is as doubtful there as one that was never set.
                if any(value.items for value in passed) or name in (self.environ or ()):
                    other.bindings[name] = united(name, passed)
        return other

    def clear_environment(self, keeps: Iterable[str] = ()) -> None:
        kept = set(keeps)
        self.bindings = {name: each for name, each in self.bindings.items() if name in kept or not name.isidentifier()}
        self.environ = {name: value for name, value in (self.environ or {}).items() if name in kept}
        self.functions = {}

    def _inherited(self, name: str) -> Values:
        if name.startswith(SHADOWED):
            return (NOT_LOCAL,)
        given, some = (self.environ or {}).get(name), (unknown(f"${name}"),)
        if given is not None:
            # Only paths are taken from the environment: any other value might be a secret, and would reach the trace.
            is_shown = not given or (given.startswith("/") and not _SECRET_NAME.search(name))
            return (Value((given,) if is_shown else some, True),)
        if name in _SET_BY_SHELL or (self.environ is None and name in ("HOME", "USER")):
            return (Value(some, name.isidentifier()),)
        unset = Value(None, mishap=f"${name} is unset" if name != ARGUMENTS else "it is given no arguments")
        if self.environ is None or not name.isidentifier():
            return Value(some, True), unset
        return Value(("/tmp",) if name == "TMPDIR" else some, True, is_guess=True), unset


class Function(NamedTuple):
    node: Node
    script: Script
    is_exported: bool = False


class ExitStates(NamedTuple):
    """The states in which a statement can leave the shell. Both are None if it never goes on to the next."""

    ok: Scope | None
    failed: Scope | None
    last: Scope
    """Commands that seem out of reach are judged all the same, in this state."""

    @classmethod
    def of(cls, scope: Scope, succeeds: bool | None = True) -> "ExitStates":
        return cls(None if succeeds is False else scope, None if succeeds else scope, scope)

    @property
    def either(self) -> Scope | None:
        return merge(self.ok, self.failed, "an earlier command fails")

    def merged(self, other: "ExitStates", mishap: str = "") -> "ExitStates":
        ok = merge(self.ok, other.ok, mishap)
        is_alike = self.failed is self.ok and other.failed is other.ok
        failed = ok if is_alike else merge(self.failed, other.failed, mishap)
        return ExitStates(ok, failed, ok or failed or self.last)

    def having(self, name: str, values: Values) -> "ExitStates":
        ok = self.ok and self.ok.having(name, values)
        failed = ok if self.failed is self.ok else self.failed and self.failed.having(name, values)
        return ExitStates(ok, failed, ok or failed or self.last.having(name, values))


def merge(first: Scope | None, second: Scope | None, mishap: str = "") -> Scope | None:
    """The state after one of two ways was taken. `mishap` is what must go wrong for the second."""
    if first is None or second is None or first is second:
        return first or second
    both = first.copy()
    if first.bindings is not second.bindings:
        both.bindings = first.bindings.copy()
        for name in first.bindings.keys() | second.bindings.keys():
            if first.bindings.get(name) != second.bindings.get(name):
                others = (value._replace(mishap=value.mishap or mishap) for value in second.values(name))
                both.bindings[name] = united(name, [*first.values(name), *others])
    if doubtful := first.options ^ second.options:
        both.options = first.options & second.options | {option.rstrip("?") + "?" for option in doubtful}
    both.sure_folders &= second.sure_folders
    if first.functions is not second.functions:
        both.functions = second.functions | first.functions
    if second.cwd_if_cd_fails and not first.cwd_if_cd_fails:
        both.cwd_if_cd_fails, both.missed_cwd = second.cwd_if_cd_fails, second.missed_cwd
    return both


def united(name: str, values: list[Value]) -> Values:
    distinct = _distinct(values)
    return distinct if len(distinct) <= MAX_VALUES else widened(name, distinct[:1], distinct[1:])


def _distinct(values: list[Value]) -> Values:
    found: dict[tuple[object, ...], Value] = {}
    for value in sorted(values, key=lambda value: bool(value.mishap)):
        found.setdefault((value.items, value.is_exported, value.is_guess), value)
    return tuple(found.values())


def widened(name: str, kept: Iterable[Value], others: Iterable[Value]) -> Values:
    """Lets one unknown value stand for the others. Those that are empty stay, because it does not cover them."""
    stays = list(kept)
    for value in others:
        if name in (INPUT, PRINTED):
            stays.append(value._replace(items=None))
        elif value.items and any(value.items) and value.items != NOT_LOCAL.items:
            # An array stays one, because an assignment replaces only its first item.
            is_array = len(value.items) > 1 and name.isidentifier()
            stays.append(value._replace(items=some_items(name) * (1 + is_array), is_guess=False))
            if not all(value.items):
                stays.append(value._replace(items=("", *some_items(name) * is_array)))
        else:
            stays.append(value._replace(items=value.items and value.items[:1]))
    return _distinct(stays)


def covers(name: str, values: Values, new: Value) -> bool:
    """Whether one of the values is the new one, or is unknown and so stands for it."""
    vague = widened(name, (), [new])
    return all(
        any(value.is_exported == new.is_exported and value.items in (new.items, each.items) for value in values)
        for each in vague
    )


def some_items(name: str) -> tuple[str, ...]:
    return (UNKNOWN_FOLDER if name in (FOLDER, FOLDERS) else unknown(f"${name.rpartition('>')[2]}"),)
