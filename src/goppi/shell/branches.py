"""Tests, `if`, `case` and loops: which statements may run, and how often."""

from collections.abc import Callable, Iterator
from functools import partial

from tree_sitter import Node

from goppi.core.patterns import is_glob
from goppi.shell.conditions import FILE_TEST, any_of, holds, matches
from goppi.shell.follower import Follower
from goppi.shell.scope import ARGUMENTS, ExitStates, Scope, covers, merge, widened
from goppi.shell.statuses import note_test
from goppi.shell.values import is_known, unknown
from goppi.shell.ways import Way
from goppi.shell.words import Expander, joined_words

MAX_ROUNDS = 32
"""A loop over more values than this is followed with its variable unknown."""
_ROUNDS_BEFORE_UNKNOWN = 2
"""In a loop that may end at any time, what still changes after these further rounds is unknown."""
_EXPRESSIONS = ("test_command", "unary_expression", "binary_expression", "parenthesized_expression")


def test(shell: Follower, node: Node, scope: Scope) -> ExitStates:
    parts = list(_terms(node))[1:-1]
    for part in parts:
        if part.type == "redirected_statement":
            shell.walk(part, scope)
    is_double = node.children[0].type == "[["

    def expand(expander: Expander, way: Way) -> list[str]:
        words: list[str] = []
        options = way.scope.options
        for part in parts:
            if not part.is_named or part.type == "test_operator":
                words.append(shell.script.text(part))
                if part.type in ("&&", "||") and "nounset" in options:  # What follows may not be expanded.
                    way.scope.options = options - {"nounset"} | {"nounset?"}
            elif part.type != "redirected_statement":
                words += [expander.value([part])] if is_double else expander.fields([part])
        way.scope.options = options
        if any(map(FILE_TEST.fullmatch, words)):
            way.settle_place()
        return words

    def perform(way: Way, words: list[str]) -> ExitStates:
        after = way.scope.copy()
        note_test(shell.ledger, words, after)
        result = holds(words, is_double)
        return ExitStates(None if result is False else after, None if result else way.scope, after)

    return shell.checked(shell.each_way(scope, expand, perform))


def _terms(node: Node) -> Iterator[Node]:
    """The grammar's tree of a test has the wrong precedence, so only its order counts."""
    pending = [node]
    while pending:
        node = pending.pop()
        if node.type in _EXPRESSIONS:
            pending += reversed(node.children)
        elif node.type != "comment":
            yield node


def arithmetic(shell: Follower, node: Node, scope: Scope) -> ExitStates:
    """Also any other statement of which only the substitutions matter."""
    return shell.each_way(
        scope, lambda expander, _: expander.arithmetic(node), lambda way, _: ExitStates.of(way.scope, None)
    )


def choice(shell: Follower, node: Node, scope: Scope) -> ExitStates:
    shell.ledger.probing = True
    result, rest = ExitStates(None, None, scope), ExitStates.of(scope, False)
    for clause in (node, *(child for child in node.children if child.type in ("elif_clause", "else_clause"))):
        children = [child for child in clause.children if child.type not in ("elif_clause", "else_clause")]
        then = next((at for at, child in enumerate(children) if child.type == "then"), 0)
        rest = shell.follow(partial(_condition, shell, children[:then]), rest.failed, rest.last)
        body = shell.follow(partial(shell.sequence, children[then:]), rest.ok, rest.last)
        result = result.merged(body)
    return result.merged(ExitStates(rest.failed, None, rest.last))


def _condition(shell: Follower, nodes: list[Node], scope: Scope) -> ExitStates:
    was_tested, shell.is_tested = shell.is_tested, True
    outcome = shell.sequence(nodes, scope)
    shell.is_tested = was_tested
    return outcome


def case(shell: Follower, node: Node, scope: Scope) -> ExitStates:
    shell.ledger.probing = True
    items = [child for child in node.named_children if child.type == "case_item"]
    subject = node.children_by_field_name("value")

    def expand(expander: Expander, way: Way) -> list[bool | None]:
        value = expander.value(subject)
        return [
            any_of(
                (shell.script.text(word[0]) == "*" and len(word) == 1) or matches(value, expander.value(word))
                for word in joined_words(item.children_by_field_name("value"), shell.script.source)
            )
            for item in items
        ]

    starts: list[Scope | None] = [None] * (len(items) + 1)
    goes_on = [item.children[-1].type == ";;&" for item in items]
    for way, found in shell.ways(scope, expand):
        for at, result in enumerate([*found, True]):
            if result is not False:
                starts[at] = merge(starts[at], way.scope, way.mishap)
            if result and not any(goes_on):
                break
    outcome, falling = ExitStates(starts[-1], None, scope), None
    for item, start in zip(items, starts, strict=False):
        patterns = item.children_by_field_name("value")
        body = [child for child in item.children if child not in patterns]
        end = shell.follow(partial(shell.sequence, body), merge(start, falling), scope)
        falling = end.either if item.children[-1].type == ";&" else None
        falling = merge(falling, outcome.merged(end).either) if any(goes_on) else falling
        outcome = outcome.merged(end)
    return outcome


def for_loop(shell: Follower, node: Node, scope: Scope) -> ExitStates:
    name, body = shell.script.text(node.named_children[0]), node.named_children[-1]
    has_list = any(child.type == "in" for child in node.children)

    def expand(expander: Expander, way: Way) -> list[str]:
        if has_list:
            return expander.fields(node.children_by_field_name("value"))
        return list(way.value(ARGUMENTS).items or ())

    def round_with(value: str, scope: Scope) -> ExitStates:
        scope = scope.copy()
        scope.assign(name, value)
        since = len(shell.jumps)
        return shell.land(shell.walk(body, scope), since, "continue")

    def one_of_many(value: str, scope: Scope) -> tuple[ExitStates, Scope | None, bool]:
        outcome = round_with(value, scope)
        following = outcome.either  # The next round sets the variable anew, so its value is no reason for one.
        return outcome, following and following.having(name, scope.values(name)), False

    def perform(way: Way, values: list[str]) -> ExitStates:
        outcome = ExitStates.of(way.scope)
        if not values:
            shell.follow(partial(round_with, unknown(f"${name}")), None, way.scope)
        is_many = len(values) > MAX_ROUNDS or node.children[0].type == "select"
        for value in [unknown(f"${name}")] if is_many else values:
            is_one = is_known(value) and not is_glob(value)
            step = partial(round_with, value) if is_one else partial(_repeat, shell, partial(one_of_many, value))
            outcome = shell.follow(step, outcome.either, outcome.last)
        return outcome

    return _loop(shell, lambda: shell.each_way(scope, expand, perform))


def while_loop(shell: Follower, node: Node, scope: Scope) -> ExitStates:
    """Also `until` and `for ((...))`."""
    shell.ledger.probing = True
    *head, body = node.named_children

    def one_round(scope: Scope) -> tuple[ExitStates, Scope | None, bool]:
        since = len(shell.jumps)
        if node.type == "while_statement":
            tested = _condition(shell, head, scope)
        else:
            tested = ExitStates.of(scope, None)
            for part in head:
                tested = arithmetic(shell, part, tested.last)
        goes_on, ends = (tested.failed, tested.ok) if node.children[0].type == "until" else tested[:2]
        done = shell.land(shell.follow(partial(shell.walk, body), goes_on, tested.last), since, "continue")
        return ExitStates(ends, ends, ends or done.last), done.either, ends is None and len(shell.jumps) == since

    return _loop(shell, lambda: _repeat(shell, one_round, scope))


def _loop(shell: Follower, run: Callable[[], ExitStates]) -> ExitStates:
    since = len(shell.jumps)
    shell.loops += 1
    outcome = run()
    shell.loops -= 1
    return shell.land(outcome, since, "break")


def _repeat(
    shell: Follower, one_round: Callable[[Scope], tuple[ExitStates, Scope | None, bool]], scope: Scope
) -> ExitStates:
    """Follows rounds until none can begin in a new state.

    A round gives how the loop may end there, the state for the next, and whether the next is sure to come.
    """
    since = len(shell.ledger.effects)
    outcome, following, is_sure = one_round(scope)
    exact_rounds, merged_rounds = 1, 0
    while following and ((changed := _news(scope, following)) or _changes_options(scope, following)):
        if is_sure and not merged_rounds and exact_rounds < MAX_ROUNDS:
            exact_rounds, scope = exact_rounds + 1, following
        else:
            before, scope = scope, (merge(scope, following) or scope).copy()
            merged_rounds += 1
            for name in changed if merged_rounds > _ROUNDS_BEFORE_UNKNOWN else ():
                new = [value for value in following.values(name) if value not in before.values(name)]
                scope.bind(name, widened(name, before.values(name), new))
        draft = shell.start_again()
        ended, following, is_sure = one_round(scope)
        shell.end_again(draft, since)
        outcome = outcome.merged(ended)
    return outcome


def _changes_options(seen: Scope, scope: Scope) -> bool:
    return any(option.rstrip("?") + "?" not in seen.options for option in seen.options ^ scope.options)


def _news(seen: Scope, scope: Scope) -> list[str]:
    """The names that may have a value which they have not had."""
    return [
        name
        for name, values in scope.bindings.items()
        if values is not seen.bindings.get(name) and not all(covers(name, seen.values(name), new) for new in values)
    ]
