"""Parses with tree-sitter-bash.

The grammar misreads many ordinary here-documents (two on a line, `;` after one, a substitution after an indent),
so their bodies are lifted out first and a numbered input redirect is left in place of each.
"""

import re
import threading
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from goppi.shell.values import MARKS

MAX_BYTES = 2_000_000
MAX_CODE_BYTES = 100_000
"""Without the bodies of here-documents."""
MAX_RETRIES = 16

HEREDOC = "__goppi_heredoc_"
_OPENER = re.compile(rb"""(?<!<)<<(-?)[ \t]*((?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s;&|<>()'"\\`])+)""")
_LINE_END = re.compile(rb"(?<!\\)\n")
_ESCAPED_START = re.compile(rb"\n(?=\\.)")
_LANGUAGE = Language(tree_sitter_bash.language())
_threads = threading.local()


class Unreadable(Exception):
    """The command cannot be analysed. The text completes the sentence "This command ..."."""


class Heredoc(NamedTuple):
    body: str
    expands: bool


class Script(NamedTuple):
    root: Node
    source: bytes
    heredocs: list[Heredoc]

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")


def parse(text: str) -> Script:
    if len(text) > MAX_BYTES:
        raise Unreadable(f"is too long to analyse (over {MAX_BYTES:,} characters)")
    if MARKS.search(text):
        raise Unreadable("holds a null byte or a non-character")
    source = text.removeprefix("\ufeff").encode(errors="replace").replace(b"\r\n", b"\n")
    script = _with_heredocs(source) if b"<<" in source else Script(_tree(source), source, [])
    if b"\n\\" in script.source:
        script = _with_lines_apart(script)
    if script.root.has_error:
        raise Unreadable("cannot be parsed as a shell command")
    return script


def _tree(source: bytes) -> Node:
    if len(source) > MAX_CODE_BYTES:
        raise Unreadable(f"is too long to analyse (over {MAX_CODE_BYTES:,} bytes outside here-documents)")
    try:
        parser: Parser = _threads.parser
    except AttributeError:
        parser = _threads.parser = Parser(_LANGUAGE)
    return parser.parse(source).root_node


def _with_lines_apart(script: Script) -> Script:
    """The grammar joins a line that starts with a backslash, such as `\\rm x`, to the line before."""

    def apart(line_end: re.Match[bytes]) -> bytes:
        node = script.root.descendant_for_byte_range(line_end.start(), line_end.end())
        return b"\n " if node and node.type == "word" else b"\n"

    source = _ESCAPED_START.sub(apart, script.source)
    return Script(_tree(source), source, script.heredocs)


def _with_heredocs(original: bytes) -> Script:
    """Takes every `<<WORD` for an opener, and tries again without any that the parser finds in quotes or a comment."""
    not_openers: set[int] = set()
    for _ in range(MAX_RETRIES):
        source, heredocs, places = _lift(original, not_openers)
        root = _tree(source)
        wrong = next((before for before, after in places if not _is_redirect(root, after)), None)
        if wrong is None:
            return Script(root, source, heredocs)
        not_openers.add(wrong)
    root = _tree(original)
    return Script(root, original, [])


def _is_redirect(root: Node, offset: int) -> bool:
    node = root.descendant_for_byte_range(offset, offset + 1)
    return node is not None and node.parent is not None and node.parent.type == "file_redirect"


def _lift(source: bytes, not_openers: set[int]) -> tuple[bytes, list[Heredoc], list[tuple[int, int]]]:
    code = bytearray()
    heredocs: list[Heredoc] = []
    places: list[tuple[int, int]] = []
    position = 0
    while first := _OPENER.search(source, position):
        line_end = _LINE_END.search(source, first.end())
        end = body_start = line_end.end() if line_end else len(source)
        for opener in _OPENER.finditer(source, first.start(), end):
            if opener.start() not in not_openers:
                code += source[position : opener.start()]
                places.append((opener.start(), len(code)))
                code += f"<{HEREDOC}{len(heredocs)} ".encode()
                position = opener.end()
                heredoc, body_start = _body(source, body_start, opener)
                heredocs.append(heredoc)
        code += source[position:end]
        position = body_start
        if len(code) > MAX_CODE_BYTES:
            break
    return bytes(code + source[position:]), heredocs, places


def _body(source: bytes, start: int, opener: re.Match[bytes]) -> tuple[Heredoc, int]:
    strips_tabs, written = opener.groups()
    word = written.translate(None, b"'\"\\")
    indent = rb"\t*" if strips_tabs else b""
    closer = re.compile(rb"^" + indent + re.escape(word) + rb"(?:\n|\Z|(?=\)))", re.MULTILINE).search(source, start)
    body = source[start : closer.start() if closer else None]
    if strips_tabs:
        body = re.sub(rb"(?m)^\t+", b"", body)
    return Heredoc(body.decode(errors="replace"), word == written), closer.end() if closer else len(source)
