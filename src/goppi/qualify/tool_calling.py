"""Does the model call the right tool with valid arguments, and none when none is needed?"""

from typing import Any, Literal

from msgspec import Struct

from goppi.core.errors import GoppiError
from goppi.core.messages import Message, Model, ModelRequest, ToolOffer
from goppi.evaluators.schemas import Schema
from goppi.qualify.plan import ProbeCase, QualificationPlan
from goppi.statistics.intervals import Interval, wilson

Mistake = Literal["error", "no_call", "wrong_tool", "invalid_arguments", "needless_call", "empty_answer"]

_SYSTEM = Message("system", "Use a tool when the request needs one. Otherwise answer briefly, without a tool.")


class Miss(Struct):
    prompt: str
    tool: str | None
    mistake: Mistake
    detail: str


class ToolCalling(Struct):
    """A share is None when no request of its kind was answered."""

    requests: int = 0
    accuracy: float | None = None
    interval: Interval | None = None
    right_tool: float | None = None
    valid_arguments: float | None = None
    no_call: float | None = None
    misses: list[Miss] = []


class ToolProbe:
    def __init__(self, plan: QualificationPlan) -> None:
        """Raises `ConfigError` for a schema that is not valid."""
        self._plan = plan
        self._schemas = {name: Schema(tool.parameters, tool.at.of("parameters")) for name, tool in plan.tools.items()}
        self._offers = [ToolOffer(name, tool.description, tool.parameters) for name, tool in plan.tools.items()]

    def measure(self, model: Model) -> ToolCalling:
        cases = self._plan.cases * self._plan.repeat
        misses = [self._ask(model, case) for case in cases]
        with_tool = [miss for case, miss in zip(cases, misses, strict=True) if case.tool]
        without_tool = [miss for case, miss in zip(cases, misses, strict=True) if not case.tool]
        accuracy = _share(misses)
        return ToolCalling(
            requests=len(cases),
            accuracy=accuracy,
            interval=None if accuracy is None else wilson(accuracy * len(self._plan.cases), len(self._plan.cases)),
            right_tool=_share(with_tool, forgiving="invalid_arguments"),
            valid_arguments=_share(with_tool),
            no_call=_share(without_tool),
            misses=[miss for miss in misses if miss],
        )

    def _ask(self, model: Model, case: ProbeCase) -> Miss | None:
        messages = [_SYSTEM, Message("user", case.prompt)]
        try:
            reply = model.request(ModelRequest(messages=messages, tools=self._offers, timeout=self._plan.timeout))
        except (GoppiError, TimeoutError) as error:
            return Miss(case.prompt, case.tool, "error", str(error))
        found = self._mistake(case, reply.message)
        return Miss(case.prompt, case.tool, *found) if found else None

    def _mistake(self, case: ProbeCase, answer: Message) -> tuple[Mistake, str] | None:
        called = [call.name for call in answer.tool_calls]
        if case.tool is None:
            if called:
                return "needless_call", f"called {', '.join(called)}"
            return None if answer.content.strip() else ("empty_answer", "wrote nothing")
        if not called:
            return "no_call", f"wrote {answer.content[:120]!r}"
        if called != [case.tool]:
            return "wrong_tool", f"called {', '.join(called)}"
        arguments = answer.tool_calls[0].arguments
        if isinstance(arguments, str):
            return "invalid_arguments", f"not a JSON object: {arguments[:120]!r}"
        faults = [violation.message for violation in self._schemas[case.tool].violations(arguments)] or [
            f"'{name}' is {arguments.get(name)!r}, not {wanted!r}."
            for name, wanted in case.arguments.items()
            if not _holds(arguments.get(name), wanted)
        ]
        return ("invalid_arguments", " ".join(faults)) if faults else None


def _holds(given: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(given, dict):
        return all(_holds(given.get(name), value) for name, value in wanted.items())
    return bool(given == wanted)


def _share(outcomes: list[Miss | None], forgiving: Mistake | None = None) -> float | None:
    """A failed request stays in the denominator."""
    if all(miss and miss.mistake == "error" for miss in outcomes):
        return None
    return sum(miss is None or miss.mistake == forgiving for miss in outcomes) / len(outcomes)
