"""Simple commands: a program, a function or a jump, with the assignments and redirects around it."""

from typing import NamedTuple

from tree_sitter import Node

from goppi.shell.follower import Follower, Jump, Redirects
from goppi.shell.output import NOTHING, as_values, with_printed
from goppi.shell.redirects import REDIRECTS, Redirect, expand_redirects, redirected
from goppi.shell.scope import ARGUMENTS, INPUT, MAX_VALUES, ExitStates, Function, Scope, Value, Values, merge, united
from goppi.shell.syntax import Unreadable
from goppi.shell.variables import expand_assignment, without_locals
from goppi.shell.ways import Way
from goppi.shell.words import Expander, joined_words

_KEYWORDS = frozenset({"do", "done", "then", "else", "elif", "fi", "esac", "}"})


class _Plan(NamedTuple):
    words: list[str]
    redirects: list[Redirect]
    hidden: dict[str, Values]
    """The values that assignments before the command hide while it runs."""


def command(shell: Follower, node: Node, scope: Scope, redirects: Redirects) -> ExitStates:
    """`node` may also be a statement of redirects alone."""
    parts: list[Node] = []
    for child in node.children:
        kind = child.type
        if kind in REDIRECTS:
            redirects = [child, *redirects] if node.type == "command" else [*redirects, child]
        elif kind == "subshell":  # As in `time (...)`.
            shell.walk(child, scope)
        elif kind in ("==", "=~"):  # What follows was read as a pattern, even if it is another command.
            raise Unreadable("cannot be parsed as a shell command")
        elif child.end_byte > child.start_byte:
            parts.append(child)
    assignments = []
    if parts and parts[0].type == "variable_assignment":
        assignments = [word for word in joined_words(parts, shell.script.source) if word[0].type == parts[0].type]
        parts = parts[sum(map(len, assignments)) :]

    def expand(expander: Expander, way: Way) -> _Plan:
        way.settle_place()
        words = expander.fields(parts)
        opened, more_words = expand_redirects(redirects, shell.script, expander) if redirects else ([], [])
        plan = _Plan(words + more_words, opened, {})
        for word in assignments:
            name, items, is_whole = expand_assignment(word, shell.script, expander, way)
            if plan.words:
                plan.hidden.setdefault(name, way.scope.values(name))
            way.scope.assign(name, *items or (), exports=bool(plan.words), is_whole=is_whole or bool(plan.words))
        return plan

    def perform(way: Way, plan: _Plan) -> ExitStates:
        since = len(shell.exported)
        outcome = redirected(
            shell, plan.redirects, way.scope, lambda inner: _invoke(shell, plan.words, inner, way.succeeds)
        )
        for name, values in plan.hidden.items():
            # What a function exports under the same name may outlast the command.
            inside = (outcome.either or outcome.last).values(name)
            stays = inside if name in shell.exported[since:] else ()
            outcome = outcome.having(name, united(name, [*values, *stays]))
        return outcome

    has_subshell = any(child.type == "subshell" for child in node.children)
    ways = shell.ways(scope, expand)
    outcome = _call_once(shell, ways) or shell.perform_each(ways, perform)
    return shell.checked(ExitStates.of(outcome.last, None) if has_subshell else outcome)


def _call_once(shell: Follower, ways: list[tuple[Way, _Plan]]) -> ExitStates | None:
    """If the ways differ only in a function's arguments, its body is followed once, with all of them."""
    first, plan = ways[0]
    function = first.scope.functions.get(plan.words[0]) if plan.words else None
    if not function or not 1 < len(ways) <= MAX_VALUES:
        return None
    scope, arguments = first.scope, []
    for way, other in ways:
        if other.words[:1] != plan.words[:1] or other.redirects or other.hidden or way.is_aborted:
            return None
        scope = merge(scope, way.scope, way.mishap) or scope
        arguments.append(Value(tuple(other.words[1:]), mishap=way.mishap))
    return call_function(shell, function, united(ARGUMENTS, arguments), scope)


def _invoke(shell: Follower, words: list[str], scope: Scope, status: bool | None) -> ExitStates:
    if not words:
        return ExitStates.of(scope, status)
    if words[0] in _KEYWORDS:  # The grammar missed a compound command, and took its body for arguments.
        raise Unreadable("cannot be parsed as a shell command")
    if function := scope.functions.get(words[0]):
        return call_function(shell, function, (Value(tuple(words[1:])),), scope)
    scope, given = scope.copy(), scope.values(INPUT)[0]
    output = shell.run_words(words, scope, None if given.items is None else given.text)
    if words[0] == "exit" or (words[0] == "return" and shell.frames):
        code = words[1] if words[1:] and words[1].isdecimal() and len(words[1]) < 4 else None
        shell.jumps.append(Jump(words[0], ExitStates.of(scope, None if code is None else int(code) % 256 == 0)))
        return ExitStates(None, None, scope)
    if words[0] in ("break", "continue") and shell.loops:
        levels = int(words[1][:3]) if words[1:] and words[1].isdecimal() else 1
        shell.jumps.append(Jump(words[0], ExitStates.of(scope), levels=min(levels, shell.loops)))
        return ExitStates(None, None, scope)
    if words[0] == "return":  # It ends a file that is sourced, and fails anywhere else.
        shell.jumps.append(Jump("return", ExitStates.of(scope, None)))
    succeeds, if_failed, printed = scope.succeeds, scope.if_failed, as_values(output)
    ok = with_printed(scope, printed)
    if succeeds:
        return ExitStates(ok, None, ok)
    failed = with_printed(if_failed or scope, printed + NOTHING if output else printed)
    return ExitStates(None if succeeds is False else ok, failed, ok)


def call_function(shell: Follower, function: Function, arguments: Values, scope: Scope) -> ExitStates:
    node, outer, since = function.node, (shell.script, shell.loops), len(shell.jumps)
    shell.script, shell.loops = function.script, 0
    shell.uncalled.pop(node.id, None)
    shell.frames.append(set())
    redirects = [child for child in node.children if child.type in REDIRECTS]
    body = node.child_by_field_name("body") or node.children[-1]
    outcome = shell.land(shell.walk(body, scope.having(ARGUMENTS, arguments), redirects), since, "return")
    depth, names = len(shell.frames), shell.frames.pop()
    shell.script, shell.loops = outer
    if names:
        ok, failed, last = (each and without_locals(each, names, depth) for each in outcome)
        outcome = ExitStates(ok, failed, last or scope)
    return outcome.having(ARGUMENTS, scope.values(ARGUMENTS))
