"""What `when` may hold. `goppi.core.matching` gives it meaning."""

from typing import Any, ClassVar

from msgspec import UNSET, field

from goppi.core.command_patterns import CommandPattern
from goppi.core.patterns import Pattern
from goppi.core.spec import Count, Spec
from goppi.core.tiers import RiskLevel, Tier


class ArgumentTest(Spec, kw_only=True):
    shorthand: ClassVar[str] = "equals"

    equals: Any = UNSET
    """A value, or a list of which any one will do."""
    matches: list[Pattern] = []
    above: float | None = None
    below: float | None = None
    total_above: float | None = None

    def __post_init__(self) -> None:
        if self.equals is UNSET and not self.matches and self.above is self.below is self.total_above is None:
            raise ValueError("this argument has no test. Give a value, 'matches', 'above', 'below' or 'total_above'.")
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise ValueError("no number is both 'above' and 'below' these. For either one, put each under 'any'.")


class When(Spec, kw_only=True):
    tool_name: list[str] | None = None
    tier: list[Tier] | None = None
    risk_level: list[RiskLevel] | None = None
    agent_type: list[str] | None = None
    path: list[str] | None = None
    command: list[str] | None = None
    read_only: bool | None = None
    """Narrows `command` to the forms that only read, such as `git stash list`, or to the others."""
    pushes_to: list[str] | None = None
    """Branch names or globs, compared with where a push really goes."""
    arguments: dict[str, ArgumentTest] | None = None
    after: "list[When] | None" = None
    changed: list[str] | None = None
    files_changed_above: Count | None = None
    any: "list[When] | None" = None
    not_: "list[When] | None" = field(default=None, name="not")

    def __post_init__(self) -> None:
        given = {key: value for key in _KEYS if (value := getattr(self, key)) is not None}
        if not given:
            raise ValueError("this condition is empty. Add a key such as 'tool_name', or remove it.")
        for key, value in given.items():
            if value in ([], {}):
                raise ValueError(f"'{key.rstrip('_')}' is empty, so it says nothing. Fill it in or remove it.")
        if self.read_only is not None and not self.command:
            raise ValueError("'read_only' narrows 'command', which is missing. For whole calls, use 'tier: read'.")
        for command in self.command or ():
            CommandPattern(command)

    def walk(self) -> "list[When]":
        """This condition and those nested in it that describe the same event."""
        return [self, *(inner for nested in (self.any or []) + (self.not_ or []) for inner in nested.walk())]


_KEYS = [key for key in When.__struct_fields__ if key != "at"]
