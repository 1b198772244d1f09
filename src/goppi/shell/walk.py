"""Follows a script's statements in order. Each step returns what the statement prints, or None if that is unknown."""

import re
from collections.abc import Callable, Sequence

from tree_sitter import Node

from goppi.shell.catalog import Catalog
from goppi.shell.dispatch import dispatch
from goppi.shell.ledger import Ledger
from goppi.shell.scope import Scope
from goppi.shell.syntax import HEREDOC, Script, Unreadable, parse
from goppi.shell.values import shown, starts_unknown, unknown
from goppi.shell.words import MAX_VALUE, Expander

MAX_DEPTH = 48
MAX_STEPS = 10_000
MAX_ROUNDS = 32
"""A loop over more values than this is followed once, with its variable unknown."""

_REDIRECTS = frozenset({"file_redirect", "herestring_redirect", "heredoc_redirect"})
_KEYWORDS = frozenset({"do", "done", "then", "else", "elif", "fi", "esac", "}"})
_FILE_TEST = re.compile(r"-[a-hkprsuwxLS]")
Redirects = Sequence[Node]


class Walker(Expander):
    def __init__(self, catalog: Catalog, ledger: Ledger) -> None:
        self.catalog = catalog
        self.ledger = ledger
        self.traps: list[tuple[str, Scope]] = []
        self._depth = 0
        self._steps = 0
        self._uncalled: dict[str, tuple[Node, Script]] = {}

    def program(self, text: str, scope: Scope) -> None:
        self.script = parse(text)
        self._sequence(self.script.root, scope, "")  # An agent's shell has no input.
        while self.traps or self._uncalled:
            if self.traps:
                self.run_text(*self.traps.pop())
            else:  # The shell may outlive this call, and with it the function.
                self._call_function(self._uncalled.popitem()[1], None, scope.copy(), None)

    def run_text(self, text: str, scope: Scope, stdin: str | None = None) -> str | None:
        self._spend(len(text) // 200)
        outer, self.script = self.script, parse(shown(text))
        output = self._walk(self.script.root, scope, stdin)
        self.script = outer
        return output

    def run_words(self, words: list[str], scope: Scope, stdin: str | None) -> str | None:
        self._enter()
        self._spend(len(words) // 20)
        output = dispatch(self, words, scope, stdin)
        self._depth -= 1
        return output

    def substitute(self, code: Node | str, scope: Scope) -> str | None:
        if isinstance(code, str):
            return self.run_text(code, scope.copy())
        text = self.script.text(code)
        if text.startswith("`") and "\\`" in text:
            return self.run_text(text[1:-1].replace("\\`", "`"), scope.copy())
        return self._walk(code, scope, None)

    def _enter(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise Unreadable("is nested too deeply to analyse")
        self._spend(1)

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise Unreadable(f"takes more than {MAX_STEPS:,} steps to analyse")

    def _walk(self, node: Node, scope: Scope, stdin: str | None, redirects: Redirects = ()) -> str | None:
        self._enter()
        kind = node.type
        # The grammar hangs a redirect on a whole list or pipeline, where the shell gives it to the last command.
        if passes_on := _TAKE_REDIRECTS.get(kind):
            output = passes_on(self, node, scope, stdin, redirects)
        else:
            step = _STEPS.get(kind, Walker._expression)
            first, probing = len(self.ledger.commands), self.ledger.probing
            stdin, targets, _ = self._open(redirects, scope, stdin)
            output = self._close(targets, step(self, node, scope, stdin), scope, first)
            self.ledger.probing = probing
        self._depth -= 1
        return output

    def _command(self, node: Node, scope: Scope, stdin: str | None, redirects: Redirects) -> str | None:
        word_nodes: list[Node] = []
        inner = scope
        for child in node.children:
            kind = child.type
            if kind == "variable_assignment":
                inner = scope.copy() if inner is scope else inner
                self._assignment(child, inner, None)
            elif kind in _REDIRECTS:
                redirects = [child, *redirects]
            elif kind == "subshell":  # As in `time (...)`.
                self._walk(child, scope, stdin)
            elif kind in ("==", "=~"):  # What follows was read as a pattern, even if it is another command.
                raise Unreadable("cannot be parsed as a shell command")
            elif child.end_byte > child.start_byte:
                word_nodes.append(child)
        words = self.fields(word_nodes, scope)
        if not words:
            scope.variables = inner.variables
        if not redirects:
            return self._invoke(words, inner, stdin)
        probing = self.ledger.probing
        stdin, targets, more_words = self._open(redirects, scope, stdin)
        first = len(self.ledger.commands)
        output = self._close(targets, self._invoke(words + more_words, inner, stdin), scope, first)
        self.ledger.probing = probing
        return output

    def _invoke(self, words: list[str], scope: Scope, stdin: str | None) -> str | None:
        if not words:
            return ""
        if words[0] in _KEYWORDS:  # The grammar missed a compound command, and took its body for arguments.
            raise Unreadable("cannot be parsed as a shell command")
        if function := scope.functions.get(words[0]):
            self._uncalled.pop(words[0], None)
            return self._call_function(function, words[1:], scope, stdin)
        return self.run_words(words, scope, stdin)

    def _call_function(
        self, function: tuple[Node, Script], arguments: list[str] | None, scope: Scope, stdin: str | None
    ) -> str | None:
        outer = self.script, scope.arguments
        node, self.script = function
        scope.arguments = arguments
        redirects = [child for child in node.children if child.type in _REDIRECTS]
        output = self._walk(node.child_by_field_name("body") or node.children[-1], scope, stdin, redirects)
        self.script, scope.arguments = outer
        return output

    def _open(
        self, redirects: Redirects, scope: Scope, stdin: str | None
    ) -> tuple[str | None, list[tuple[str, str]], list[str]]:
        """Returns the input, each output as (operator, target), and the arguments that stood after a redirect."""
        targets: list[tuple[str, str]] = []
        arguments: list[str] = []
        for redirect in redirects:
            if redirect.type == "heredoc_redirect":
                raise Unreadable("has a here-document that cannot be told from the text around it")
            parts = redirect.children
            at = 1 if parts[0].type == "file_descriptor" else 0
            operator = self.script.source[redirect.start_byte : parts[at].end_byte].decode(errors="replace")
            if self.script.source.startswith(b"<<<", parts[at].start_byte):
                stdin = " ".join(self.value(part, scope) for part in parts[at + 1 : at + 2]) + "\n"
                arguments += self.fields(parts[at + 2 :], scope)
                continue
            if self.script.source.startswith(b"<>", parts[at].start_byte):
                operator += ">>"
            words = self.fields(parts[at + 1 :], scope)
            target = "" if operator.endswith("-") or not words else words.pop(0)
            arguments += words
            if not target or (operator.endswith("&") and (target.isdigit() or target == "-" or starts_unknown(target))):
                continue
            if ">" not in operator:
                stdin = self._input(target, scope)
                continue
            targets.append((operator, target))
            self.ledger.probing |= target == "/dev/null"
        return stdin, targets, arguments

    def _input(self, target: str, scope: Scope) -> str | None:
        for number, heredoc in enumerate(self.script.heredocs):
            if target == f"{HEREDOC}{number}":
                return self.heredoc(heredoc.body, scope) if heredoc.expands else heredoc.body
        self.ledger.command = len(self.ledger.commands)
        return self.ledger.read(target, scope)

    def _close(self, targets: list[tuple[str, str]], output: str | None, scope: Scope, first: int) -> str | None:
        for operator, target in targets:
            is_stdout = operator[0] in ">&" or operator.startswith("1>")
            self.ledger.command = first if first < len(self.ledger.commands) else None
            if is_stdout and ">>" not in operator and self.ledger.is_input(target, scope):
                output = ""  # The shell empties the file before the command can read it.
            self.ledger.write(target, scope, "append" if ">>" in operator else "replace", output if is_stdout else None)
            output = "" if is_stdout else output
        return output

    def _redirected(self, node: Node, scope: Scope, stdin: str | None, redirects: Redirects) -> str | None:
        children = node.named_children
        redirects = [*(child for child in children if child.type in _REDIRECTS), *redirects]
        if children[0].type not in _REDIRECTS:
            return self._walk(children[0], scope, stdin, redirects)
        stdin, targets, words = self._open(redirects, scope, stdin)
        first = len(self.ledger.commands)
        return self._close(targets, self._invoke(words, scope, stdin), scope, first)

    def _negated(self, node: Node, scope: Scope, stdin: str | None, redirects: Redirects) -> str | None:
        self.ledger.probing, probing = True, self.ledger.probing
        output = self._walk(node.children[-1], scope, stdin, redirects)
        self.ledger.probing = probing
        return output

    def _pipeline(self, node: Node, scope: Scope, stdin: str | None, redirects: Redirects) -> str | None:
        stages = [child for child in node.named_children if child.type != "comment"]
        for stage in stages:
            # In `cd x && a 2>&1 | b` the grammar makes the whole list a stage, though the `cd` is no part of it.
            holds_list = stage.type == "redirected_statement" and stage.children[0].type == "list"
            stdin = self._walk(
                stage, scope if holds_list else scope.copy(), stdin, redirects if stage is stages[-1] else ()
            )
        return stdin

    def _list(self, node: Node, scope: Scope, stdin: str | None, redirects: Redirects) -> str | None:
        links: list[tuple[bool, Node]] = []
        while node.type == "list":
            children = node.children
            links.append((any(child.type == "||" for child in children), children[-1]))
            node = children[0]
        links.append((False, node))
        probing = self.ledger.probing
        outputs: list[str | None] = []
        while links:
            is_fallback, link = links.pop()
            self.ledger.probing = probing or any(later for later, _ in links[-8:])
            branch = scope.copy() if is_fallback else scope
            outputs.append(self._walk(link, branch, stdin, () if links else redirects))
            if is_fallback:
                scope.merge(branch)
                if re.search(r"\b(exit|return)\b", self.script.text(link)):
                    scope.cwd_if_cd_fails = None
        self.ledger.probing = probing
        return outputs[-1] if redirects else _joined(outputs)

    def _sequence(self, node: Node, scope: Scope, stdin: str | None) -> str | None:
        outputs: list[str | None] = []
        for child in node.named_children:
            outputs.append(self._walk(child, scope, stdin))
            if scope.cwd_if_cd_fails:
                scope.missed_cwd, scope.cwd, scope.cwd_if_cd_fails = scope.cwd, scope.cwd_if_cd_fails, None
        return _joined(outputs)

    def _subshell(self, node: Node, scope: Scope, stdin: str | None) -> str | None:
        return self._sequence(node, scope.copy(), stdin)

    def _branch(self, node: Node, scope: Scope, stdin: str | None) -> None:
        self.ledger.probing = True
        if scope.arguments and "shift" in self.script.text(node):
            scope.arguments = None  # How often it shifts is not known.
        branch = scope.copy()
        for child in node.named_children:
            if child.type in ("elif_clause", "else_clause", "case_item"):
                other = scope.copy()
                self._sequence(child, other, stdin)
                branch.merge(other)
            else:
                self._walk(child, branch, stdin)
        scope.merge(branch)

    def _for(self, node: Node, scope: Scope, stdin: str | None) -> str | None:
        name, body = self.script.text(node.named_children[0]), node.named_children[-1]
        values = self.fields(node.children_by_field_name("value"), scope)
        outputs: list[str | None] = []
        for value in values if 0 < len(values) <= MAX_ROUNDS else [unknown(f"${name}")]:
            scope.variables[name] = [value]
            outputs.append(self._walk(body, scope, stdin))
        return _joined(outputs)

    def _function(self, node: Node, scope: Scope, stdin: str | None) -> str:
        name = self.script.text(node.named_children[0])
        scope.functions = scope.functions | {name: (node, self.script)}
        self._uncalled[name] = (node, self.script)
        return ""

    def _assignment(self, node: Node, scope: Scope, stdin: str | None) -> str:
        target, operator, *rest = node.children
        name = self.script.text(target).partition("[")[0]
        if rest and rest[0].type == "array":
            values = self.fields([item for item in rest[0].named_children if item.type != "comment"], scope)
        else:
            values = ["".join(self.value(part, scope) for part in rest)]
        if operator.type != "=" or target.type == "subscript":
            self.substitutions_in(target, scope)
            values = [unknown(f"${name}")]
        scope.variables[name] = values
        return ""

    def _unset(self, node: Node, scope: Scope, stdin: str | None) -> str:
        self.substitutions_in(node, scope)
        for name in map(self.script.text, node.named_children):
            scope.variables[name] = [""]
            scope.functions = {other: body for other, body in scope.functions.items() if other != name}
        return ""

    def _test(self, node: Node, scope: Scope, stdin: str | None) -> str:
        children = node.named_children
        if len(children) == 2 and _FILE_TEST.fullmatch(self.script.text(children[0])):
            self.ledger.note_test(self.value(children[1], scope), scope)
            return ""
        for child in children:
            if child.type in ("unary_expression", "binary_expression", "parenthesized_expression"):
                self._test(child, scope, stdin)
            elif child.type == "redirected_statement":
                self._walk(child, scope, stdin)
            else:
                self.substitutions_in(child, scope)
        return ""

    def _bare_redirect(self, node: Node, scope: Scope, stdin: str | None) -> str | None:
        """As in `$(<file)`."""
        stdin, targets, _ = self._open([node], scope, None)
        return self._close(targets, "" if targets else stdin, scope, len(self.ledger.commands))

    def _expression(self, node: Node, scope: Scope, stdin: str | None) -> str:
        self.substitutions_in(node, scope)
        return ""


def _joined(outputs: list[str | None]) -> str | None:
    if len(outputs) == 1:
        return outputs[0]
    known = [output for output in outputs if output is not None]
    return "".join(known) if len(known) == len(outputs) and sum(map(len, known)) <= MAX_VALUE else None


_TAKE_REDIRECTS: dict[str, Callable[[Walker, Node, Scope, str | None, Redirects], str | None]] = {
    "command": Walker._command,
    "list": Walker._list,
    "negated_command": Walker._negated,
    "pipeline": Walker._pipeline,
    "redirected_statement": Walker._redirected,
}
_STEPS: dict[str, Callable[[Walker, Node, Scope, str | None], str | None]] = {
    **dict.fromkeys(
        ("program", "compound_statement", "do_group", "declaration_command", "variable_assignments"), Walker._sequence
    ),
    **dict.fromkeys(("subshell", "command_substitution", "process_substitution"), Walker._subshell),
    **dict.fromkeys(("if_statement", "case_statement", "while_statement", "c_style_for_statement"), Walker._branch),
    "file_redirect": Walker._bare_redirect,
    "for_statement": Walker._for,
    "function_definition": Walker._function,
    "test_command": Walker._test,
    "unset_command": Walker._unset,
    "variable_assignment": Walker._assignment,
}
