"""A tool: a function with a name, a tier and a schema for its arguments."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, get_args, get_type_hints, overload

from goppi.calls.results import as_plain
from goppi.core.errors import Location, UsageError, suggest
from goppi.core.settings import ToolSpec
from goppi.core.tiers import RiskLevel, Tier

Function = TypeVar("Function", bound=Callable[..., Any])

_MARK = "__goppi_tool__"


class NotFound(LookupError):
    """Raise this in a tool whose target does not exist. The agent gets a normal result, not an error."""


class TransientError(Exception):
    """Raise this in a tool when trying again may help. The call is retried with back-off, unseen by the agent."""


class ToolFailure(Exception):
    """A tool's failure whose text is the whole message, such as a command's output."""


class InvalidArguments(ValueError):
    """The text is one sentence for the agent."""


class Tool:
    """`function` takes the arguments as keywords, and may be async. A `schema` replaces its signature."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        spec: ToolSpec | None = None,
        *,
        schema: Mapping[str, Any] | None = None,
        annotations: dict[str, Any] | None = None,
    ) -> None:
        self.function = function
        self.name: str = name or getattr(function, "__name__", type(function).__name__)
        self.spec = spec or ToolSpec()
        self.annotations = annotations
        self._schema = schema
        self.stand_in: Callable[..., Any] | None = None
        """What `@goppi.tool` gave the program in place of the function."""

    @classmethod
    def of(cls, function: "Callable[..., Any] | Tool") -> "Tool":
        """The tool that `@goppi.tool` declared, or else an undeclared one."""
        if isinstance(function, Tool):
            return function
        declared = declared_tool(function)
        if declared is None:
            return _undeclared(function) if inspect.isfunction(function) else cls(function)
        is_same = declared.function is function or declared.stand_in is function
        return declared if is_same else cls(function, declared.name, declared.spec)

    @property
    def description(self) -> str:
        return self.spec.description or inspect.getdoc(self.function) or ""

    @functools.cached_property
    def schema(self) -> dict[str, Any]:
        if self._schema is not None:
            return dict(self._schema)
        schema: dict[str, Any] = self._model.model_json_schema()
        for described in (schema, *schema.get("properties", {}).values()):
            described.pop("title", None)
        return schema

    @functools.cached_property
    def by_keywords(self) -> Callable[..., Any]:
        """The function, taking even its positional-only parameters as keywords."""
        known = () if self._schema is not None else self._parameters
        leading = {each.name: each.default for each in known if each.kind is each.POSITIONAL_ONLY}
        if not leading:
            return self.function
        return lambda **given: self.function(*[given.pop(name, value) for name, value in leading.items()], **given)

    def checked(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        """The arguments as the function takes them. Raises `InvalidArguments`."""
        if self._schema is not None:
            if violations := self._validator and self._validator.violations(as_plain(arguments)):
                raise self._invalid([((), each.message.rstrip(".")) for each in violations])
            return arguments
        from pydantic import ValidationError

        try:
            valid = self._model.model_validate(arguments)
        except ValidationError as error:
            raise self.invalid_from(error, self.parameter_names) from None
        given = {
            name: getattr(valid, f"p{position}")
            for position, name in enumerate(self.parameter_names)
            if name in arguments
        }
        return given | (valid.model_extra or {})

    def invalid_from(self, error: Any, names: list[str]) -> InvalidArguments:
        """For pydantic's `ValidationError` about parameters with these names."""
        return self._invalid([(each["loc"], _fault(each, names)) for each in error.errors()])

    def _invalid(self, faults: Sequence[tuple[Sequence[object], str]]) -> InvalidArguments:
        parts = [f"'{'.'.join(map(str, path))}' {fault}" if path else fault for path, fault in faults[:3]]
        return InvalidArguments(f"{self.name} cannot take these arguments: {'; '.join(parts)[:400]}.")

    @functools.cached_property
    def _validator(self) -> Any:
        if not self._schema:
            return None
        from goppi.evaluators.schemas import Schema

        try:
            return Schema(dict(self._schema), self.spec.at)
        except (UsageError, ValueError):  # Somebody else's schema. The tool itself will refuse what it cannot take.
            return None

    @functools.cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())

    @functools.cached_property
    def parameter_names(self) -> list[str]:
        return [each.name for each in self._parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]

    @functools.cached_property
    def required_names(self) -> list[str]:
        if self._schema is not None:
            listed = self._schema.get("required")
            return [str(name) for name in listed] if isinstance(listed, list) else []
        optional = {each.name for each in self._parameters if each.default is not each.empty}
        return [name for name in self.parameter_names if name not in optional]

    @functools.cached_property
    def _model(self) -> Any:
        from pydantic import ConfigDict, Field, create_model

        try:
            hints = get_type_hints(self.function, include_extras=True)
        except (NameError, TypeError):  # A type that exists only for the type checker cannot be checked here.
            hints = {}
        by_name = {each.name: each for each in self._parameters}
        fields: dict[str, Any] = {}
        # By alias, as a parameter may be called `schema` or `_id`.
        for position, name in enumerate(self.parameter_names):
            default = by_name[name].default
            fields[f"p{position}"] = (
                hints.get(name, Any),
                Field(... if default is inspect.Parameter.empty else default, alias=name),
            )
        takes_more = any(each.kind is each.VAR_KEYWORD for each in self._parameters)
        config = ConfigDict(extra="allow" if takes_more else "forbid", arbitrary_types_allowed=True)
        return create_model("Arguments", __config__=config, **fields)


def _fault(error: Mapping[str, Any], names: list[str]) -> str:
    if error["type"] == "missing":
        return "is missing"
    if error["type"] == "extra_forbidden":
        return f"is not one of them (it takes {', '.join(names) or 'none'})"
    return str(error["msg"]).removeprefix("Input ").removeprefix("Value ")


_undeclared = functools.lru_cache(maxsize=256)(Tool)


def mark(function: Function, name: str | None, spec: ToolSpec) -> Function:
    setattr(function, _MARK, Tool(function, name, spec))
    return function


def declared_tool(value: object) -> Tool | None:
    found = getattr(value, _MARK, None)
    return found if isinstance(found, Tool) else None


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(
    *,
    tier: Tier | None = None,
    risk_level: RiskLevel | None = None,
    name: str | None = None,
    description: str | None = None,
    cost: float | None = None,
    groups: Sequence[str] = (),
) -> Callable[[Function], Function]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    tier: Tier | None = None,
    risk_level: RiskLevel | None = None,
    name: str | None = None,
    description: str | None = None,
    cost: float | None = None,
    groups: Sequence[str] = (),
) -> Any:
    """Declares a function as a tool. The policy applies when `run.call` calls it, and in a trial to any call of it.

    `cost` is in USD for each call. tools.yaml can make a tool stricter, and can waive approvals with `preapproved`.
    """
    for key, value, valid in (("tier", tier, get_args(Tier)), ("risk_level", risk_level, get_args(RiskLevel))):
        if value is not None and value not in valid:
            raise UsageError(f"'{value}' is not a {key}. {suggest(str(value), valid)}")
    if function is not None and not callable(function):
        raise UsageError(f'Name the tier as a keyword: @goppi.tool(tier="{function}").')

    def declare(function: Function) -> Function:
        code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
        at = Location(code.co_filename, code.co_firstlineno) if code else Location("<python>")
        spec = ToolSpec(
            tier=tier, risk_level=risk_level, cost=cost, description=description, groups=list(groups), at=at
        )
        return mark(function, name, spec)

    return declare if function is None else declare(function)


class BoundTool(Tool):
    """A framework's tool with the function that runs one call of it. The tool's schema is compiled only once."""

    def __init__(self, tool: Tool, function: Callable[..., Any]) -> None:
        super().__init__(function, tool.name, tool.spec, annotations=tool.annotations)
        self._tool = tool
        self.required_names, self.by_keywords = tool.required_names, function

    def checked(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        return self._tool.checked(arguments)


class RoutedTool(NamedTuple):
    name: str
    file: str
    """Where it was declared."""


ROUTED_TOOLS: dict[RoutedTool, None] = {}
"""The tools of this process whose every call in a trial reaches goppi, so that not calling one can be told."""


def note_routed(names: Iterable[str], file: str) -> None:
    ROUTED_TOOLS.update(dict.fromkeys(RoutedTool(name, file) for name in names))


def routed_names() -> list[str]:
    return sorted({tool.name for tool in list(ROUTED_TOOLS)})
