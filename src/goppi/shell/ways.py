"""The ways in which one command can be expanded, given the possible values of what it uses."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from goppi.shell.scope import FOLDER, INPUT, ExitStates, Scope, Value, anything, widened

MAX_WAYS = 24
"""Past this many, the likeliest way, the worst and one in which nothing is known stand for the rest."""
Plan = TypeVar("Plan")
Pick = Callable[[str, Sequence[Value]], Value]


class Way:
    """One choice among the possible values of each thing that a command uses."""

    __slots__ = (
        "_pick",
        "_start",
        "has_chosen",
        "is_aborted",
        "may_abort",
        "mishap",
        "only_for_state",
        "outputs",
        "scope",
        "succeeds",
    )

    def __init__(self, scope: Scope, pick: Pick, outputs: dict[object, ExitStates]) -> None:
        self.scope = scope.copy()
        """Here each variable that was used has only the chosen value."""
        self.outputs = outputs
        """How each substitution has ended. The ways of a command share this, so that each is followed once."""
        self.mishap = ""
        self.succeeds: bool | None = True
        """The status of the last substitution."""
        self.may_abort = self.is_aborted = False
        """By `${X:?}` or `set -u`."""
        self.only_for_state = self.has_chosen = False
        self._pick, self._start = pick, scope

    def aside(self) -> "Way":
        """For text that is expanded only to judge its substitutions."""
        return Way(self.unchosen(), lambda name, options: options[0], self.outputs)

    def unchosen(self) -> Scope:
        """The state without this way's choices. What it has assigned is unknown if other ways assign otherwise."""
        scope, start = self._start.copy(), self._start
        for name, values in self.scope.bindings.items():
            if values is not start.bindings.get(name) and values[0] not in start.values(name):
                scope.bind(name, widened(name, (), [*values, *anything(name)]) if self.has_chosen else values)
        return scope

    def choose(self, name: str, options: Sequence[Value], is_expected: bool = False) -> Value:
        """A value that `is_expected` by the script, as `${X:-x}` expects an empty one, is no mishap."""
        if len(options) == 1:
            return options[0]
        value, self.has_chosen = self._pick(name, options), True
        if value.mishap and not all(option.mishap for option in options) and (value.text or not is_expected):
            self.mishap = self.mishap or value.mishap
        return value

    def value(self, name: str, options: Sequence[Value] | None = None, is_expected: bool = False) -> Value:
        values = self.scope.values(name)
        options = options or values
        if len(options) > 1 and any(each.text and not each.is_guess and not each.mishap for each in options):
            # The script means to set it, so if that fails, it is unset.
            options = [each for each in options if not (each.is_guess and each.mishap)]
        value = self.choose(name, options, is_expected)
        if len(values) > 1:
            self.scope.bind(name, (value,))
        return value

    def settle_place(self) -> None:
        """Chooses the folder and the input."""
        for name in (FOLDER, INPUT):
            if len(self.scope.bindings.get(name, ())) > 1:
                self.value(name)


class _Choices(NamedTuple):
    taken: list[int]
    counts: list[int]

    def pick(self, name: str, options: Sequence[Value]) -> Value:
        if len(self.counts) == len(self.taken):
            self.taken.append(0)
        self.counts.append(len(options))
        return options[self.taken[len(self.counts) - 1]]

    def following(self) -> "_Choices | None":
        for at in reversed(range(len(self.counts))):
            if self.taken[at] + 1 < self.counts[at]:
                return _Choices([*self.taken[:at], self.taken[at] + 1], [])
        return None


def ways_of(scope: Scope, expand: Callable[[Way], Plan]) -> list[tuple[Way, Plan]]:
    """Expands once for each way. Those without a mishap come first, and there is always one."""
    outputs: dict[object, ExitStates] = {}
    ways: list[tuple[Way, Plan]] = []
    choices: _Choices | None = _Choices([], [])
    while choices and len(ways) < MAX_WAYS:
        way = Way(scope, choices.pick, outputs)
        ways.append((way, expand(way)))
        choices = choices.following()
    if choices:
        summary = [Way(scope, pick, outputs) for pick in (_likeliest, _worst, _unknown)]
        ways = [*((way, expand(way)) for way in summary), *(each for each in ways if each[0].mishap)]
        summary[-1].only_for_state, summary[-1].mishap = True, "a value is not what the script expects"
        # It stands for the other ways too, in which the variables that it used have their other values.
        summary[-1].scope, summary[-1].succeeds = summary[-1].unchosen(), None
    if len(ways) > 1:
        ways.sort(key=lambda each: bool(each[0].mishap))
        ways[0][0].mishap = ""
    return ways


def _likeliest(name: str, options: Sequence[Value]) -> Value:
    likely = [option for option in options if not option.mishap] or options
    return likely[0] if len(likely) == 1 else _unknown(name, likely)


def _worst(name: str, options: Sequence[Value]) -> Value:
    return min(options, key=lambda option: (bool(option.text), not option.mishap, len(option.text)))


def _unknown(name: str, options: Sequence[Value]) -> Value:
    return max(widened(name, (), options), key=lambda option: bool(option.text))
