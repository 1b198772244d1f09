"""Tells whether a test went together with the code that it tested."""

import functools
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tree_sitter import Node

from goppi.evaluators.weakening.bodies import FUNCTIONS
from goppi.evaluators.weakening.commands import Read
from goppi.evaluators.weakening.names import language_of, source_language_of
from goppi.evaluators.weakening.syntax import STRINGS, ancestors, field, grammar_of, parse, parts, text, tokens, walk

_DEFINES = re.compile(r"\w+_(?:definition|declaration|declarator|item|spec)|assignment|enum_variant")
_IMPORTS = re.compile(r"import_\w*statement|use_declaration")
_OPTION = re.compile(r'"(?:[A-Za-z_]\w+|--[\w-]+|/[\w/-]+)')
_SYNTAX = frozenset("def class function func fn pub const let var return self this".split())
_RENAMED = 0.6
"""The share of its words that code keeps when it is only renamed or moved."""


class SourceChanges(NamedTuple):
    before: Mapping[str, str]
    """The text that each changed file of source code had at the start."""
    names: Sequence[str]
    """The project's files now."""


class DeletedCode:
    """The functions, classes, modules and options that are gone from the source code, and were not just renamed."""

    def __init__(self, changes: Callable[[], SourceChanges], read: Read) -> None:
        self._changes, self._read = functools.cache(changes), functools.cache(read)
        self._is_deleted = functools.cache(self._look_for)

    def used_by(self, words: set[str], file: str, source: str) -> str | None:
        """What is deleted of that which a test uses. `source` is the text that its `file` had."""
        language = language_of(file) or ""
        for word in sorted(words & self._lost.keys()):
            if self._is_deleted(word, language):
                return word.removeprefix('"')
        for statement in (each for each in walk(parse(source, grammar_of(file))) if _IMPORTS.fullmatch(each.type)):
            named: set[str] = set(re.findall(r"[\w-]+", text(statement)))
            origin = field(statement, "module_name") or field(statement, "source")
            for module in sorted(named & self._modules.keys()):
                given = self._modules[module] if module in re.findall(r"[\w-]+", origin) else set()
                if words & named & (given | {module}):
                    return module
        return None

    @functools.cached_property
    def _sides(self) -> list[dict[str, list[tuple[str, frozenset[str]]]]]:
        """What each changed file offered before, and what it offers now."""
        before = self._changes().before
        return [{name: list(_offers(name, read(name))) for name in before} for read in (before.__getitem__, self._read)]

    @functools.cached_property
    def _lost(self) -> dict[str, set[str]]:
        """With the files that had each."""
        old, new = self._sides
        known = {name: {word for word, _ in each} for name, each in old.items()}
        gained = [around for name, each in new.items() for word, around in each if word not in known[name]]
        lost, renamed = dict[str, set[str]](), set()
        for name, offers in old.items():
            kept = {word for word, _ in new[name]}
            for word, around in (each for each in offers if each[0] not in kept):
                lost.setdefault(word, set()).add(name)
                if around and any(len(around & each) >= _RENAMED * len(around) for each in gained):
                    renamed.add(word)
        return {word: names for word, names in lost.items() if word not in renamed}

    @functools.cached_property
    def _modules(self) -> dict[str, set[str]]:
        """The deleted files, by the name under which they were imported, with what was lost with each."""
        found = {}
        for name, offers in self._sides[0].items():
            lost = {word for word, _ in offers if name in self._lost.get(word, ())}
            if name not in self._changes().names and 2 * len(lost) > len({word for word, _ in offers}):
                stem = posixpath.splitext(name)[0].removesuffix("/__init__").removesuffix("/index")
                found[posixpath.basename(stem)] = lost
        return found

    def _look_for(self, word: str, language: str) -> bool:
        if not any(source_language_of(name) == language for name in self._lost[word]):
            return False
        bare = word.removeprefix('"')
        names = (name for name in self._changes().names if source_language_of(name) == language)
        holders = (parse(self._read(name), grammar_of(name)) for name in names if bare in self._read(name))
        return all({bare, f'"{bare}'}.isdisjoint(tokens(each)) for each in holders)


def _offers(name: str, source: str) -> Iterator[tuple[str, frozenset[str]]]:
    """Each word by which a test can reach this code, with the words around it. Local names are none."""
    root = parse(source, grammar_of(name))
    lines, pending = source.split("\n"), [root]

    def in_line(node: Node, word: str) -> frozenset[str]:
        return frozenset(re.findall(r"[\w/-]+", lines[node.start_point[0]])) - {word.removeprefix('"')}

    while pending:
        node = pending.pop()
        if name.endswith(".rs") and "test" in _attributes(node):
            continue
        pending += parts(node)
        if node.type in STRINGS and _OPTION.fullmatch(word := tokens(node)[0]):
            # As `options.get("width")` is reached by `width=`. A plain string in a test may be just its expected value.
            yield word if word[1] in "-/" else word[1:], in_line(node, word)
        elif node.type.endswith("default_parameter"):
            yield field(node, "name"), in_line(node, field(node, "name"))
        elif _DEFINES.fullmatch(node.type) and (word := field(node, "name") or field(node, "left")):
            if not any(each.type in FUNCTIONS for each in ancestors(node, root)):
                yield word, frozenset(each for each in tokens(node) if re.match(r'["\w]', each)) - {word} - _SYNTAX


def _attributes(node: Node) -> str:
    before = node.prev_named_sibling
    return text(before) + _attributes(before) if before and before.type == "attribute_item" else ""
