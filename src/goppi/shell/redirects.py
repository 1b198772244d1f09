"""A statement's redirects: first their words are expanded, then they are opened around it."""

from collections.abc import Callable
from typing import NamedTuple

from goppi.shell.follower import Follower, Redirects
from goppi.shell.output import NOTHING, as_values, only_text, passed_on
from goppi.shell.scope import INPUT, PRINTED, ExitStates, Scope
from goppi.shell.syntax import HEREDOC, Script, Unreadable
from goppi.shell.values import starts_unknown
from goppi.shell.words import Expander, joined_words

REDIRECTS = frozenset({"file_redirect", "herestring_redirect", "heredoc_redirect"})


class Redirect(NamedTuple):
    operator: str
    """`<<` for a here-document or here-string, and `>&` where the output goes to another descriptor."""
    word: str


def expand_redirects(redirects: Redirects, script: Script, expander: Expander) -> tuple[list[Redirect], list[str]]:
    """Also returns the arguments that stood after a redirect."""
    found: list[Redirect] = []
    arguments: list[str] = []
    for redirect in redirects:
        if redirect.type == "heredoc_redirect":
            raise Unreadable("has a here-document that cannot be told from the text around it")
        parts = redirect.children
        at = 1 if parts[0].type == "file_descriptor" else 0
        operator = script.source[redirect.start_byte : parts[at].end_byte].decode(errors="replace")
        if script.source.startswith(b"<<<", parts[at].start_byte):
            word = next(iter(joined_words(parts[at + 1 :], script.source)), [])
            found.append(Redirect("<<", expander.value(word) + "\n"))
            arguments += expander.fields(parts[at + 1 + len(word) :])
            continue
        if script.source.startswith(b"<>", parts[at].start_byte):
            operator += ">>"
        words = expander.fields(parts[at + 1 :])
        target = "" if operator.endswith("-") or not words else words.pop(0)
        arguments += words
        number = target.removeprefix(HEREDOC)
        if not target or (operator.endswith("&") and (target.isdigit() or target == "-" or starts_unknown(target))):
            if operator in (">&", "1>&") and target != "1":
                found.append(Redirect(">&", ""))
        elif ">" not in operator and number != target and number.isdecimal() and int(number[:9]) < len(script.heredocs):
            found.append(Redirect("<<", expander.heredoc(script.heredocs[int(number[:9])])))
        else:
            found.append(Redirect(operator, target))
    return found, arguments


def redirected(
    shell: Follower, redirects: list[Redirect], scope: Scope, step: Callable[[Scope], ExitStates]
) -> ExitStates:
    if not redirects:
        return step(scope)
    ledger, inner = shell.ledger, scope.copy()
    probing = ledger.probing
    targets = [redirect for redirect in redirects if ">" in redirect.operator]
    for operator, word in redirects:
        if operator == "<<":
            inner.bind(INPUT, as_values(word))
        elif ">" not in operator:
            ledger.command = len(ledger.commands)
            inner.bind(INPUT, as_values(ledger.read(word, scope)))
        ledger.probing |= word == "/dev/null" and ">" in operator
    if takes_output := any(_is_stdout(operator) for operator, _ in targets):
        inner.bind(PRINTED, NOTHING)
    first = len(ledger.commands)
    outcome = step(inner)
    printed = passed_on(outcome) if takes_output else NOTHING
    output = only_text(printed[:1])
    if output is not None and (others := [(value.text, value.mishap) for value in printed[1:]]):
        if all(value.items for value in printed):
            shell.other_texts.setdefault(output, []).extend(others)
            output = output or None
        else:
            output = None
    for operator, word in targets:
        ledger.command = first if first < len(ledger.commands) else None
        is_stdout = _is_stdout(operator)
        if word and is_stdout and ">>" not in operator and ledger.is_input(word, scope):
            output = ""  # The shell empties the file before the command can read it.
        if word:
            ledger.write(word, scope, "append" if ">>" in operator else "replace", output if is_stdout else None)
        output = "" if is_stdout and word else output
    ledger.probing = probing
    if len(targets) < len(redirects):
        outcome = outcome.having(INPUT, scope.values(INPUT))
    return outcome.having(PRINTED, scope.values(PRINTED)) if takes_output else outcome


def _is_stdout(operator: str) -> bool:
    return operator[0] in ">&" or operator.startswith("1>")
