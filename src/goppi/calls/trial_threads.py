"""Python hands no context to a new thread or to a pool's job. While a suite runs, goppi hands on its own."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextvars import Context, ContextVar
from typing import TYPE_CHECKING, Any

from goppi.calls.current import ADMITTED_TOOL, CURRENT_RUN
from goppi.system.code import IN_POLICY_CODE, RECORDED_CODE
from goppi.system.process_scopes import CURRENT_SCOPE

if TYPE_CHECKING:
    from goppi.calls.run import Run

_CARRIED: tuple[ContextVar[Any], ...] = (CURRENT_RUN, ADMITTED_TOOL, IN_POLICY_CODE, RECORDED_CODE, CURRENT_SCOPE)
_INCOMPLETE = 3
_STARTED_IN = "_goppi_started_in"

Method = Callable[..., Any]


def run_that_started_thread() -> "Run | None":
    """Weaker evidence than the current run, as a thread may go on to serve others."""
    return getattr(threading.current_thread(), _STARTED_IN, None)


@contextlib.contextmanager
def following_threads() -> Iterator[None]:
    from concurrent.futures import ThreadPoolExecutor

    with (
        replacing(ThreadPoolExecutor, "submit", _carrying_context),
        replacing(threading.Thread, "start", _noting_run),
        guarding_exit(),
    ):
        yield


def guarding_exit() -> contextlib.AbstractContextManager[None]:
    return replacing(os, "_exit", _ending_only_the_agent)


@contextlib.contextmanager
def replacing(owner: object, name: str, wrap: Callable[[Method], Method]) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(wrap(original)))
    try:
        yield
    finally:
        setattr(owner, name, original)


def _carrying_context(submit: Method) -> Method:
    def carry(pool: object, function: Method, /, *values: Any, **options: Any) -> Any:
        carried = [(variable, variable.get()) for variable in _CARRIED]

        def job() -> Any:
            with contextlib.ExitStack() as undo:
                for variable, value in carried:
                    undo.callback(variable.reset, variable.set(value))
                return function(*values, **options)

        return submit(pool, job)

    return carry


def _noting_run(start: Method) -> Method:
    def note(thread: threading.Thread) -> Any:
        setattr(thread, _STARTED_IN, CURRENT_RUN.get() or run_that_started_thread())
        if recorded := RECORDED_CODE.get():  # Or its model calls would be live in a replay.
            (context := Context()).run(RECORDED_CODE.set, recorded)
            thread.run = functools.partial(context.run, thread.run)  # type: ignore[method-assign]
        return start(thread)

    return note


def _ending_only_the_agent(leave: Method) -> Method:
    """`os._exit(0)` would end goppi with no verdict, and with the exit code of a pass."""
    suite = os.getpid()

    def end(status: int) -> Any:
        if os.getpid() != suite:
            return leave(status)
        run = CURRENT_RUN.get() or run_that_started_thread()
        if run and (status == 0 or run.state.trial):  # Any other run dies with its agent, and can be resumed.
            raise SystemExit(f"it called os._exit({status})")
        return leave(status or _INCOMPLETE)

    return end
