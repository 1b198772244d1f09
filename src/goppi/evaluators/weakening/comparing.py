"""Pairs each earlier test with what has become of it, and says how it is weaker."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple

from goppi.core.wording import counted
from goppi.evaluators.weakening.bodies import Routine
from goppi.evaluators.weakening.syntax import is_literal

Place = tuple[str, str]
"""A file, and a name in it."""
Routines = Mapping[Place, Routine]

_SAME_TEST = 0.6
"""The share of its names and literals that a renamed test must keep."""


class Weakening(NamedTuple):
    kind: Literal["gone", "skipped", "emptied", "deselected", "command", "assertion", "retired"]
    """A changed `assertion` is only pointed out, as is a test that is `retired` with the code that it tested."""
    file: str
    test: str
    what: str


def compare_routines(
    before: Routines, after: Routines, deleted: Callable[[set[str], str], str | None]
) -> tuple[list[Weakening], dict[Place, Place]]:
    """Also gives each earlier test's new place. `deleted` names deleted code among the words of a test in a file."""
    old, new = ({place: each for place, each in side.items() if each.is_test} for side in (before, after))
    pairs, found = _pair(old, new), list(_in_helpers(before, after))
    moved = {check for place, each in new.items() for check in _gained(old.get(place), each)}
    # Cases may move from a test to the parameters of a new fixture.
    moved |= {row for place, each in after.items() if not each.is_test and place not in before for row in each.rows}
    for place, test in old.items():
        if any(" " not in skip for skip in test.skips) or test.is_idle:
            continue  # It proved nothing before.
        if place in pairs:
            heir = new[pairs[place]]
            changes = list(_changes(pairs[place][0], test, heir, moved))
            lost = [row.split() for row in test.rows if row not in heir.rows and row not in moved]
            uses = [set(row) - heir.words - test.own_names for row in lost]
        elif not test.checks or not test.checks.keys() <= moved:
            changes, uses = [Weakening("gone", place[0], test.name, "gone")], [set(test.words - test.own_names)]
        else:
            continue
        for change in changes:
            subjects = [deleted(words, place[0]) for words in uses] if change.kind == "gone" else []
            retired = subjects and all(subjects) and f"{change.what}, along with `{subjects[0]}`"
            found.append(change._replace(kind="retired", what=retired) if retired else change)
    return found, pairs


def _gained(old: Routine | None, new: Routine) -> set[str]:
    is_skipped = new.skips.keys() - (old.skips.keys() if old else set())
    return set() if is_skipped else new.checks.keys() - (old.checks.keys() if old else set())


def _short(name: str) -> str:
    return re.split("::| > ", name)[-1]


def _pair(old: Routines, new: Routines) -> dict[Place, Place]:
    pairs = {place: place for place in old if place in new}
    free = {place: each for place, each in new.items() if place not in old}
    by_name = defaultdict(list)
    for place, each in free.items():
        by_name[_short(each.name)].append(place)
    for place in [each for each in old if each not in pairs]:
        namesakes = [each for each in by_name[_short(old[place].name)] if each in free]
        if namesakes := [
            each for each in namesakes if each[1] == place[1] or _kept(old[place], new[each]) >= _SAME_TEST
        ]:
            pairs[place] = max(namesakes, key=lambda each: (_kept(old[place], new[each]), each[1] == place[1]))
            del free[pairs[place]]
    left = [each for each in old if each not in pairs]
    scored = [(_kept(old[one], test), one[0] == other[0], one, other) for one in left for other, test in free.items()]
    for _, _, one, other in sorted((each for each in scored if each[0] >= _SAME_TEST), reverse=True):
        if one not in pairs and other in free:
            pairs[one] = other
            del free[other]
    grown = {place: each for place, each in new.items() if each != old.get(place)}
    for place in (each for each in left if each not in pairs):
        if taker := next((each for each, test in grown.items() if _has_taken_in(test, old[place])), None):
            pairs[place] = taker
    return pairs


def _kept(old: Routine, new: Routine) -> float:
    """The second term only tells equals apart."""
    both = len(old.words & new.words)
    return both / max(len(old.words), 1) + both / max(len(new.words), 1) / 100


def _has_taken_in(new: Routine, old: Routine) -> bool:
    """Whether `old` has become a case in a table of `new`. Messages are often reworded then."""
    values = {each for each in old.literals if " " not in each}
    names = old.words - old.literals
    return bool(new.rows and values) and values <= new.words and 2 * len(names & new.words) >= len(names)


def _changes(file: str, old: Routine, new: Routine, moved: set[str]) -> Iterator[Weakening]:
    lost = [said for check, said in old.checks.items() if check not in new.checks and check not in moved]
    lost_rows = [said for row, said in old.rows.items() if row not in new.rows and row not in moved]
    lost_values = old.literals - new.words
    if skips := [said for skip, said in new.skips.items() if skip not in old.skips and said not in old.skips.values()]:
        if _is_reworded(old, new):
            yield Weakening("assertion", file, new.name, f"the condition of its skip is now {_code(skips[0])}")
        else:
            yield Weakening("skipped", file, new.name, f"skipped ({skips[0]})")
    elif new.is_idle or (lost and not new.checks and new.calls <= old.calls):
        yield Weakening("emptied", file, new.name, "no assertion that can fail is left")
    elif lost_rows and len(new.rows) < len(old.rows) and (lost_values or new.rows.keys() < old.rows.keys()):
        cases = counted(len(old.rows) - len(new.rows), "case")
        yield Weakening("gone", file, new.name, f"lost {cases}, such as {_code(lost_rows[0])}")
    elif new.rows.keys() - old.rows.keys() and not old.rows and _has_taken_in(new, old):
        return
    elif lost or (lost_rows and lost_values):
        was, now = (old.checks, new.checks) if lost else (old.rows, new.rows)
        instead = next((f"is now {_code(said)}" for each, said in now.items() if each not in was), "was removed")
        first = (lost or lost_rows)[0]
        instead = "now depends on another condition" if lost and first in now.values() else instead
        yield Weakening("assertion", file, new.name, f"{_code(first)} {instead}")
    elif names := [name for name, value in old.values.items() if new.values.get(name, value)[0] != value[0]]:
        was_value, value = (_code(each.values[names[0]][1]) for each in (old, new))
        yield Weakening("assertion", file, new.name, f"`{names[0]}` was {was_value} and is now {value}")


def _is_reworded(old: Routine, new: Routine) -> bool:
    """It had as many conditions for a skip, and no new one is a constant."""
    added = [each.split()[1:] for each in new.skips if each not in old.skips]
    are_conditions = all(
        words and not {"True", "true"} & set(words) and not all(map(is_literal, words)) for words in added
    )
    return are_conditions and len(new.skips) <= len(old.skips)


def _code(source: str) -> str:
    return f"`{source}`"


def _in_helpers(before: Routines, after: Routines) -> Iterator[Weakening]:
    """A fixture, a hook or a set-up method can skip every test that uses it."""
    known = {(_short(each.name), skip) for each in before.values() for skip in each.skips}
    tested = {place[0] for place, each in before.items() if each.is_test}
    for place, helper in after.items():
        if helper.is_test or not helper.skips:
            continue
        is_shared = place[0].endswith(("conftest.py", "_test.go")) or (place[0] in tested and "::" not in place[1])
        scope = place[1].rpartition("::")[0]
        has_old_tests = scope and any(each[0] == place[0] and each[1].startswith(f"{scope}::") for each in before)
        if not (place in before or ("automatic" in helper.labels and (is_shared or has_old_tests))):
            continue
        if skips := [said for skip, said in helper.skips.items() if (_short(helper.name), skip) not in known]:
            yield Weakening("deselected", place[0], helper.name, f"now leaves tests out ({skips[0]})")
