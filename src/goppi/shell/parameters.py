"""What `$name` and `${...}` stand for in one way of expanding a command."""

import fnmatch
import re
from itertools import islice

from goppi.shell.scope import ARGUMENTS, FOLDER, Scope, Value, anything, some_items
from goppi.shell.values import is_known, known_ends, unknown
from goppi.shell.ways import Way

PARAMETER = re.compile(rb"\{([#!](?=[\w@*]))?(\w+|[@*#?$!-])(?:\[([^\]]{0,200})\])?(:?[-=?+]|%%?|##?)?")
_MAX_TRIMMED = 500
_MAX_COUNTERS = 100
_ASSIGNED = re.compile(r"\b([A-Za-z_]\w*+)\s*+(?:\+\+|--|(?:[-+*/%&|^]|<<|>>)?=(?!=))|(?:\+\+|--)\s*+([A-Za-z_]\w*)")


def items_of(
    way: Way, name: str, operator: str = "", index: str | None = None, is_bare: bool = False
) -> tuple[str, ...] | None:
    """Chooses a value. `operator` is the one, such as `:-` or `:?`, with which the script tests it.

    One that `is_bare`, as in `${X:-}`, has nothing to put in the place of an empty value.
    """
    is_argument = name in ("@", "*", "#") or (name.isdecimal() and name != "0")
    key = ARGUMENTS if is_argument else FOLDER if name == "PWD" and name not in way.scope.bindings else name
    options = list(way.scope.values(key))

    def part(value: Value) -> tuple[str, ...] | None:
        return _part(value, key, name, str(int(name[:9]) - 1) if is_argument and name.isdecimal() else index)

    def is_missing(value: Value) -> bool:
        items = part(value)
        return not items or (operator.startswith(":") and not any(items))

    is_plain = not operator and name not in "@*#" and index not in ("@", "*")
    if is_plain and "nounset?" in way.scope.options:
        way.may_abort |= any(map(is_missing, options))
    if operator.endswith("?") or (is_plain and "nounset" in way.scope.options):
        allowed = [value for value in options if not is_missing(value)]
        way.may_abort |= len(allowed) < len(options)
        way.is_aborted |= not allowed
        options = allowed or options
    is_expected = bool(operator) and not is_bare
    if is_expected and operator[-1] in "-=" and any(value.is_guess for value in options):
        # A default is written for a variable that is not in the environment, so here no guess is made.
        value = way.choose(key, [value for value in options if not value.is_guess] or options, is_expected)
    else:
        value = way.value(key, options, is_expected)
    items = part(value)
    if items and items[0] not in (value.items or ()) and name not in ("#", "1"):
        # It is some item of a list that is not known, and need not be there.
        picked = way.choose(name, anything(name)[: 1 if operator == ":?" else 2], is_expected)
        return items if picked.text else None
    return items


def _part(value: Value, key: str, name: str, index: str | None) -> tuple[str, ...] | None:
    items = value.items
    is_vague = (items or ())[-1:] == some_items(key)
    if name == "#":
        return (str(len(items or ())) if all(map(is_known, items or ())) else unknown("$#"),)
    if not items or name in "@*" or index in ("@", "*"):
        return items
    if index is None or (index == "0" and key != ARGUMENTS):
        return items[:1]
    if is_vague or not index.isdecimal() or len(index) > 9:
        return (unknown(f"${name}" if key == ARGUMENTS else f"${{{name}[{index}]}}"),)
    return items[int(index) : int(index) + 1] or None


def trimmed(way: Way, value: str, operator: str, glob: str | None, written: str) -> str:
    """For `${name%pattern}` and its kin."""
    if not value:
        return ""
    if glob is None or not is_known(value + glob) or len(value + glob) > _MAX_TRIMMED:
        # A shortest match of plain text at one end cannot take what is known at the other.
        start, end = known_ends(value)
        is_plain = glob is not None and is_known(glob) and not re.search(r"[*\[]", glob)
        keeps_some = is_plain and not is_known(value) and len(start + end) > len(glob or "")
        return unknown(written) if keeps_some else something(way, written)
    cuts = range(len(value) + 1)
    for cut in reversed(cuts) if operator in ("%", "##") else cuts:
        removed, kept = (value[cut:], value[:cut]) if operator[0] == "%" else (value[:cut], value[cut:])
        if fnmatch.fnmatchcase(removed, glob):
            return kept
    return value


def something(way: Way, written: str) -> str:
    """Chooses for an expansion of which nothing is known, not even that it gives any text."""
    return way.choose(written[1:], anything(written[1:]) if written[0] == "$" else anything(f"({written})")).text


def count_up(scope: Scope, arithmetic: str) -> None:
    """Variables that arithmetic assigns to hold some number afterwards."""
    for name in {found[1] or found[2] for found in islice(_ASSIGNED.finditer(arithmetic), _MAX_COUNTERS)}:
        scope.assign(name, *some_items(name))
