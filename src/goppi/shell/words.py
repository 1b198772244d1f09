"""Turns words into the arguments that a program would get: quotes, variables, substitutions, braces and `~`."""

import codecs
import re
from collections.abc import Sequence
from typing import Literal, Protocol

from tree_sitter import Node

from goppi.shell.braces import expand_braces
from goppi.shell.ledger import Ledger
from goppi.shell.parameters import PARAMETER, count_up, items_of, something, trimmed
from goppi.shell.scope import FOLDER, PRINTED, ExitStates, Scope, Value
from goppi.shell.syntax import Heredoc, Script, Unreadable
from goppi.shell.values import (
    BREAK,
    MARKS,
    MAX_VALUE,
    QUOTED,
    SOME_TEXT,
    Listing,
    is_known,
    put_back_unknown,
    shown,
    unknown,
)
from goppi.shell.ways import Way

Place = Literal["word", "value", "string", "heredoc"]
"""Only in a `word` are expansions split. A `value` is not quoted either, as on the right of an assignment."""

_NEEDS_WORK = re.compile("[\\\\$`'\"{~<>\ufdd4]").search
_SPECIAL = re.compile(rb"""[\\$`'"}]|[<>]\(""")
_SPECIAL_IN_HEREDOC = re.compile(rb"[\\$`]")
_NAME = re.compile(rb"[A-Za-z_]\w*|[0-9@*#?$!-]")
_QUOTED_LIST = re.compile(rb'\$(?:@|\{@\}|\{\w+\[@\]\})"')
_ANSI_C = re.compile(rb"'((?:[^'\\]|\\.)*+)'", re.DOTALL)
_BACKQUOTED = re.compile(rb"`((?:[^`\\]|\\.)*+)`", re.DOTALL)
_IN_CODE = re.compile(rb"""\\.|'[^'\n]*'|"[^"\n]*"|[()]""")
_HAS_BRACES = re.compile(r"(?<![$\\])\{").search
_SUBSTITUTIONS = ("command_substitution", "process_substitution")


class Runner(Protocol):
    ledger: Ledger
    script: Script

    def substitute(self, code: Node | str, scope: Scope) -> ExitStates:
        """Follows the commands of a substitution."""

    def spend(self, steps: int) -> None: ...


def decode_escapes(text: str) -> str:
    """Reads `\\n` and its kin, as `$'...'` and printf do."""

    def decode(escape: re.Match[str]) -> str:
        return MARKS.sub("\n", codecs.decode(escape[0], "unicode_escape"))

    return re.sub(r"\\(?:[abfnrtv\\'\"]|[0-3]?[0-7]{1,2}|x[0-9a-fA-F]{2}|u[0-9a-cA-C][0-9a-fA-F]{3})", decode, text)


def joined_words(nodes: Sequence[Node], source: bytes) -> list[list[Node]]:
    """The grammar splits some words, so neighbours join."""
    words: list[list[Node]] = []
    for node in nodes:
        if words and source[words[-1][-1].end_byte : node.start_byte] in (b"", b"\\\n"):
            words[-1].append(node)
        else:
            words.append([node])
    return words


class Expander:
    """Reads the text of words itself, as the grammar leaves many expansions unparsed. It finds their commands."""

    __slots__ = ("_at", "_end", "_reads", "_runner", "_script", "_source", "_substitutions", "_way")

    def __init__(self, runner: Runner, way: Way) -> None:
        self._runner, self._way, self._script = runner, way, runner.script
        self._reads = 0
        self._substitutions: dict[int, Node] = {}

    def fields(self, nodes: Sequence[Node]) -> list[str]:
        fields: list[str] = []
        for word in joined_words(nodes, self._script.source):
            text = self._script.source[word[0].start_byte : word[-1].end_byte].decode(errors="replace")
            if not _NEEDS_WORK(text):
                fields.append(text)
                continue
            value = self._read(word, "word")
            values = expand_braces(value) if "{" in value and self._has_braces(word) else [value]
            for value in values:
                value = self._with_home(value) if text[0] == "~" else value
                fields += (field.replace(QUOTED, "") for field in value.split(BREAK) if field)
        return fields

    def value(self, nodes: Sequence[Node]) -> str:
        """A word that is not split, such as the right side of an assignment."""
        value = _unsplit(self._read(nodes, "value")) if nodes else ""
        return self._with_home(value) if nodes and self._script.text(nodes[0]).startswith("~") else value

    def heredoc(self, heredoc: Heredoc) -> str:
        if not heredoc.expands:
            return put_back_unknown(heredoc.body, self._script.unknowns)
        self._source, self._substitutions = heredoc.body.encode(errors="replace"), {}
        self._at, self._end = 0, len(self._source)
        self._reads += 1
        return _unsplit(self._scan("heredoc"))

    def arithmetic(self, node: Node) -> None:
        """Also any other text of which only the substitutions matter."""
        self._read([node], "heredoc")
        count_up(self._way.scope, self._script.text(node))

    def _read(self, nodes: Sequence[Node], place: Place) -> str:
        self._source, self._at, self._end = self._script.source, nodes[0].start_byte, nodes[-1].end_byte
        self._substitutions = {}
        written = self._source[self._at : self._end]
        pending = list(nodes) if b"(" in written or b"`" in written else []
        while pending:
            node = pending.pop()
            if node.type in _SUBSTITUTIONS:  # The grammar counts blanks before one as part of it.
                self._substitutions[node.children[0].end_byte] = node
            else:
                pending += node.named_children
        return self._scan(place)

    def _has_braces(self, nodes: Sequence[Node]) -> bool:
        return any(
            self._has_braces(node.children)
            if node.type in ("concatenation", "command_name")
            else node.type in ("word", "brace_expression") and _HAS_BRACES(self._script.text(node))
            for node in nodes
        )

    def _with_home(self, value: str) -> str:
        user, slash, rest = value.partition("/")
        if user not in ("~", "~+"):
            return unknown(user) + slash + rest if user.startswith("~") else value
        home = self._way.value("HOME" if user == "~" else FOLDER)
        if home.items is None:
            return (unknown("~") if self._way.scope.remote else self._runner.ledger.places.home) + slash + rest
        return home.text + slash + rest

    def _text(self, start: int, end: int) -> str:
        return put_back_unknown(self._source[start:end].decode(errors="replace"), self._script.unknowns)

    def _scan(self, place: Place, closer: bytes = b"") -> str:
        """Expands up to `closer`, and steps over it."""
        parts: list[str] = []
        size, source, is_quoted = 0, self._source, place in ("string", "heredoc")
        special = _SPECIAL_IN_HEREDOC if place == "heredoc" and not closer and not self._substitutions else _SPECIAL
        while True:
            found = special.search(source, self._at, self._end)
            plain = self._text(self._at, found.start() if found else self._end)
            parts.append(self._split(plain) if closer == b"}" and place == "word" else plain)
            self._at = found.end() if found else self._end
            if not found or found[0] == closer:
                self._runner.spend(size // 20_000)
                return "".join(parts)
            mark = found[0]
            if mark == b"\\":
                parts.append(self._escaped(place))
            elif mark == b"$":
                parts.append(self._dollar(place))
            elif mark == b"`" or (mark[1:] and self._at in self._substitutions):
                parts.append(self._substitution(found.start(), place))
            elif mark == b'"' and (place != "heredoc" or closer):
                is_list = _QUOTED_LIST.match(source, self._at)
                parts.append(("" if is_list else QUOTED) + self._scan("string", b'"'))
            elif mark == b"'" and not is_quoted and (end := source.find(b"'", self._at, self._end)) >= 0:
                parts.append(QUOTED + self._text(self._at, end))
                self._at = end + 1
            else:
                parts.append(mark.decode())
            if (size := size + len(parts[-1])) > MAX_VALUE:
                raise Unreadable("expands to too much text to analyse")
            if len(parts) % 64 == 0:
                self._runner.spend(1)

    def _escaped(self, place: Place) -> str:
        following = self._source[self._at : min(self._at + 1, self._end)]
        is_special = following in (b"$`\\\n" if place == "heredoc" else b'$`\\\n"') or place in ("word", "value")
        if not following or not is_special:
            return "\\"
        if not following.isascii():
            return ""
        self._at += 1
        return following.decode().strip("\n")

    def _dollar(self, place: Place) -> str:
        source, start = self._source, self._at - 1
        following = source[self._at : min(self._at + 1, self._end)]
        if following == b"(":
            self._at += 1
            return self._substitution(start, place)
        if following == b"{":
            return self._braced(start, place)
        if name := _NAME.match(source, self._at, self._end):
            self._at = name.end()
            return self._placed(items_of(self._way, name[0].decode()), place, name[0] == b"*")
        if place in ("word", "value") and (quoted := _ANSI_C.match(source, self._at, self._end)):
            self._at = quoted.end()
            return QUOTED + decode_escapes(self._text(*quoted.span(1)))
        return "" if following == b'"' and place in ("word", "value") else "$"

    def _braced(self, start: int, place: Place) -> str:
        way, found = self._way, PARAMETER.match(self._source, self._at, self._end)
        prefix, name, index, operator = map(bytes.decode, found.groups(b"") if found else [b""] * 4)
        is_plain = found and not prefix and not re.search("[$`]", index)
        self._at = found.end() if found and is_plain else self._at + 1
        if not is_plain or (not operator and self._source[self._at : self._at + 1] != b"}"):
            self._scan("value", b"}")
            written = shown(self._text(start, self._at))
            is_empty = is_plain and not any(items_of(way, name, index=index or None) or ())
            return unknown(written) if prefix == "#" else "" if is_empty else something(way, written)
        tests = operator if operator[-1:] in ("-", "=", "?", "+") else ""
        items = items_of(way, name, tests, index or None, self._source.startswith(b"}", self._at))
        joins, operand_start = "*" in (name, index), self._at
        is_missing = not items or (operator.startswith(":") and not any(items))
        if tests and tests[-1] != "?" and is_missing != (tests[-1] == "+"):
            text = self._scan("value" if tests[-1] == "=" and place == "word" else place, b"}")
            if self._source.startswith(b"~", operand_start) and place in ("word", "value"):
                text = self._with_home(text)
            if tests[-1] != "=":
                return text
            way.scope.assign(name, _unsplit(text))
            return self._placed((_unsplit(text),), place)
        # The operand is not used, or only as a pattern. Its substitutions are judged, and change nothing.
        self._way = way.aside() if tests else way
        operand = self._scan("value" if place in ("word", "value") or not tests else place, b"}")
        self._way = way
        if tests[-1:] == "+":
            return ""
        if operator and not tests:
            is_literal = re.search(rb"""['"\\]""", self._source[operand_start : self._at])
            pattern = None if is_literal and re.search(r"[*?\[]", operand) else _unsplit(operand)
            written = shown(self._text(start, self._at))
            self._runner.spend(sum(min(len(item), 500) // 50 for item in items or ()))
            items = tuple(trimmed(way, item, operator, pattern, written) for item in items or ())
        return self._placed(items, place, joins)

    def _substitution(self, start: int, place: Place) -> str:
        way, source, node = self._way, self._source, self._substitutions.get(self._at)
        code: Node | str | None = node
        if source[start] == ord("`") and not (node and b"\\" not in source[start : node.end_byte]):
            if not (found := _BACKQUOTED.match(source, start, self._end)):
                return "`"
            code, self._at = re.sub(r"\\([$`\\])", r"\1", self._text(*found.span(1))), found.end()
        elif node and not source.startswith(b"$((", start):
            self._at = node.end_byte
        else:
            inside, end = self._at, self._closing_parenthesis()
            if source.startswith(b"$((", start) and source.endswith(b"))", 0, end) and not node:
                outer, self._end = self._end, end
                count_up(way.scope, self._scan("heredoc"))
                self._end = outer
                return unknown(self._text(start, end))
            code, self._at = node or self._text(inside, end - 1), node.end_byte if node else end
        key = (self._reads if source is not self._script.source else 0, start)
        if key not in way.outputs:
            way.outputs[key] = self._runner.substitute(code or "", way.unchosen())
        outcome, written = way.outputs[key], shown(self._text(start, self._at))
        if source[start] in b"<>":
            printed = way.choose(PRINTED, (outcome.ok or outcome.last).values(PRINTED))
            return self._runner.ledger.pipe(None if printed.items in (None, (SOME_TEXT,)) else printed.text)
        return self._placed((self._output(outcome, written),), place)

    def _closing_parenthesis(self) -> int:
        depth = 1
        for found in _IN_CODE.finditer(self._source, self._at, self._end):
            depth += {b"(": 1, b")": -1}.get(found[0], 0)
            if not depth:
                self._runner.spend((found.end() - self._at) // 200)
                return found.end()
        raise Unreadable("has a substitution that is not closed")

    def _output(self, outcome: ExitStates, written: str) -> str:
        """Chooses what a substitution prints, and with that its status."""
        statuses: dict[str, set[bool]] = {}
        options: dict[str, Value] = {}
        for scope, succeeds in ((outcome.ok, True), (outcome.failed, False)):
            failure = "" if succeeds or not outcome.ok else f"{written[:80]} fails"
            for value in scope.values(PRINTED) if scope else ():
                text = unknown(written) if value.items is None or value.text == SOME_TEXT else value.text.rstrip("\n")
                found = [(text, value.mishap or failure)]
                if value.items is None or isinstance(value.text, Listing):
                    found.append(("", f"{written[:80]} prints nothing"))
                for text, mishap in found:
                    options.setdefault(text, Value((text,), mishap=mishap))
                    statuses.setdefault(text, set()).add(succeeds)
        ordered = sorted(options.values(), key=lambda option: bool(option.mishap)) or [Value((unknown(written),))]
        text = self._way.choose(written[1:], ordered).text
        self._way.succeeds = statuses[text].pop() if len(statuses.get(text, ())) == 1 else None
        return text

    def _placed(self, items: tuple[str, ...] | None, place: Place, joins: bool = False) -> str:
        if not items:
            return ""
        if place == "word":
            return BREAK.join(map(self._split, items))
        if joins and len(items) > 1:
            return self._separators()[:1].join(items)
        return BREAK.join(item or QUOTED for item in items) if place == "string" else " ".join(items)

    def _separators(self) -> str:
        value = self._way.value("IFS")
        return " \t\n" if value.items is None or not is_known(value.text) else value.text

    def _split(self, text: str) -> str:
        separators = self._separators() if is_known(text) else " \t\n"
        return text.translate(dict.fromkeys(map(ord, separators), BREAK))


def _unsplit(text: str) -> str:
    return text.replace(BREAK, " ").replace(QUOTED, "")
