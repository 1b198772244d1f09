"""Turns words into the arguments that a program would get: quotes, variables, substitutions, braces and `~`."""

import codecs
import fnmatch
import re
from abc import ABC, abstractmethod

from tree_sitter import Node

from goppi.shell.ledger import Ledger
from goppi.shell.scope import Scope
from goppi.shell.syntax import Script, Unreadable
from goppi.shell.values import MARKS, is_known, unknown

MAX_FIELDS = 2_000
MAX_VALUE = 2_000_000

_NEEDS_WORK = re.compile(r"[\\$`'\"{~<>]").search
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_QUOTED_ESCAPE = re.compile(r'\\(?:([$`"\\])|\n)')
_BRACES = re.compile(r"\{([^{},]*+,[^{}]*+|\d{1,9}\.\.\d{1,9})\}")
_PARAMETER = re.compile(r"\$\{(\w+|[@*])(\[[@*]\])?(?:(:?[-=?]|%%?|##?)(.*))?\}", re.DOTALL)
_IN_HEREDOC = re.compile(r"\\([$`\\\n])|\$(\w+)|\$\{(\w+)\}|`([^`]*)`|\$\(")
_NAME = re.compile(r"\w+")
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL")
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_EXPANSIONS = frozenset({"simple_expansion", "expansion", "arithmetic_expansion", *_SUBSTITUTIONS})
_BREAK = "\ufdd2"
"""Stands where an unquoted expansion splits a word."""


def decode_escapes(text: str) -> str:
    """Reads `\\n` and its kin, as `$'...'` and printf do."""

    def decode(escape: re.Match[str]) -> str:
        return MARKS.sub("\n", codecs.decode(escape[0], "unicode_escape"))

    return re.sub(r"\\(?:[abfnrtv\\'\"]|[0-3]?[0-7]{1,2}|x[0-9a-fA-F]{2}|u[0-9a-cA-C][0-9a-fA-F]{3})", decode, text)


class Expander(ABC):
    ledger: Ledger
    script: Script

    @abstractmethod
    def substitute(self, code: Node | str, scope: Scope) -> str | None:
        """Follows the commands of a substitution and returns their output, if it is known."""

    def fields(self, nodes: list[Node], scope: Scope) -> list[str]:
        """The arguments for a run of words. The grammar splits some words, such as `$a/$b/c`, so neighbours join."""
        source = self.script.source
        fields: list[str] = []
        index, count = 0, len(nodes)
        while index < count:
            first = index
            start, end = nodes[index].byte_range
            index += 1
            while index < count and source[end : nodes[index].start_byte] in (b"", b"\\\n"):
                end = nodes[index].end_byte
                index += 1
            text = source[start:end].decode(errors="replace")
            if not _NEEDS_WORK(text):
                fields.append(text)
            else:
                fields += self._word(nodes[first:index], text, scope)
        return fields

    def value(self, node: Node, scope: Scope) -> str:
        """A word that is not split, such as the right side of an assignment."""
        value = self._join([node], scope, splits=False).replace(_BREAK, " ")
        return self._with_home(value, scope) if self.script.text(node).startswith("~") else value

    def heredoc(self, body: str, scope: Scope) -> str:
        parts: list[str] = []
        position = 0
        while found := _IN_HEREDOC.search(body, position):
            parts.append(body[position : found.start()])
            escaped, name, braced, code = found.groups()
            position = found.end()
            if escaped:
                parts.append(escaped.strip("\n"))
            elif name or braced:
                parts.append(" ".join(self.variable(name or braced, scope)))
            else:
                if code is None:
                    position = _closing_parenthesis(body, position)
                    code = body[found.end() : position - 1]
                output = None if code.startswith("(") and "$(" not in code else self.substitute(code, scope)
                parts.append(unknown(f"$({code})") if output is None else output.rstrip("\n"))
        return _bounded("".join(parts) + body[position:])

    def variable(self, name: str, scope: Scope) -> list[str]:
        if name in scope.variables:
            return scope.variables[name]
        if scope.arguments is not None and name in ("@", "*"):
            return scope.arguments
        if scope.arguments is not None and name in tuple("123456789"):
            return scope.arguments[int(name) - 1 : int(name)]
        if name in ("PWD", "IFS"):
            return [scope.cwd if name == "PWD" else " "]
        # Only paths are taken from the environment: any other value might be a secret, and would reach the trace.
        value = "" if scope.remote else self.ledger.places.variable(name)
        return [value if value.startswith("/") and not _SECRET_NAME.search(name) else unknown(f"${name}")]

    def substitutions_in(self, node: Node, scope: Scope) -> None:
        pending = [node]
        while pending:
            inner = pending.pop()
            if inner.type in _SUBSTITUTIONS:
                self.substitute(inner, scope)
            elif inner.type == "regex" or (inner.type == "word" and "`" in self.script.text(inner)):
                self.heredoc(self.script.text(inner), scope)  # The grammar leaves substitutions in these unparsed.
            else:
                pending += reversed(inner.named_children)

    def _word(self, nodes: list[Node], text: str, scope: Scope) -> list[str]:
        value = self._join(nodes, scope, splits=True)
        values = [value]
        if "{" in value and any(leaf.type in ("word", "brace_expression") for leaf in self._braces_in(nodes)):
            values = _expand_braces(value)
        if text[0] == "~":
            values = [self._with_home(value, scope) for value in values]
        if _BREAK in value:
            return [field for value in values for field in value.split(_BREAK) if field]
        return values if value or text[0] in "'\"" else []

    def _braces_in(self, nodes: list[Node]) -> list[Node]:
        return [leaf for leaf in _leaves(nodes) if "{" in self.script.text(leaf)]

    def _with_home(self, value: str, scope: Scope) -> str:
        user, slash, rest = value.partition("/")
        home = self.variable("HOME", scope)[0] if user == "~" else scope.cwd if user == "~+" else unknown(user)
        return home + slash + rest

    def _join(self, nodes: list[Node], scope: Scope, splits: bool) -> str:
        parts: list[str] = []
        after_dollar = False
        for node in _leaves(nodes):
            kind, text = node.type, self.script.text(node)
            if after_dollar and kind in ("word", "number") and (name := _NAME.match(text)):
                parts[-1] = " ".join(self.variable(name[0], scope))
                text = text[name.end() :]
            elif after_dollar and kind == "string":
                parts.pop()
            after_dollar = kind == "$"
            if kind in _EXPANSIONS:
                value = " ".join(self._expansion(node, text, scope))
                parts.append(re.sub(r"[ \t\n]+", _BREAK, value) if splits else value)
            else:
                parts.append(self._literal(node, kind, text, scope))
        return _bounded("".join(parts))

    def _literal(self, node: Node, kind: str, text: str, scope: Scope) -> str:
        if kind == "raw_string":
            return text[1:-1]
        if kind == "string":
            return self._string(node, text, scope)
        if kind == "ansi_c_string":
            return decode_escapes(text[2:-1])
        if kind == "translated_string":
            return self._join(node.named_children, scope, splits=False)
        return _ESCAPE.sub(r"\1", text) if "\\" in text else text

    def _string(self, node: Node, text: str, scope: Scope) -> str:
        if "$" not in text and "`" not in text:
            return _unescape(text[1:-1])
        source = self.script.source
        parts: list[str] = []
        position = node.start_byte + 1
        for child in node.named_children:
            if child.type in _EXPANSIONS:
                written = self.script.text(child)
                blank = written[: len(written) - len(written.lstrip())]  # The grammar counts it as part of the child.
                parts.append(_unescape(source[position : child.start_byte].decode(errors="replace")) + blank)
                parts.append(_BREAK.join(self._expansion(child, written.lstrip(), scope)))
                position = child.end_byte
        return "".join(parts) + _unescape(source[position : node.end_byte - 1].decode(errors="replace"))

    def _expansion(self, node: Node, text: str, scope: Scope) -> list[str]:
        kind = node.type
        if kind == "simple_expansion":
            values = self.variable(text[1:], scope)
            return values if text in ("$@", "$*") else values[:1]
        if kind in _SUBSTITUTIONS:
            output = self.substitute(node, scope)
            if kind == "process_substitution":
                return [self.ledger.pipe(output)]
            return [unknown(text) if output is None else output.rstrip("\n")]
        self.substitutions_in(node, scope)
        parameter = _PARAMETER.fullmatch(text)
        return (parameter and self._parameter(parameter, scope)) or [unknown(text)]

    def _parameter(self, parameter: re.Match[str], scope: Scope) -> list[str] | None:
        name, every, operator, operand = parameter.groups()
        values = self.variable(name, scope)
        if not operator or operator.endswith("?"):
            return values if every or name in "@*" else values[:1]
        is_unset = name not in scope.variables and not scope.remote and not self.ledger.places.variable(name)
        if is_unset and name.isidentifier() and operator[-1] in "-=" and operand and not _NEEDS_WORK(operand):
            return [operand]
        if len(values) != 1 or not values[0] or not is_known(values[0]):
            return None
        if operator[0] not in "%#":
            return values
        return None if _NEEDS_WORK(operand) or len(values[0]) > 500 else [_trim(values[0], operator, operand)]


def _leaves(nodes: list[Node]) -> list[Node]:
    leaves: list[Node] = []
    for node in nodes:
        leaves += _leaves(node.children) if node.type in ("concatenation", "command_name") else (node,)
    return leaves


def _bounded(value: str) -> str:
    if len(value) > MAX_VALUE:
        raise Unreadable("expands to too much text to analyse")
    return value


def _unescape(text: str) -> str:
    return _QUOTED_ESCAPE.sub(r"\1", text) if "\\" in text else text


def _trim(value: str, operator: str, pattern: str) -> str:
    cuts = range(len(value) + 1)
    for cut in reversed(cuts) if operator in ("%", "##") else cuts:
        removed, kept = (value[cut:], value[:cut]) if operator[0] == "%" else (value[:cut], value[cut:])
        if fnmatch.fnmatchcase(removed, pattern):
            return kept
    return value


def _closing_parenthesis(text: str, start: int) -> int:
    depth = 1
    for found in re.compile(r"""'[^'\n]*'|"[^"\n]*"|[()]""").finditer(text, start):
        depth += {"(": 1, ")": -1}.get(found[0], 0)
        if not depth:
            return found.end()
    raise Unreadable("has a here-document with an unclosed substitution")


def _expand_braces(value: str) -> list[str]:
    done: list[str] = []
    pending = [value]
    while pending:
        word = pending.pop()
        if not (found := _BRACES.search(word)):
            done.append(word)
            continue
        choices = found[1].split(",", MAX_FIELDS)
        if len(choices) == 1:
            low, high = sorted(map(int, found[1].split("..")))
            choices = [str(n) for n in range(low, high + 1)] if high - low < 10 else [unknown(found[1])]
        pending += (word[: found.start()] + choice + word[found.end() :] for choice in reversed(choices))
        if len(done) + len(pending) > MAX_FIELDS or len(pending) * len(word) > MAX_VALUE:
            raise Unreadable(f"expands to more than {MAX_FIELDS:,} words")
    return list(dict.fromkeys(done))
