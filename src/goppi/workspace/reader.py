"""Builds specs from YAML, guided by their type annotations, and reports every mistake with its line."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from msgspec import inspect
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from goppi.core.errors import ConfigError, Location, Problem, nearest, suggest
from goppi.core.hooks import HookExample
from goppi.core.spec import Spec, Unread
from goppi.system.files import read_text
from goppi.workspace.yaml_nodes import is_null, is_plain, line_of, parse_documents, scalar_value

Item = TypeVar("Item", bound=Spec)

INVALID: Any = object()
"""Stands for a value whose problem has been reported."""

_SHAPES: dict[type[Node], str] = {MappingNode: "a mapping", SequenceNode: "a list"}
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def read_specs(path: Path, spec: type[Item], problems: list[Problem]) -> list[Item]:
    """The valid items of a file that holds one item, a list or several documents. The rest add to `problems`."""
    try:
        return parse_specs(read_text(path), str(path), spec, problems)
    except ConfigError as error:
        problems.extend(error.problems)
        return []


def parse_specs(text: str, file: str, spec: type[Item], problems: list[Problem]) -> list[Item]:
    reader = SpecReader(file, problems)
    documents = parse_documents(text, file, problems)
    nodes = [item for node in documents for item in (node.value if isinstance(node, SequenceNode) else [node])]
    return [item for node in nodes if (item := reader.read(node, describe(spec), "")) is not INVALID]


def parse_data(text: str, file: str) -> list[Any]:
    """Each document of a YAML text as plain data. Raises `ConfigError`."""
    problems: list[Problem] = []
    documents = [SpecReader(file, problems).plain(node) for node in parse_documents(text, file)]
    if problems:
        raise ConfigError(problems)
    return documents


describe = functools.cache(inspect.type_info)
_FIELDS: dict[type, dict[str, inspect.Field]] = {}


def _fields(wanted: inspect.StructType) -> dict[str, inspect.Field]:
    if wanted.cls not in _FIELDS:
        _FIELDS[wanted.cls] = {field.encode_name: field for field in wanted.fields if field.name != "at"}
    return _FIELDS[wanted.cls]


def _with_event_nested(node: Node, entries: dict[str, tuple[Node, Node]]) -> dict[str, tuple[Node, Node]]:
    """A hook's example may be the event itself, with `decision` among its fields."""
    if "event" in entries and not isinstance(entries["event"][1], ScalarNode):
        return entries
    fields = [entry for name, entry in entries.items() if name != "decision"]
    nested = {"event": (node, MappingNode(node.tag, fields, node.start_mark, node.end_mark))}
    return nested | {name: entry for name, entry in entries.items() if name == "decision"}


def _is_value(node: Node, fields: dict[str, inspect.Field]) -> bool:
    """A key with nothing after it is a slip, and so is a near miss of a field's name."""
    if isinstance(node, MappingNode):
        return not any(key.value == "<<" or nearest(str(key.value), fields, 0.85) for key, _ in node.value)
    return bool(node.value) or not is_null(node)


def option_for(node: Node, wanted: inspect.Type) -> inspect.Type:
    """The member of a union that a node of this shape is read as."""
    if not isinstance(wanted, inspect.UnionType):
        return wanted
    options = [option for option in wanted.types if not isinstance(option, inspect.NoneType)]
    shapes: tuple[type, ...] = (inspect.StrType, inspect.ListType)
    if not isinstance(node, ScalarNode):
        shapes = (inspect.DictType, inspect.StructType) if isinstance(node, MappingNode) else (inspect.ListType,)
    return next((option for option in options if isinstance(option, shapes)), options[0])


class SpecReader:
    def __init__(self, file: str, problems: list[Problem]) -> None:
        self._file = file
        self._problems = problems

    def read(self, node: Node, wanted: inspect.Type, key: str) -> Any:
        return _READERS[type(wanted)](self, node, wanted, key)

    def plain(self, node: Node, *_: object) -> Any:
        if isinstance(node, ScalarNode):
            return scalar_value(node)
        if isinstance(node, MappingNode):
            return {name: self.plain(value) for name, (_, value) in self.entries(node).items()}
        return [self.plain(item) for item in node.value]

    def _report(self, node: Node, message: str) -> Any:
        self._problems.append(Problem(self._file, line_of(node), message))
        return INVALID

    def _mismatch(self, node: Node, key: str, expected: str) -> Any:
        found = _SHAPES.get(type(node)) or ("nothing" if is_null(node) else f"'{node.value[:60]}'")
        fix = " Put it in quotes." if expected == "text" and isinstance(node, MappingNode) else ""
        return self._report(node, f"{f'{key!r}' if key else 'an item'} must be {expected}, not {found}.{fix}")

    def entries(self, node: MappingNode) -> dict[str, tuple[Node, Node]]:
        merged: dict[str, tuple[Node, Node]] = {}
        entries: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                self._report(key, "a key must be text. Put a value that starts with '{' or '[' in quotes.")
            elif key.value == "<<" and is_plain(key):
                for source in reversed(value.value) if isinstance(value, SequenceNode) else [value]:
                    if isinstance(source, MappingNode):
                        merged.update(self.entries(source))
                    else:
                        self._mismatch(source, "<<", "a mapping")
            elif key.value in entries:
                first = line_of(entries[key.value][0])
                self._report(key, f"duplicate key '{key.value}', first on line {first}. Keep one, or merge the two.")
            else:
                entries[key.value] = (key, value)
        return merged | entries if merged else entries

    def _struct(self, node: Node, wanted: inspect.StructType, key: str) -> Any:
        fields, shorthand = _fields(wanted), getattr(wanted.cls, "shorthand", None)
        if shorthand and wanted.cls.takes_any_value and _is_value(node, fields):  # type: ignore[attr-defined]
            entries = {shorthand: (node, node)}
        elif isinstance(node, MappingNode):
            entries = self.entries(node)
            if wanted.cls is HookExample:
                entries = _with_event_nested(node, entries)
        elif is_null(node) and key:
            entries = {}
        elif shorthand and key:
            entries = {shorthand: (node, node)}
        else:
            return self._mismatch(node, key, f"a mapping with keys such as {', '.join(list(fields)[:4])}")
        values = self._field_values(node, entries, fields, key)
        if values is INVALID:
            return INVALID
        written = {name: line_of(name_node) for name, (name_node, _) in entries.items() if name_node is not node}
        return self.build(wanted.cls, Location(self._file, line_of(node), written), values, node)

    def build(self, spec: type, at: Location, values: dict[str, Any], node: Node) -> Any:
        try:
            return spec(at=at, **values)
        except ConfigError as error:
            self._problems += error.problems
            return INVALID
        except ValueError as error:
            return self._report(node, str(error))

    def _field_values(
        self, node: Node, entries: dict[str, tuple[Node, Node]], fields: dict[str, inspect.Field], key: str
    ) -> Any:
        values: dict[str, Any] = {}
        misspelt: set[str | None] = set()
        for name, (name_node, value) in entries.items():
            if name in fields:
                values[fields[name].name] = self.read(value, fields[name].type, key if value is node else name)
            else:
                under = f" under '{key}'" if key else ""
                values[name] = self._report(name_node, f"unknown key '{name}'{under}. {suggest(name, fields)}")
                misspelt.add(nearest(name, fields))
        for name, field in fields.items():
            if field.required and name not in entries and name not in misspelt:
                values[name] = self._report(node, f"'{name}' is missing here. Add it.")
        return INVALID if any(value is INVALID for value in values.values()) else values

    def _union(self, node: Node, wanted: inspect.UnionType, key: str) -> Any:
        # A key with no value is a slip, so it is read as what it should have been and not as absent.
        if is_null(node) and node.value and wanted.includes_none:
            return None
        return self.read(node, option_for(node, wanted), key)

    def _list(self, node: Node, wanted: inspect.ListType, key: str) -> Any:
        nodes = node.value if isinstance(node, SequenceNode) else [] if is_null(node) else [node]
        items = [self.read(item, wanted.item_type, key) for item in nodes]
        if getattr(getattr(wanted.item_type, "cls", None), "stands_alone", False):
            items = [item for item in items if item is not INVALID] or items
        return INVALID if any(item is INVALID for item in items) else items

    def _dict(self, node: Node, wanted: inspect.DictType, key: str) -> Any:
        if not isinstance(node, MappingNode):
            return {} if is_null(node) else self._mismatch(node, key, "a mapping")
        pairs = [
            (self.read(name_node, wanted.key_type, key), self.read(value, wanted.value_type, name))
            for name, (name_node, value) in self.entries(node).items()
        ]
        return INVALID if any(part is INVALID for pair in pairs for part in pair) else dict(pairs)

    def _text(self, node: Node, wanted: object, key: str) -> Any:
        if isinstance(node, ScalarNode) and (node.value or not is_plain(node)):
            return node.value
        return self._mismatch(node, key, "text")

    def _switch(self, node: Node, wanted: object, key: str) -> Any:
        if isinstance(node, ScalarNode) and node.value.lower() in _SWITCHES:
            return _SWITCHES[node.value.lower()]
        return self._mismatch(node, key, "true or false")

    def _number(self, node: Node, wanted: inspect.IntType | inspect.FloatType, key: str) -> Any:
        is_whole = isinstance(wanted, inspect.IntType)
        try:
            number = float(node.value)
        except (TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number) or (is_whole and not number.is_integer()):
            return self._mismatch(node, key, "a whole number" if is_whole else "a number such as 0.5")
        if wanted.ge is not None and number < wanted.ge:
            return self._mismatch(node, key, f"at least {wanted.ge}")
        if wanted.gt is not None and number <= wanted.gt:
            return self._mismatch(node, key, f"above {wanted.gt}")
        if wanted.le is not None and number > wanted.le:
            return self._mismatch(node, key, f"at most {wanted.le}")
        return int(number) if is_whole else number

    def _choice(self, node: Node, wanted: inspect.LiteralType, key: str) -> Any:
        names = [str(value) for value in wanted.values]
        if not isinstance(node, ScalarNode):
            return self._mismatch(node, key, f"one of {', '.join(names)}")
        if node.value not in names:
            return self._report(node, f"'{node.value}' is not a value of '{key}'. {suggest(node.value, names)}")
        return node.value

    def _custom(self, node: Node, wanted: inspect.CustomType, key: str) -> Any:
        if wanted.cls is Unread:
            return Unread(node) if isinstance(node, MappingNode) else self._mismatch(node, key, "a mapping")
        text = self._text(node, wanted, key)
        try:
            return text if text is INVALID else wanted.cls(text)
        except ValueError as error:
            return self._report(node, str(error))


_READERS: dict[type, Callable[..., Any]] = {
    inspect.AnyType: SpecReader.plain,
    inspect.StructType: SpecReader._struct,
    inspect.UnionType: SpecReader._union,
    inspect.ListType: SpecReader._list,
    inspect.DictType: SpecReader._dict,
    inspect.StrType: SpecReader._text,
    inspect.BoolType: SpecReader._switch,
    inspect.IntType: SpecReader._number,
    inspect.FloatType: SpecReader._number,
    inspect.LiteralType: SpecReader._choice,
    inspect.CustomType: SpecReader._custom,
}
