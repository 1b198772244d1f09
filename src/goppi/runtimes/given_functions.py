"""Agents that a program hands over as functions, which no import could find again."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from goppi.core.errors import UsageError

_NO_FILE = "<function>"
_GIVEN: ContextVar[dict[str, Callable[..., Any]]] = ContextVar("goppi_given_functions")


@contextlib.contextmanager
def given_functions(agents: Sequence[Any]) -> Iterator[list[str]]:
    """Each agent as `--runtime` spells it. Inside the block, such a name opens the very function that was given."""
    functions: dict[str, Callable[..., Any]] = {}
    names: list[str] = []
    for agent in agents:
        if callable(agent) or hasattr(agent, "answer_task"):
            reference = _reference_of(agent)
            reference += f"_{len(names) + 1}" * (reference in functions)
            functions[reference] = getattr(agent, "answer_task", agent)
            names.append(f"python:{reference}")
        else:
            names.append(agent)
    token = _GIVEN.set(functions)
    try:
        yield names
    finally:
        _GIVEN.reset(token)


def given_function(reference: str) -> Callable[..., Any] | None:
    function = _GIVEN.get({}).get(reference)
    if function is None and reference.startswith(_NO_FILE):
        raise UsageError("The agent was a function in a program. Go on there: run_suite(resume=ID, runtime=FUNCTION).")
    return function


def _reference_of(function: object) -> str:
    """With its file if the command could import it too, and so resume the suite."""
    name, module = getattr(function, "__name__", ""), sys.modules.get(getattr(function, "__module__", ""))
    file = getattr(module, "__file__", None)
    if module and file and module.__name__ != "__main__" and getattr(module, name, None) is function:
        return f"{os.path.relpath(file)}:{name}"
    return f"{_NO_FILE}:{name if name.isidentifier() else 'agent'}"
