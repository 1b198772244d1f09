"""One event loop in a background thread, so that synchronous code can wait for asynchronous clients and tools."""

import inspect
import threading
from collections.abc import Awaitable
from typing import TYPE_CHECKING, TypeVar, overload

if TYPE_CHECKING:
    import asyncio

Result = TypeVar("Result")

_starting = threading.Lock()
_loops: "dict[str, asyncio.AbstractEventLoop]" = {}


@overload
def wait_for(value: Awaitable[Result], timeout: float | None = None, *, loop: str = "goppi") -> Result: ...
@overload
def wait_for(value: Result, timeout: float | None = None, *, loop: str = "goppi") -> Result: ...
def wait_for(value: Awaitable[Result] | Result, timeout: float | None = None, *, loop: str = "goppi") -> Result:
    """The value, awaited if need be. After `timeout` it is cancelled, and `TimeoutError` is raised.

    Users' coroutines may block or call back into goppi, so they get a `loop` apart from goppi's own clients.
    """
    if not inspect.isawaitable(value):
        return value
    import asyncio
    import queue
    from concurrent.futures import CancelledError

    running = _loop_named(loop)
    if threading.current_thread().name == f"{loop}-loop":
        return wait_for(value, timeout, loop=f"{loop}-nested")
    # `run_coroutine_threadsafe` takes a further turn of the loop and two chained futures, on every call.
    outcomes: queue.SimpleQueue[tuple[Result | None, BaseException | None]] = queue.SimpleQueue()
    tasks: list[asyncio.Task[None]] = []

    async def run() -> None:
        try:
            outcomes.put((await value, None))
        except asyncio.CancelledError:
            outcomes.put((None, CancelledError()))  # The caller was not cancelled, so this is an ordinary error.
        except BaseException as error:  # Even `SystemExit`, which would end the loop, and every other caller's wait.
            outcomes.put((None, error))

    running.call_soon_threadsafe(lambda: tasks.append(running.create_task(run())))
    try:
        result, failure = outcomes.get(timeout=timeout and max(timeout, 0))
    except BaseException as error:
        running.call_soon_threadsafe(lambda: tasks[0].cancel())
        raise TimeoutError if isinstance(error, queue.Empty) else error from None
    if failure is not None:
        raise failure
    return result  # type: ignore[return-value]


def _loop_named(name: str) -> "asyncio.AbstractEventLoop":
    import asyncio

    with _starting:
        if name not in _loops:
            _loops[name] = asyncio.new_event_loop()
            threading.Thread(target=_loops[name].run_forever, name=f"{name}-loop", daemon=True).start()
        return _loops[name]
