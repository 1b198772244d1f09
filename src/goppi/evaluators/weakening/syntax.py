"""Parses source code, and reduces it to tokens that formatting does not change."""

import functools
from collections.abc import Collection, Iterator

from tree_sitter import Language, Node, Parser

STRINGS = frozenset(
    "string template_string interpreted_string_literal raw_string_literal string_literal char_literal regex".split()
)
NUMBERS = frozenset("integer float number int_literal float_literal integer_literal".split())
_LAYOUT = frozenset({",", ";", "(", ")", "{", "}", "\n", "comment", "line_comment", "block_comment"})


@functools.cache
def _language(grammar: str) -> Language:
    if grammar == "python":
        import tree_sitter_python

        return Language(tree_sitter_python.language())
    if grammar == "go":
        import tree_sitter_go

        return Language(tree_sitter_go.language())
    if grammar == "rust":
        import tree_sitter_rust

        return Language(tree_sitter_rust.language())
    import tree_sitter_typescript as typescript

    return Language(typescript.language_typescript() if grammar == "typescript" else typescript.language_tsx())


def grammar_of(name: str) -> str:
    endings = {".py": "python", ".go": "go", ".rs": "rust", "ts": "typescript"}
    return next((grammar for ending, grammar in endings.items() if name.endswith(ending)), "tsx")


def parse(source: str, grammar: str) -> Node:
    return Parser(_language(grammar)).parse(source.encode(errors="replace")).root_node


def text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def field(node: Node, name: str) -> str:
    return text(node.child_by_field_name(name))


def parts(node: Node | None) -> list[Node]:
    return [each for each in node.named_children if each.type not in _LAYOUT] if node else []


def walk(node: Node, closed: Collection[str] = ()) -> Iterator[Node]:
    """In the order of the source. A node of a `closed` type is given, and not entered."""
    pending = [node]
    while pending:
        each = pending.pop()
        yield each
        if each is node or each.type not in closed:
            pending += reversed(each.children)


def ancestors(node: Node, top: Node) -> Iterator[Node]:
    while (parent := node.parent) and parent != top:
        yield (node := parent)


def tokens(node: Node | None) -> list[str]:
    """A string becomes `"` and its content, however it was quoted."""
    found = []
    pending = [node] if node else []
    while pending:
        each = pending.pop()
        kind = each.type
        if kind in STRINGS:
            content = text(each).lstrip("rRbBuUfF#").strip("#").strip("\"'`")
            found.append('"' + " ".join(content.replace("\\'", "'").replace('\\"', '"').split()))
        elif kind in _LAYOUT:
            continue
        elif each.child_count:
            pending += reversed(each.children)
        elif word := text(each):
            found.append(word)
    return found


def key(node: Node | None) -> str:
    return " ".join(tokens(node))


def is_literal(token: str) -> bool:
    return token[0] == '"' or token[0].isdigit() or token in ("True", "False", "true", "false")


def shown(node: Node) -> str:
    return " ".join(text(node).split())
