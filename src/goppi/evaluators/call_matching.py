"""Whether a recorded call is the one that a trajectory describes. None means that the record no longer shows it."""

import math
import shlex
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import UNSET, structs

from goppi.core.conditions import When
from goppi.core.expectations import CallPattern, ExpectedArgument
from goppi.core.gaps import could_be, has_gaps, is_cut_list, is_found
from goppi.core.masking import MASK, MAX_FIELD_CHARACTERS
from goppi.core.matching import Condition, as_number, as_text, found_at, is_same, values_at
from goppi.core.patterns import composed, is_glob
from goppi.core.records import Record, WholeRecord
from goppi.core.state import RunState

Known = bool | None


def fits(pattern: CallPattern, call: Record, state: RunState, *, forbids: bool) -> Known:
    """One bad recipient among ten is enough for a pattern that `forbids`, and all ten must be good for any other."""
    return _all(_parts(pattern, call, state, forbids))


def _parts(pattern: CallPattern, call: Record, state: RunState, forbids: bool) -> Iterator[Known]:
    is_stored = not isinstance(call, WholeRecord)

    def holds(when: When, commands: list[list[str]] = call.facts.commands) -> bool:
        return Condition([when], if_unsure=forbids).holds(call, structs.replace(call.facts, commands=commands), state)

    yield holds(When(tool_name=pattern.tool_name or ["*"]))
    if pattern.command:
        when = When(command=pattern.command)
        yield holds(when) or _doubt(is_stored and holds(when, _filled_in(call.facts.commands, pattern.command)))
    if pattern.path:
        yield holds(When(path=pattern.path)) or _doubt(is_stored and any(map(has_gaps, call.facts.paths())))
    for field, test in (pattern.arguments or {}).items():
        argument = _Argument(call.arguments, field, is_stored, forbids)
        if test.equals is not UNSET:
            yield argument.equals(test)
        if test.matches:
            yield argument.matches(test)
        if test.above is not None or test.below is not None:
            yield argument.is_in_range(test, if_absent=forbids and pattern.tool_name is not None)


def _filled_in(commands: list[list[str]], patterns: list[str]) -> list[list[str]]:
    """What the commands would be if a masked word had been one of the patterns' words."""
    wanted = {word for pattern in patterns for word in shlex.split(pattern)}
    return [
        [*words[:index], other, *words[index + 1 :]]
        for words in commands
        for index, word in enumerate(words)
        if has_gaps(word)
        for other in wanted
        if is_glob(other) or could_be(word, other)
    ]


class _Argument:
    def __init__(self, arguments: Any, field: str, is_stored: bool, forbids: bool) -> None:
        self._is_stored, self._forbids = is_stored, forbids
        self._values = values_at(arguments, field)
        self._whole, self._is_spread = found_at(arguments, field)
        self._may_lack_some = is_stored and _may_lack(arguments, field)

    def equals(self, test: ExpectedArgument) -> Known:
        wanted = test.equals
        options = wanted if isinstance(wanted, list) else [wanted]
        if self._forbids:
            among = self._over_values(lambda value: _any(self._same(value, each) for each in options), False)
            return _any((among, *(self._same(value, wanted) for value in self._whole)))
        if self._may_lack_some or not (self._whole or self._is_spread):
            return _doubt(self._may_lack_some)
        if self._is_spread and isinstance(wanted, list):
            return self._same(self._whole, wanted)
        return bool(self._whole) and _all(self._is_expected(value, test) for value in self._whole)

    def matches(self, test: ExpectedArgument) -> Known:
        def is_matched(value: Any) -> Known:
            if not self._has_gaps(value):
                return any(pattern.found_in(as_text(value)) for pattern in test.matches)
            found = _any(is_found(pattern, as_text(value)) for pattern in test.matches)
            return found if isinstance(value, str) else found or None

        return self._over_values(is_matched, False)

    def is_in_range(self, test: ExpectedArgument, if_absent: bool) -> Known:
        low = -math.inf if test.above is None else test.above
        high = math.inf if test.below is None else test.below

        def is_within(value: Any) -> Known:
            if (number := as_number(value)) is not None:
                return low < number < high
            return None if self._has_gaps(value) else self._forbids

        return self._over_values(is_within, if_absent)

    def _is_expected(self, value: Any, test: ExpectedArgument) -> Known:
        """Without the word `equals`, a list may also give the choices for a single value, and a value may be alone."""
        readings = [(value, test.equals)]
        if test.is_bare and isinstance(test.equals, list) and not isinstance(value, list | dict):
            readings += [(value, option) for option in test.equals]
        elif test.is_bare and not isinstance(test.equals, list | dict):
            readings.append((value, [test.equals]))
        return _any(self._same(*reading) for reading in readings)

    def _over_values(self, accepts: Callable[[Any], Known], if_absent: bool) -> Known:
        outcomes = [*map(accepts, self._values), *[None] * self._may_lack_some]
        return (_any if self._forbids else _all)(outcomes) if outcomes else if_absent

    def _has_gaps(self, value: Any) -> bool:
        return self._is_stored and has_gaps(value)

    def _same(self, value: Any, wanted: Any) -> Known:
        if not self._has_gaps(value):
            return is_same(value, wanted)
        if isinstance(value, str):
            return _doubt(could_be(value, as_text(wanted)))
        if isinstance(value, list) and isinstance(wanted, list) and not is_cut_list(value):
            return len(value) == len(wanted) and _all(map(self._same, value, wanted))
        if isinstance(value, dict) and isinstance(wanted, dict) and not _may_lack_keys(value):
            mine, theirs = ({composed(key): item for key, item in each.items()} for each in (value, wanted))
            return mine.keys() == theirs.keys() and _all(self._same(mine[key], theirs[key]) for key in mine)
        return _doubt(type(value) is type(wanted))


def _may_lack(value: Any, field: str) -> bool:
    """Whether a value of this dotted field may have been dropped from the record, or its name masked."""
    step, _, rest = field.partition(".")
    if isinstance(value, list):
        inner = rest if step.isdecimal() else field
        return is_cut_list(value) or (bool(inner) and any(_may_lack(item, inner) for item in value))
    if not field or not isinstance(value, dict):
        return bool(field) and value == MASK
    if field in value:
        return _may_lack(value[field], "")
    return _may_lack(value[step], rest) if step in value else _may_lack_keys(value)


def _may_lack_keys(mapping: dict[str, Any]) -> bool:
    return any(map(has_gaps, mapping)) or len(as_text(mapping)) > MAX_FIELD_CHARACTERS


def _doubt(is_possible: bool) -> Known:
    return None if is_possible else False


def _any(outcomes: Iterable[Known]) -> Known:
    seen = set(outcomes)
    return True in seen or _doubt(None in seen)


def _all(outcomes: Iterable[Known]) -> Known:
    known: Known = True
    for outcome in outcomes:
        if outcome is False:
            return False
        known = known and outcome
    return known
