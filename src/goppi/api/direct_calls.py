"""`@goppi.tool`. Inside a trial, a plain call of such a function goes through the trial's run, where stubs apply."""

import atexit
import functools
import inspect
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from goppi.calls import tools
from goppi.calls.current import ADMITTED_TOOL, ANNOUNCED_CALL, CURRENT_RUN
from goppi.calls.results import ToolRefused, ToolResult
from goppi.calls.run import Run
from goppi.calls.tools import NotFound, Tool, ToolFailure, note_routed, routed_names
from goppi.calls.trial_processes import Ancestors, hosting_trials, refuse_stray
from goppi.calls.trial_threads import run_that_started_thread
from goppi.core.decisions import Decision
from goppi.core.names import BEFORE_PROXY_VARIABLE
from goppi.system.code import is_policy_code

Decorator = TypeVar("Decorator", bound=Callable[..., Any])

_joining = threading.Lock()
_routed_methods: set[Callable[..., Any]] = set()


def _routing(declare: Decorator) -> Decorator:
    @functools.wraps(declare)
    def tool(function: Any = None, /, **options: Any) -> Any:
        declared = declare(function, **options)
        return _routed(declared) if function is not None else lambda function: _routed(declared(function))

    return cast(Decorator, tool)


tool = _routing(tools.tool)


def announce_tools(names: Iterable[str], file: str) -> None:
    """For tools that cannot run in a trial except through its run."""
    note_routed(names, file)
    if "GOPPI_RUN_ID" in os.environ and not is_policy_code():
        atexit.unregister(_declare_to_trial)
        atexit.register(_declare_to_trial)
        if BEFORE_PROXY_VARIABLE in os.environ and not _joining.locked():  # The proxy has to know before the call.
            _declare_to_trial()


def _declare_to_trial() -> None:
    """A `command:` agent has declared all of its tools by the time that it exits, and is graded after that."""
    if run := trial_of_process():
        run.declare_tools(routed_names())


def _routed(function: Any) -> Any:
    declared = Tool.of(function)
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_stand_in(tools.mark(function.__func__, declared.name, declared.spec)))
    if isinstance(function, functools.partial) or inspect.isroutine(inspect.unwrap(function)):
        return _stand_in(function)
    # Any other object, such as a LangChain tool, has to stay the object that it is.
    parts = {name: each for name in ("func", "coroutine") if inspect.isfunction(each := getattr(function, name, None))}
    for name, inner in parts.items():
        setattr(function, name, _stand_in(tools.mark(inner, getattr(function, "name", None), declared.spec)))
    kind = function if inspect.isclass(function) else type(function)
    if not parts and inspect.isfunction(method := inspect.getattr_static(kind, "__call__", None)):
        announce_tools([declared.name], declared.spec.at.file)
        if method not in _routed_methods:  # Python looks for `__call__` on the class, which other instances share.
            _routed_methods.add(routed := _through_trial(method, lambda values: tools.declared_tool(values[0])))
            kind.__call__ = routed  # type: ignore[method-assign]
    return function


def _stand_in(function: Callable[..., Any]) -> Callable[..., Any]:
    declared = Tool.of(function)
    announce_tools([declared.name], declared.spec.at.file)
    declared.stand_in = _through_trial(function, lambda _: declared)
    return declared.stand_in


def _through_trial(function: Callable[..., Any], tool_of: Callable[[Any], Tool | None]) -> Callable[..., Any]:
    """`tool_of` gets a call's positional arguments, and says which tool is called, if any."""

    def call(*values: Any, **options: Any) -> Any:
        if not ((declared := tool_of(values)) and (run := _trial_for(declared))):
            return function(*values, **options)
        given = _Arguments(function, values, options)
        return _value_of(run.call(Tool(given.call, declared.name, declared.spec, schema={}), **given.named))

    async def acall(*values: Any, **options: Any) -> Any:
        if not ((declared := tool_of(values)) and (run := _trial_for(declared))):
            return await function(*values, **options)
        given = _Arguments(function, values, options)
        return _value_of(await run.acall(Tool(given.acall, declared.name, declared.spec, schema={}), **given.named))

    return functools.wraps(function)(acall if inspect.iscoroutinefunction(function) else call)


class _Arguments:
    """A call's arguments by name, as hooks and stubs take them. An approver may change them."""

    def __init__(self, function: Callable[..., Any], values: tuple[Any, ...], options: dict[str, Any]) -> None:
        self._function, self._bound = function, inspect.signature(function).bind(*values, **options)
        self._parameters = self._bound.signature.parameters
        self._rest = next((name for name, each in self._parameters.items() if each.kind is each.VAR_KEYWORD), "")
        given = self._bound.arguments
        own = {name: value for name, value in given.items() if name not in ("self", "cls", self._rest)}
        self.named: dict[str, Any] = own | given.get(self._rest, {})

    def call(self, /, **named: Any) -> Any:
        given = self._bound.arguments
        for name, value in named.items():
            (given if name in self._parameters else given.setdefault(self._rest, {}))[name] = value
        return self._function(*self._bound.args, **self._bound.kwargs)

    async def acall(self, /, **named: Any) -> Any:
        return await self.call(**named)


def _value_of(result: ToolResult) -> Any:
    """What the function itself would have returned or raised."""
    if result.is_withheld or result.status in ("pending", "blocked") or result.decision.code == "path_not_found":
        raise ToolRefused(result)
    if result.error:
        raise result.error
    if result.ok or (result.status == "not_found" and result.decision.tier == "read"):
        return result.value
    raise (NotFound if result.status == "not_found" else ToolFailure)(result.message)


def _trial_for(declared: Tool) -> Run | None:
    """The run through which this call has to go. None if it is an ordinary call, or the hooks have seen it already."""
    admitted = ADMITTED_TOOL.get()
    if (admitted and (admitted.name == declared.name or admitted.spec is declared.spec)) or is_policy_code():
        return None
    run = trial_in_context() or trial_of_process()
    if run and ANNOUNCED_CALL.get() == (run.run_id, declared.name):
        ANNOUNCED_CALL.set(None)
        return None
    if run is None and (hosting_trials.is_active or (declared.spec.tier != "read" and _is_under_a_suite(os.getpid()))):
        vote = refuse_stray(declared.name)
        decision = Decision(decision="block", reason=vote.reason, hook_id=vote.hook_id, code=vote.code)
        raise ToolRefused(ToolResult.refused(decision))
    return run


def trial_in_context() -> Run | None:
    if hosting_trials.is_forked:  # A pool's process keeps the context of whichever trial made it.
        return None
    if run := CURRENT_RUN.get():
        return run if run.state.trial else None
    starter = run_that_started_thread()
    is_left_over = starter and starter.state.end and starter not in hosting_trials.agents_at_work
    return starter if starter and starter.state.trial and not is_left_over else None


def trial_of_process() -> Run | None:
    if not (run_id := os.environ.get("GOPPI_RUN_ID")):
        return None
    with _joining:
        return _joined(run_id)


@functools.cache
def _joined(run_id: str) -> Run | None:
    from goppi.api.harness import Harness

    run = Harness.load(os.environ.get("GOPPI_WORKSPACE"), trust=False, strict=False).trial_run()
    return run if run and run.state.trial else None


@functools.cache
def _is_under_a_suite(process: int) -> bool:
    return Ancestors().host_trials()
