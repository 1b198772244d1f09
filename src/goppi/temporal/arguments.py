"""Between an activity's positional arguments and a tool call's named ones."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_type_hints

from temporalio import activity
from temporalio.common import RawValue

from goppi.calls.results import as_plain
from goppi.calls.tools import InvalidArguments


class ActivityArguments:
    """An activity's arguments by name. A lone dataclass, model or dict counts as its fields, as in other runtimes."""

    def __init__(self, function: Callable[..., Any], values: Sequence[Any]) -> None:
        self._function, self._values = function, values
        bound = inspect.signature(function).bind(*values)
        bound.apply_defaults()
        self._names = list(bound.arguments)
        self.named: dict[str, Any] = as_plain({name: _decoded(value) for name, value in bound.arguments.items()})
        self._is_lone = len(self._names) == 1 and isinstance(self.named[self._names[0]], dict)
        if self._is_lone:
            self.named = self.named[self._names[0]]

    def positional(self, given: Mapping[str, Any]) -> Sequence[Any]:
        if given == self.named:
            return self._values
        converter = activity.payload_converter()
        try:
            bound = inspect.signature(self._function).bind(**({self._names[0]: given} if self._is_lone else given))
            bound.apply_defaults()
            hints = get_type_hints(self._function)
            return converter.from_payloads(
                converter.to_payloads(bound.args), [hints.get(name, Any) for name in self._names]
            )
        except (TypeError, ValueError, RuntimeError) as error:
            raise InvalidArguments(f"The activity cannot take the edited arguments: {error}") from error


def _decoded(value: Any) -> Any:
    """A dynamic activity gets its arguments as one list of payloads."""
    if not (isinstance(value, list) and value and all(isinstance(each, RawValue) for each in value)):
        return value
    values = activity.payload_converter().from_payloads([each.payload for each in value])
    return values[0] if len(values) == 1 else values
