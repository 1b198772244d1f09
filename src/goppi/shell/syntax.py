"""Parses with tree-sitter-bash.

The grammar misreads many ordinary here-documents (two on a line, `;` after one, a substitution after an indent),
so their bodies are lifted out first and a numbered input redirect is left in place of each. For a few other
things that it misreads, it is shown a stand-in of the same length: text is always taken from the real source.
"""

import re
import threading
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from goppi.shell.file_texts import FileText
from goppi.shell.values import MARKS, take_out_unknown

MAX_BYTES = 2_000_000
MAX_CODE_BYTES = 100_000
"""Without the bodies of here-documents."""
MAX_HEREDOCS = 500
MAX_RETRIES = 16

HEREDOC = "__goppi_heredoc_"
_OPENER = re.compile(rb"""(?<!<)<<(-?)[ \t]*((?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s;&|<>()'"\\`])+)""")
_LINE_END = re.compile(rb"\n(?<!\\\n)|\n(?<=\\\\\n)")
_MISREAD = re.compile(
    rb"""(?=[\[($=\\<\#])(?:
      \[\[\ [^\n]{0,300}?\ \]\] | \(\([^\n\#]{0,300}?\)\) | \$\$  # These stay as they are.
    | <<< | <> | (?<=\d)\#(?=\$)
    | (?P<plain>
        (?<=\s)=[=~](?=[\s;&|)]|\Z)       # Outside [[ ]] it is a word, but would swallow the next line.
      | \$(?![\w{(\['"@*\#?!-])           # A dollar sign that expands nothing.
      | (?<=\n)\\[^'"\n]                  # `\rm x` would join the line before.
      | (?<![^\s;&|(!])\[(?=\ )           # `[` is an ordinary command.
      | (?:(?<=[*+])|(?<=[\w/.-]\ !))\([\w|.*/@,\[\]-]{1,80}\)  # An extended glob, or zsh's glob qualifiers.
      | (?<=\w)\([./N][A-Za-z.]{0,4}\)(?=[\s;|]|\Z)
    ))""",
    re.VERBOSE,
)
_WITHIN_A_WORD = re.compile(rb"(?:(?<=(\w))|(?<=[/.:,@%+~^*?-]))\$(?=\w)")
"""The grammar ends a word at the second `$` of `$a/$b/c`, which turns the rest of an assignment into a command."""
_SUBSTRING = re.compile(rb"(\$\{\w+:)(?![-+=?])((?:[\w ():*/%+-]|\$\w){1,80})(?=\})")
_FOR_ARGUMENTS = re.compile(rb"(\bfor +\w+) (?=do\s)")
_BEFORE_COMPOUND = re.compile(
    rb"(?:^|(?<=[;&|({])) {0,99}(?:time(?: -p)?|!)(?= +(?:for|while|until|if|case|\{)\s)", re.MULTILINE
)
_BETWEEN_KEYWORDS = re.compile(rb"(\b(?:done|fi|esac)|[})]|\]\]) (?= *(?:\}|(?:done|fi|esac|then|do|else|elif)\b))")
"""Bash needs no `;` after a compound command, as in `{ for ...; done }`. The grammar does."""
_STAND_INS = {b"<<<": b"<  ", b"<>": b"> ", b"#": b"+"}
_ONE_LINE = frozenset(
    {"command", "file_redirect", "redirected_statement", "declaration_command", "unset_command", "variable_assignments"}
)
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
    unknowns: list[str]
    """The parts of the text that an outer shell has filled in with something unknown."""
    origin: FileText | None = None

    def place(self, node: Node) -> str | None:
        """The file and line, if the text is a file's."""
        if self.origin is None:
            return None
        line_start = self.source.rfind(b"\n", 0, node.start_byte) + 1
        row = self.source.count(b"\n", 0, line_start)
        lifted = self.heredocs[: self.source.count(HEREDOC.encode(), 0, line_start)] if self.heredocs else []
        return self.origin.place(row + sum(each.body.count("\n") + 1 for each in lifted))

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")


def parse(text: str, is_expanded: bool = False) -> Script:
    if len(text) > MAX_BYTES:
        raise Unreadable(f"is too long to analyse (over {MAX_BYTES:,} characters)")
    origin = text if isinstance(text, FileText) else None
    text, unknowns = take_out_unknown(text) if is_expanded else (text, [])
    if not is_expanded and MARKS.search(text):
        raise Unreadable("holds a null byte or a non-character")
    source = text.removeprefix("\ufeff").encode(errors="replace").replace(b"\r\n", b"\n")
    script = _with_heredocs(source) if b"<<" in source else Script(_tree(source), source, [], [])
    if script.root.has_error and not _only_lacks_names(script.root):
        raise Unreadable("cannot be parsed as a shell command")
    return script._replace(unknowns=unknowns, origin=origin)


def can_parse(text: str) -> bool:
    try:
        parse(text)
    except Unreadable:
        return False
    return True


def _tree(source: bytes) -> Node:
    if len(source) > MAX_CODE_BYTES:
        raise Unreadable(f"is too long to analyse (over {MAX_CODE_BYTES:,} bytes outside here-documents)")
    try:
        parser: Parser = _threads.parser
    except AttributeError:
        parser = _threads.parser = Parser(_LANGUAGE)
    shown = _MISREAD.sub(_stand_in, source)
    if b"${" in shown:
        shown = _SUBSTRING.sub(lambda found: found[1] + b"0" * len(found[2]), shown)
    if b"$" in shown:
        shown = _WITHIN_A_WORD.sub(lambda found: b"%" if found[1] else b"_", shown)
    if b" do" in shown:
        shown = _FOR_ARGUMENTS.sub(rb"\1;", shown)
    if b"time " in shown or b"! " in shown:
        shown = _BEFORE_COMPOUND.sub(lambda found: b" " * len(found[0]), shown)
    for _ in range(MAX_RETRIES):
        root = parser.parse(shown).root_node
        gaps = [found.end(1) for found in _BETWEEN_KEYWORDS.finditer(shown)] if root.has_error else []
        if not (ends := gaps or _missed_ends(root, shown)):
            return root
        marked = bytearray(shown)
        for end in ends:
            marked[end] = ord(";")
        shown = bytes(marked)
    raise Unreadable("cannot be parsed as a shell command")


def _missed_ends(root: Node, source: bytes) -> list[int]:
    """After a pipeline of three, the grammar may take the next lines for more arguments. Finds where `;` belongs."""
    ends: dict[int, int] = {}
    for line_end in _LINE_END.finditer(source):
        at = line_end.start()
        node = root.descendant_for_byte_range(at, at + 1)
        if node and node.type in _ONE_LINE and node.id not in ends:
            before = [child.end_byte for child in node.children if child.end_byte <= at and child.type != "comment"]
            ends[node.id] = before[-1] if before else at
    return list(ends.values())


def _only_lacks_names(node: Node) -> bool:
    """The grammar wants a program after `x=$(a) 2>/dev/null`, and makes up an empty one."""
    pending = [node]
    while pending:
        node = pending.pop()
        broken = [child for child in node.children if child.has_error]
        if node.is_error or not broken:
            return False
        is_nameless = node.type == "command" and node.child_count > 1
        pending += (child for child in broken if not (is_nameless and child.type == "command_name" and not child.text))
    return True


def _stand_in(found: re.Match[bytes]) -> bytes:
    if found.lastgroup == "plain":
        return b"_" * len(found[0])
    return _STAND_INS.get(found[0], found[0])


def _with_heredocs(original: bytes) -> Script:
    """Takes every `<<WORD` for an opener, and tries again without any that the parser finds in quotes or a comment."""
    not_openers: set[int] = set()
    for _ in range(MAX_RETRIES):
        source, heredocs, places = _lift(original, not_openers)
        root = _tree(source)
        wrong = next((before for before, after in places if not _is_redirect(root, after)), None)
        if wrong is None:
            return Script(root, source, heredocs, [])
        not_openers.add(wrong)
    root = _tree(original)
    return Script(root, original, [], [])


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
            if len(heredocs) > MAX_HEREDOCS:
                raise Unreadable(f"has more than {MAX_HEREDOCS} here-documents")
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
