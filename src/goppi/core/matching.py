"""Turns a `when` into a test of an event."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import UNSET, structs

from goppi.core.command_patterns import CommandPattern
from goppi.core.conditions import ArgumentTest, When
from goppi.core.events import Event
from goppi.core.patterns import PathTest, by_case, composed, is_within, name_matcher, path_matcher, reach_matcher
from goppi.core.records import Facts, Record
from goppi.core.spec import fingerprint
from goppi.core.state import RunState, Tracker
from goppi.core.tool_verbs import is_shell, may_be_shell

Test = Callable[[Event, Facts, RunState], bool]

_LARGEST_EXACT_FLOAT = 2**53


def tool_names(event: Event) -> list[str]:
    """The names of the event's tool: portable, the host's, and an MCP tool's bare one."""
    names = [name for name in (event.tool_name, event.host_tool) if name]
    return names + [name.split("__", 2)[-1] for name in names if name.startswith("mcp__")]


def names_for_hooks(event: Event, has_command: bool) -> list[str]:
    """A framework's own shell tool is judged as a shell, so a hook on `shell` must not pass it by."""
    names = tool_names(event)
    return [*names, "shell"] if any(map(may_be_shell if has_command else is_shell, names)) else names


def applies_to_skill(skills: Sequence[str] | None, event: Event, state: RunState) -> bool:
    """Whether a hook's `applies_to` names the event's skill, or one that the run has loaded."""
    return skills is None or event.skill_id in skills or any(skill in skills for skill in state.skills)


def applies_in_turn(skills: Sequence[str] | None, event: Event, state: RunState) -> bool:
    """As `applies_to_skill`, without the skills whose turn has ended."""
    return skills is None or event.skill_id in skills or any(skill in skills for skill in state.turn_skills.current)


def values_at(arguments: Any, field: str) -> list[Any]:
    """The values of a dotted field. A list on the way, or at the end, gives each of its items."""
    found, _ = found_at(arguments, field)
    return [item for value in found for item in (value if isinstance(value, list) else [value])]


def found_at(arguments: Any, field: str) -> tuple[list[Any], bool]:
    """The whole values of a dotted field, and whether they were gathered from the items of a list."""
    if isinstance(arguments, dict) and field in arguments:
        return [arguments[field]], False
    found, is_spread = [arguments], False
    for step in field.split("."):
        is_spread = is_spread or (not step.isdecimal() and any(isinstance(parent, list) for parent in found))
        found = [value for parent in found for value in _children(parent, step)]
    return found, is_spread


def _children(parent: Any, step: str) -> list[Any]:
    if isinstance(parent, dict):
        return [parent[step]] if step in parent else []
    if not isinstance(parent, list):
        return []
    if step.isdecimal():
        return parent[int(step) : int(step) + 1]
    return [value for item in parent for value in _children(item, step)]


def as_number(value: Any) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


class Condition:
    """Holds when any of `alternatives` does.

    `if_unsure` is the outcome for a value that cannot be compared. It is true where holding tightens the policy
    and false where holding loosens it, so doubt always takes the stricter side.
    """

    def __init__(self, alternatives: Sequence[When], *, if_unsure: bool = True) -> None:
        self.trackers: list[Tracker[Any]] = []
        """The run state that is passed to `holds` must have been folded with these."""
        self.holds: Test = self._any(alternatives, if_unsure, names_tool=False)

    def _any(self, alternatives: Sequence[When], unsure: bool, names_tool: bool) -> Test:
        tests = [self._all(when, unsure, names_tool or when.tool_name is not None) for when in alternatives]
        if len(tests) == 1:
            return tests[0]
        return lambda event, facts, state: any(test(event, facts, state) for test in tests)

    def _all(self, when: When, unsure: bool, names_tool: bool) -> Test:
        tests = [*_call_tests(when, unsure), *_change_tests(when)]
        for field, test in (when.arguments or {}).items():
            # With no tool named, most calls lack the field for the plain reason that they are other tools.
            tests.extend(_argument_tests(field, test, unsure, if_absent=unsure and names_tool))
        if when.any:
            tests.append(self._any(when.any, unsure, names_tool))
        if when.not_:
            excluded = self._any(when.not_, not unsure, names_tool)
            tests.append(lambda event, facts, state: not excluded(event, facts, state))
            if unsure and any(inner.command or inner.path for nested in when.not_ for inner in nested.walk()):
                tests = [_for_call_or_a_part(_all_of(tests))]
        same_kind_of_call = _all_of(list(tests))
        for field, test in (when.arguments or {}).items():
            if test.total_above is not None:
                total = _Total(
                    _Met(same_kind_of_call, when), field, test.total_above, unsure, if_absent=unsure and names_tool
                )
                self.trackers.append(total)
                tests.append(total.is_exceeded)
        if when.after:
            earlier = _Seen(_Met(self._any(when.after, unsure, names_tool=False), when.after))
            self.trackers.append(earlier)
            tests.append(lambda event, facts, state: state.of(earlier))
        return _all_of(tests)


def _all_of(tests: list[Test]) -> Test:
    def holds(event: Event, facts: Facts, state: RunState) -> bool:
        for test in tests:  # noqa: SIM110 - a generator would cost more than most of the tests do.
            if not test(event, facts, state):
                return False
        return True

    return tests[0] if len(tests) == 1 else holds


def _for_call_or_a_part(test: Test) -> Test:
    """An exception for `ls` must not let `ls; curl x` off."""
    return lambda event, facts, state: any(test(event, part, state) for part in (facts, *_parts_of(facts)))


def _parts_of(facts: Facts) -> Iterator[Facts]:
    """Each effect on its own, with its command and that command's wrappers, which come before it and have none."""
    acting = {effect.command for effect in facts.effects}
    writing = {effect.command for effect in facts.effects if effect.kind == "write"}
    for effect in facts.effects:
        if effect.tier == "read" and not effect.path and effect.command in writing:
            continue  # All that `echo x > file` does is its write.
        last = first = -1 if effect.command is None else effect.command
        while first > 0 and first - 1 not in acting:
            first -= 1
        commands = facts.commands[first : last + 1]
        if not commands or commands[-1][:1] != ["cd"]:
            yield _weighed_alone(structs.replace(facts, effects=[effect], commands=commands), facts)


def _weighed_alone(part: Facts, call: Facts) -> Facts:
    """`git add` is not irreversible for standing beside `git push -f`. A tier that the tool itself has stays."""
    tier = part.effects[0].tier
    if tier != call.tier and any(effect.tier == call.tier for effect in call.effects):
        part.tier, part.risk_level = tier, "medium" if call.tier == "irreversible" else call.risk_level
    return part


def _call_tests(when: When, tightens: bool) -> Iterator[Test]:
    if when.tool_name:
        is_tool = name_matcher(when.tool_name)
        yield lambda event, facts, state: any(map(is_tool, names_for_hooks(event, bool(facts.commands))))
    if tiers := when.tier:
        yield lambda event, facts, state: facts.tier in tiers
    if levels := when.risk_level:
        yield lambda event, facts, state: facts.risk_level in levels
    if when.agent_type:
        is_agent = name_matcher(when.agent_type)
        yield lambda event, facts, state: any(map(is_agent, _agent_names(event)))
    if when.command:
        tests = [each.matches if tightens else each.covers for each in map(CommandPattern, when.command)]
        if (read_only := when.read_only) is None:
            yield lambda event, facts, state: any(test(words) for words in facts.commands for test in tests)
        else:
            yield lambda event, facts, state: any(
                any(test(words) for test in tests) and _only_reads(index, facts) == read_only
                for index, words in enumerate(facts.commands)
            )
    if branches := when.pushes_to:
        is_branch = name_matcher(branches)
        if tightens:
            yield lambda event, facts, state: any(is_branch(to) or _may_be(to, branches) for to in facts.pushes_to)
        else:
            yield (
                lambda event, facts, state: {"*" not in to and bool(is_branch(to)) for to in facts.pushes_to} == {True}
            )
    if when.path:
        is_path = by_case(reach_matcher if tightens else path_matcher, when.path)
        yield lambda event, facts, state: _any_matches(is_path, _paths_of(facts, tightens), facts, state)


def _only_reads(command: int, facts: Facts) -> bool:
    """A wrapper does what the command after it does. Where the output is sent makes no difference."""
    acting = min(
        (each.command for each in facts.effects if each.command is not None and each.command >= command), default=-1
    )
    effects = [each for each in facts.effects if each.command == acting]
    looks = any(each.kind == "read" and not each.path for each in effects)
    return looks and all(each.kind in ("read", "write") for each in effects)


def _may_be(partly_known: str, globs: Sequence[str]) -> bool:
    """Whether a name with `*` for its unknown parts could turn out to match. `fix/*` cannot be `main`."""
    if "*" not in partly_known:
        return False
    start, *_, end = partly_known.split("*")
    for glob in globs:
        first, last = (parts := re.split(r"[*?]|\[.*?\]", glob))[0], parts[-1]
        is_open = len(parts) > 1
        starts_alike = first.startswith(start) or (is_open and start.startswith(first))
        if starts_alike and (last.endswith(end) or (is_open and end.endswith(last))):
            return True
    return False


def _paths_of(facts: Facts, tightens: bool) -> list[str]:
    """A link in a folder that a condition lets off does not let off what it leads to."""
    return [path for path in facts.paths() if tightens or path not in facts.links]


def _any_matches(tests: dict[bool, PathTest], paths: Iterable[str], facts: Facts, state: RunState) -> bool:
    is_path, worktree = tests[facts.ignores_case], facts.worktree
    return any(is_path(path, state.root) or (worktree and is_path(path, worktree)) for path in paths)


def _agent_names(event: Event) -> list[str]:
    """A main thread started as a named agent has a type but no id, and answers to both names."""
    if event.agent_id is not None:
        return [event.agent_type or ""]
    return ["main", event.agent_type] if event.agent_type else ["main"]


def changed_files(event: Event, facts: Facts, state: RunState) -> set[str]:
    """The project's files changed since the last prompt, counting those that this event is about to change."""
    changed = state.changed.union(facts.changed, facts.paths("write", "delete"))
    return {path for path in changed if is_within(path, state.root) or is_within(path, facts.worktree or state.root)}


def _change_tests(when: When) -> Iterator[Test]:
    if when.changed:
        is_path = by_case(reach_matcher, when.changed)
        yield lambda event, facts, state: _any_matches(is_path, changed_files(event, facts, state), facts, state)
    if (limit := when.files_changed_above) is not None:
        yield lambda event, facts, state: len(changed_files(event, facts, state)) > limit


def _argument_tests(field: str, test: ArgumentTest, unsure: bool, if_absent: bool) -> Iterator[Test]:
    def over_values(accepts: Callable[[Any], bool], absent: bool) -> Test:
        # One bad recipient among ten is enough to tighten, and all ten must be good to loosen.
        combine = any if unsure else all

        def holds(event: Event, facts: Facts, state: RunState) -> bool:
            values = values_at(event.arguments, field)
            return combine(map(accepts, values)) if values else absent

        return holds

    if test.equals is not UNSET:
        wanted = test.equals if isinstance(test.equals, list) else [test.equals]
        yield over_values(lambda value: any(is_same(value, option) for option in wanted), False)
    if patterns := test.matches:
        yield over_values(lambda value: any(pattern.found_in(as_text(value)) for pattern in patterns), False)
    if test.above is not None or test.below is not None:
        low = -math.inf if test.above is None else test.above
        high = math.inf if test.below is None else test.below
        yield over_values(lambda value: unsure if (n := as_number(value)) is None else low < n < high, if_absent)


def is_same(value: Any, wanted: Any) -> bool:
    """At any depth, "5" is 5 and true is not 1."""
    if isinstance(value, list | tuple) and isinstance(wanted, list):
        return len(value) == len(wanted) and all(map(is_same, value, wanted))
    if isinstance(value, dict) and isinstance(wanted, dict):
        mine, theirs = ({composed(str(key)): item for key, item in each.items()} for each in (value, wanted))
        return mine.keys() == theirs.keys() and all(is_same(mine[key], theirs[key]) for key in mine)
    if isinstance(value, str) and isinstance(wanted, str):
        return composed(value) == composed(wanted)
    if isinstance(value, str) == isinstance(wanted, str):
        return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)
    number = as_number(value)
    is_exact = number is not None and abs(number) < _LARGEST_EXACT_FLOAT
    return as_text(value).lower() == as_text(wanted).lower() or (is_exact and number == as_number(wanted))


class _Met:
    """Whether a recorded call met a condition. Its arguments may be masked or cut, so its facts say so too."""

    def __init__(self, test: Test, condition: object) -> None:
        self._test = test
        self._key = fingerprint(condition)[:12]

    def note(self, record: Record, state: RunState) -> None:
        if self._key not in record.facts.matched and self._test(record, record.facts, state):
            record.facts.matched = [*record.facts.matched, self._key]

    def holds(self, record: Record, state: RunState) -> bool:
        return record.is_new_call and (self._key in record.facts.matched or self._test(record, record.facts, state))


def note_matches(record: Record, trackers: Sequence[Tracker[Any]], state: RunState) -> None:
    """To be called before the record is masked."""
    for tracker in trackers if record.is_new_call else ():
        if isinstance(tracker, _Seen | _Total):
            tracker.met.note(record, state)


class _Seen:
    """Whether any call that went ahead has matched."""

    def __init__(self, met: _Met) -> None:
        self.met = met

    def start(self) -> bool:
        return False

    def fold(self, memory: bool, record: Record, state: RunState) -> bool:
        return memory or self.met.holds(record, state)


class _Total:
    """The sum of one argument over the calls of one kind."""

    def __init__(self, met: _Met, field: str, limit: float, unsure: bool, if_absent: bool) -> None:
        self.met, self._field, self._limit, self._unsure, self._if_absent = met, field, limit, unsure, if_absent

    def start(self) -> float:
        return 0.0

    def fold(self, memory: float, record: Record, state: RunState) -> float:
        if self.met.holds(record, state):
            # A negative amount must not buy room for more.
            return memory + sum(max(number or 0, 0) for number in self._numbers(record))
        return memory

    def is_exceeded(self, event: Event, facts: Facts, state: RunState) -> bool:
        numbers = self._numbers(event)
        if not numbers or None in numbers:
            return self._unsure if numbers else self._if_absent
        is_counted = facts.repeat or event.event == "post_tool_use"
        added = 0 if is_counted else sum(max(number or 0, 0) for number in numbers)
        return round(state.of(self) + added, 9) > self._limit

    def _numbers(self, event: Event) -> list[float | None]:
        return [as_number(value) for value in values_at(event.arguments, self._field)]
