"""Narrows a policy's hooks to the few that could match an event, so that a hundred rules cost little more than one."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import re2
from msgspec import UNSET

from goppi.core.command_patterns import CommandPattern, usually_spelt
from goppi.core.conditions import When
from goppi.core.events import Event
from goppi.core.matching import as_text, names_for_hooks, values_at
from goppi.core.patterns import is_glob, name_matcher, re2_options
from goppi.core.records import Facts
from goppi.core.state import RunState
from goppi.engine.bindings import Binding

_MOST_SHELVES = 4096


class HookIndex:
    def __init__(self, bindings: Sequence[Binding]) -> None:
        self._bindings = bindings
        self._shelves: dict[tuple[str, str | None, str | None], _Shelf] = {}
        self.events = frozenset(event for binding in bindings for event in binding.events)
        self._is_tool = {each: name_matcher(names) for each in bindings if (names := _tools_of(each.hook.when))}

    def matching(self, event: Event, facts: Facts, state: RunState) -> list[Binding]:
        return [binding for binding in self.candidates(event, facts) if binding.applies(event, facts, state)]

    def candidates(self, event: Event, facts: Facts) -> list[Binding]:
        """In the order given. It may hold a hook that does not match, and never lacks one that does."""
        key = (event.event, event.tool_name, event.host_tool)
        shelf = self._shelves.get(key)
        if shelf is None:
            if len(self._shelves) > _MOST_SHELVES:
                self._shelves.clear()
            shelf = self._shelves[key] = _Shelf([each for each in self._bindings if self._listens(each, event)])
        return shelf.candidates(event, facts)

    def _listens(self, binding: Binding, event: Event) -> bool:
        is_tool = self._is_tool.get(binding)
        names = names_for_hooks(event, has_command=True)  # The next call of this tool may have one.
        return event.event in binding.events and (is_tool is None or any(map(is_tool, names)))


def _tools_of(when: When | None) -> list[str] | None:
    return when.tool_name if when else None


class _Shelf:
    """The hooks for one event and tool. Each is filed under one thing that its condition needs."""

    def __init__(self, bindings: list[Binding]) -> None:
        self._bindings = bindings
        self._always: list[int] = []
        self._by_program: dict[str, list[int]] = defaultdict(list)
        self._by_value: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        self._by_pattern: dict[str, list[tuple[str, int]]] = defaultdict(list)
        for position, binding in enumerate(bindings):
            if not (binding.hook.when and self._file(binding.hook.when, position)):
                self._always.append(position)
        self._unfiled = [bindings[position] for position in self._always]
        self._sets = {field: _pattern_set(patterns) for field, patterns in self._by_pattern.items()}

    def _file(self, when: When, position: int) -> bool:
        programs = {CommandPattern(command).program for command in when.command or ()}
        if programs and not any(map(is_glob, programs)):
            for program in programs:
                self._by_program[program].append(position)
            return True
        for field, test in (when.arguments or {}).items():
            wanted = test.equals if isinstance(test.equals, list) else [test.equals]
            if test.equals is not UNSET and all(isinstance(value, str) for value in wanted):
                for value in wanted:
                    self._by_value[field][value].append(position)
                return True
            if test.matches:
                self._by_pattern[field] += [(pattern.source, position) for pattern in test.matches]
                return True
        return False

    def candidates(self, event: Event, facts: Facts) -> list[Binding]:
        found: list[int] = []
        if self._by_program:
            for words in map(usually_spelt, facts.commands):
                found += self._by_program.get(words[0], ()) if words else ()
        for field, by_value in self._by_value.items():
            for value in values_at(event.arguments, field):
                # The number 150 equals "150.00", which no look-up by text would find.
                found += by_value.get(value, ()) if isinstance(value, str) else sum(by_value.values(), [])  # noqa: RUF017
        for field, patterns in self._by_pattern.items():
            for value in values_at(event.arguments, field):
                found += [patterns[number][1] for number in _matches(self._sets[field], len(patterns), value)]
        return [self._bindings[position] for position in sorted({*found, *self._always})] if found else self._unfiled


def _pattern_set(patterns: list[tuple[str, int]]) -> Any:
    options = re2_options()
    options.max_mem = 64 << 20
    together = re2.Set.SearchSet(options)
    try:
        # The empty pattern always matches, which tells "none matched" from "ran out of memory".
        for source in (*(source for source, _ in patterns), ""):
            together.Add(source.encode())
        together.Compile()
    except re2.error:
        return None
    return together


def _matches(together: Any, count: int, value: object) -> Sequence[int]:
    numbers = together and together.Match(as_text(value).encode(errors="replace"))
    return [number for number in numbers if number < count] if numbers else range(count)
