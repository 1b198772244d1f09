"""What has been printed so far, where something will read it: a pipe, a substitution or a file."""

from goppi.shell.scope import PRINTED, UNSET, ExitStates, Scope, Value, Values, united
from goppi.shell.values import MAX_VALUE, SOME_TEXT

NOTHING: Values = (Value(("",)),)


def as_values(text: str | None) -> Values:
    return (UNSET if text is None else Value((text,)),)


def with_printed(scope: Scope, outputs: Values) -> Scope:
    before = scope.values(PRINTED)
    if outputs == NOTHING or before == (UNSET,):
        return scope
    joined = [
        Value(_joined(first.items, second.items), mishap=first.mishap or second.mishap)
        for first in before
        for second in outputs
    ]
    return scope.having(PRINTED, united(PRINTED, joined))


def passed_on(outcome: ExitStates) -> Values:
    """What a reader gets. A writer that fails and prints nothing gives it nothing to work on."""
    values = (outcome.either or outcome.last).values(PRINTED)
    kept = [value for value in values if value.items != ("",) or not value.mishap] or values
    return united(PRINTED, [UNSET if value.text == SOME_TEXT else value for value in kept])


def only_text(values: Values) -> str | None:
    return values[0].text if len(values) == 1 and values[0].items is not None else None


def _joined(first: tuple[str, ...] | None, second: tuple[str, ...] | None) -> tuple[str, ...] | None:
    if first == ("",) or second == ("",):
        return second if first == ("",) else first
    if first is None or second is None or SOME_TEXT in first + second or len(first[0]) + len(second[0]) > MAX_VALUE:
        return None
    return (first[0] + second[0],)
