"""YAML as nodes that know their lines, read with the rules of YAML 1.2: `no`, `010` and `1:30` stay as written."""

import json
import re
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode

from goppi.core.errors import ConfigError, Location, Problem
from goppi.core.events import MAX_NESTING

MAX_ALIASED_NODES = 1_000_000

_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]*)\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?")
_CUTS_TEXT = re.compile(r"[ \t]{1,9}(#(?:[^\s#]| \d+$).*)", re.MULTILINE)
_LINE_END = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
_ONLY_JSON = re.compile(r"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|[\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def line_of(node: Node) -> int:
    return node.start_mark.line + 1


def is_plain(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style and not node.tag.endswith(":str!")


def scalar_value(node: ScalarNode) -> Any:
    text: str = node.value
    if not is_plain(node):
        return text
    if len(text) <= 5 and text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text


def is_null(node: Node) -> bool:
    return isinstance(node, ScalarNode) and len(node.value) <= 4 and scalar_value(node) is None


def parse_documents(text: str, file: str, warnings: list[Problem] | None = None) -> list[Node]:
    """The documents that are not empty. Raises `ConfigError` for bad syntax, or input past the limits."""
    text = _json_as_yaml(text) if text.lstrip().startswith(("{", "[")) else text
    try:
        return [node for node in _Composer(file, warnings).compose(text) if not is_null(node)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        has_tab = "\t" in "".join(text.split("\n")[line - 1 : line])
        fix = "Indent with spaces, not tabs." if has_tab else "Check the indentation, and quote text that has ': '."
        raise ConfigError([Location(file, line).problem(f"invalid YAML: {error.problem}. {fix}")]) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise ConfigError([Location(file, line).problem("a control character is here. Save as plain UTF-8.")]) from None


def _json_as_yaml(text: str) -> str:
    """JSON may hold what libyaml refuses or takes for a line's end: half characters, controls, a tab at the margin."""
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text

    def escaped(found: re.Match[str]) -> str:
        character = json.loads(f'"{found[0]}"')
        return f"\\U{ord(character):08x}"

    return _ONLY_JSON.sub(escaped, text.replace("\t", " "))


class _Composer:
    """PyYAML's own composer recurses in C, where deep nesting is a crash, and cannot limit what aliases expand to."""

    def __init__(self, file: str, warnings: list[Problem] | None) -> None:
        self._file, self._warnings = file, warnings
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._aliased = 0

    def compose(self, text: str) -> list[Node]:
        documents: list[Node] = []
        children, count = documents, 0
        enclosing: list[tuple[Any, list[Node], int]] = []
        lines = _LINE_END.split(text) if self._warnings is not None and _CUTS_TEXT.search(text) else []
        for event in yaml.parse(text, yaml.CSafeLoader):
            if isinstance(event, yaml.ScalarEvent):
                if lines and event.value and not event.style:
                    self._warn_if_cut(event, lines)
                count += 1
                children.append(self._named(event, ScalarNode(self._tag(event), event.value, style=event.style), 1))
            elif isinstance(event, yaml.CollectionStartEvent):
                if len(enclosing) >= MAX_NESTING:
                    raise self._refuse(event, f"this is nested more than {MAX_NESTING} levels deep. Flatten it.")
                enclosing.append((event, children, count))
                children, count = [], count + 1
            elif isinstance(event, yaml.CollectionEndEvent):
                start, siblings, count_before = enclosing.pop()
                siblings.append(self._named(start, self._collection(start, children), count - count_before))
                children = siblings
            elif isinstance(event, yaml.AliasEvent):
                node, size = self._alias(event)
                count += size
                children.append(node)
        return documents

    def _warn_if_cut(self, event: Any, lines: list[str]) -> None:
        """In `contains: Order #123`, YAML takes the number for a comment."""
        end = event.end_mark
        if self._warnings is not None and (cut := _CUTS_TEXT.match(lines[end.line], end.column)):
            message = (
                f"YAML reads '{cut[1][:40]}' as a comment, so the value is only '{event.value[-40:]}'. "
                "Put the whole text in quotes, or the comment on a line of its own."
            )
            self._warnings.append(Location(self._file, end.line + 1).problem(message, "warning"))

    def _collection(self, start: Any, children: list[Node]) -> Node:
        if isinstance(start, yaml.MappingStartEvent):
            return MappingNode(self._tag(start), list(zip(children[::2], children[1::2], strict=True)))
        return yaml.SequenceNode(self._tag(start), children)

    def _tag(self, event: Any) -> str:
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            raise self._refuse(event, f"YAML reads '{event.tag}' as a tag. Put the value in quotes.")
        return f"{event.tag}!" if event.tag else ""

    def _named(self, event: Any, node: Node, size: int) -> Node:
        node.start_mark = event.start_mark
        if event.anchor:
            self._anchors[event.anchor] = (node, size)
        return node

    def _alias(self, event: Any) -> tuple[Node, int]:
        if event.anchor not in self._anchors:
            raise self._refuse(event, f"YAML reads '*{event.anchor}' as an alias. Quote it, or define the anchor.")
        self._aliased += self._anchors[event.anchor][1]
        if self._aliased > MAX_ALIASED_NODES:
            raise self._refuse(event, f"aliases expand to more than {MAX_ALIASED_NODES:,} values. Use fewer.")
        return self._anchors[event.anchor]

    def _refuse(self, event: Any, message: str) -> ConfigError:
        return ConfigError([Location(self._file, event.start_mark.line + 1).problem(message)])
