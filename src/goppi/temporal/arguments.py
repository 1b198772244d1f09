"""An activity as a tool call: its positional arguments by name, and the call's result as its own."""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from typing import Any, get_type_hints

from temporalio import activity
from temporalio.common import RawValue
from temporalio.worker import ExecuteActivityInput

from goppi.calls.results import ToolResult, as_plain
from goppi.calls.tools import InvalidArguments, NotFound, Tool, declared_tool
from goppi.temporal.pydantic_agents import Execute
from goppi.temporal.waiting import refusal


class ActivityCall:
    """A lone dataclass, model or dict counts as its fields, as in other runtimes."""

    def __init__(self, input: ExecuteActivityInput, execute: Execute) -> None:
        self._input, self._execute, declared = input, execute, declared_tool(input.fn)
        bound = inspect.signature(input.fn).bind(*input.args)
        bound.apply_defaults()
        self._names = list(bound.arguments)
        named = as_plain({name: _decoded(value) for name, value in bound.arguments.items()})
        self._is_lone = len(self._names) == 1 and isinstance(named[self._names[0]], dict)
        self.arguments: Mapping[str, Any] = named[self._names[0]] if self._is_lone else named
        self.fields: dict[str, Any] = {}
        self.tool = Tool(self._call, activity.info().activity_type, declared.spec if declared else None, schema={})

    async def _call(self, /, **given: Any) -> Any:
        return await self._execute(dataclasses.replace(self._input, args=self._positional(given)))

    def _positional(self, given: Mapping[str, Any]) -> Sequence[Any]:
        if given == self.arguments:
            return self._input.args
        converter = activity.payload_converter()
        try:
            bound = inspect.signature(self._input.fn).bind(**({self._names[0]: given} if self._is_lone else given))
            bound.apply_defaults()
            hints = get_type_hints(self._input.fn)
            return converter.from_payloads(
                converter.to_payloads(bound.args), [hints.get(name, Any) for name in self._names]
            )
        except (TypeError, ValueError, RuntimeError) as error:
            raise InvalidArguments(f"The activity cannot take the edited arguments: {error}") from error

    def outcome(self, result: ToolResult) -> Any:
        if result.status == "pending":
            raise refusal(result)
        if isinstance(result.error, NotFound):
            return None
        if result.error and not isinstance(result.error, InvalidArguments):
            raise result.error
        if result.is_error or result.error or result.decision.code == "path_not_found":
            raise refusal(result)
        if result.decision.decision != "allow":
            activity.logger.warning("goppi: %s", result.notes)
        return result.value


def _decoded(value: Any) -> Any:
    """A dynamic activity gets its arguments as one list of payloads."""
    if not (isinstance(value, list) and value and all(isinstance(each, RawValue) for each in value)):
        return value
    values = activity.payload_converter().from_payloads([each.payload for each in value])
    return values[0] if len(values) == 1 else values
