"""Assignments, `export`, `local` and their kin, and `unset`."""

import re
from typing import NamedTuple

from tree_sitter import Node

from goppi.shell.follower import Follower
from goppi.shell.scope import NOT_LOCAL, SHADOWED, UNSET, ExitStates, Scope, Value, anything, some_items, united
from goppi.shell.syntax import Script
from goppi.shell.ways import Way
from goppi.shell.words import Expander, joined_words

_ASSIGNS = re.compile(r"([A-Za-z_]\w*)(\[[^\]]*\])?(\+?)=(.*)", re.DOTALL)


class Assigned(NamedTuple):
    name: str
    items: tuple[str, ...] | None
    """None where a name is only declared."""
    is_whole: bool = False


def expand_assignment(word: list[Node], script: Script, expander: Expander, way: Way) -> Assigned:
    target, operator, *rest = word[0].children
    name = script.text(target).partition("[")[0]
    if is_array := bool(rest and rest[0].type == "array"):
        items = tuple(expander.fields([item for item in rest[0].named_children if item.type != "comment"]))
    else:
        items = (expander.value([*rest, *word[1:]]),)
    if target.type == "subscript" or (is_array and any(item.startswith("[") for item in items)):
        expander.arithmetic(target)
        return Assigned(name, way.choose(name, anything(name)).items, True)
    if operator.type == "=":
        return Assigned(name, items, is_array)
    before = way.value(name).items or ()
    return Assigned(name, before + items if is_array else ("".join(before[:1]) + items[0],), is_array)


def assignment(shell: Follower, node: Node, scope: Scope) -> ExitStates:
    def expand(expander: Expander, way: Way) -> None:
        for each in node.named_children if node.type == "variable_assignments" else [node]:
            if each.type == "variable_assignment":
                name, items, is_whole = expand_assignment([each], shell.script, expander, way)
                way.scope.assign(name, *items or (), is_whole=is_whole)

    return shell.checked(shell.each_way(scope, expand, lambda way, _: ExitStates.of(way.scope, way.succeeds)))


def declaration(shell: Follower, node: Node, scope: Scope) -> ExitStates:
    """It succeeds even if a substitution in it fails, so neither `set -e` nor `||` guards its values."""
    keyword = node.children[0].type

    def expand(expander: Expander, way: Way) -> None:
        flags, given = "", list[Assigned]()
        for word in joined_words(node.named_children, shell.script.source):
            if word[0].type == "variable_assignment":
                given.append(expand_assignment(word, shell.script, expander, way))
                continue
            for field in expander.fields(word):
                if field.startswith(("-", "+")):
                    flags += field[1:] if field[0] == "-" else field[1:].replace("x", "X")
                elif found := _ASSIGNS.fullmatch(field):
                    given.append(Assigned(found[1], some_items(found[1]) if found[2] or found[3] else (found[4],)))
                elif field.isidentifier() or "f" in flags:
                    given.append(Assigned(field, None))
        for assigned in given:
            _declare(shell, way.scope, keyword, flags, assigned)

    return shell.each_way(scope, expand, lambda way, _: ExitStates.of(way.scope))


def _declare(shell: Follower, scope: Scope, keyword: str, flags: str, assigned: Assigned) -> None:
    name, items, is_whole = assigned
    is_export = keyword == "export"
    hides, exports = "X" in flags or (is_export and "n" in flags), is_export or "x" in flags
    if "f" in flags or "p" in flags or (keyword == "local" and not shell.frames):
        if "f" in flags and exports and name in scope.functions:
            scope.functions = scope.functions | {name: scope.functions[name]._replace(is_exported=not hides)}
        return
    if shell.frames and keyword in ("local", "declare", "typeset") and "g" not in flags:
        _make_local(shell, scope, name)
    if not is_export and not set(flags).isdisjoint("nilu"):
        scope.forget(name)
    elif items is not None:
        scope.assign(name, *items, is_whole=is_whole)
    if exports or hides:
        shell.exported.append(name)
        scope.bind(name, united(name, [value._replace(is_exported=not hides) for value in scope.values(name)]))


def _make_local(shell: Follower, scope: Scope, name: str) -> None:
    key, values = f"{SHADOWED}{len(shell.frames)}>{name}", scope.values(name)
    hidden = [value for value in scope.values(key) if value.items != NOT_LOCAL.items]
    if len(hidden) < len(scope.values(key)):
        fresh = [Value(None, value.is_exported) for value in values if not value.is_guess] or [UNSET]
        scope.bind(key, united(key, [*hidden, *values]))
        # It keeps its value if it is local already, or was assigned before the function's name.
        kept = [value for value in values if hidden or (value.is_exported and not value.is_guess)]
        scope.bind(name, united(name, [*fresh, *kept]))
    shell.frames[-1].add(name)


def without_locals(scope: Scope, names: set[str], depth: int) -> Scope:
    """The state once a function has returned."""
    scope = scope.copy()
    for name in names:
        key = f"{SHADOWED}{depth}>{name}"
        values = [
            value
            for hidden in scope.values(key)
            for value in (scope.values(name) if hidden.items == NOT_LOCAL.items else (hidden,))
        ]
        scope.bind(name, united(name, values))
        scope.bindings.pop(key, None)
    return scope


def unset(shell: Follower, node: Node, scope: Scope) -> ExitStates:
    def expand(expander: Expander, way: Way) -> None:
        words, scope = expander.fields(node.named_children), way.scope
        for name, bracket, _ in (word.partition("[") for word in words):
            if bracket and name.isidentifier():
                scope.forget(name)
            elif "-f" not in words and name.isidentifier():
                # Unsetting a caller's local variable brings back the one that it hid.
                outer = [
                    value
                    for depth in range(1, len(shell.frames))
                    for value in scope.values(f"{SHADOWED}{depth}>{name}")
                    if value.items != NOT_LOCAL.items
                ]
                scope.bind(name, united(name, [UNSET, *outer]))
            if "-v" not in words:
                scope.functions = {other: body for other, body in scope.functions.items() if other != name}

    return shell.each_way(scope, expand, lambda way, _: ExitStates.of(way.scope))
