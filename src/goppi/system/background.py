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

    async def outcome() -> tuple[Result | None, SystemExit | None]:
        try:
            return await value, None
        except SystemExit as error:  # It would end the loop, and with it every other caller's wait.
            return None, error

    running = _loop_named(loop)
    if threading.current_thread().name == f"{loop}-loop":
        return wait_for(value, timeout, loop=f"{loop}-nested")
    future = asyncio.run_coroutine_threadsafe(outcome(), running)
    try:
        result, exited = future.result(timeout)
    finally:
        future.cancel()
    if exited:
        raise exited
    return result  # type: ignore[return-value]


def _loop_named(name: str) -> "asyncio.AbstractEventLoop":
    import asyncio

    with _starting:
        if name not in _loops:
            _loops[name] = asyncio.new_event_loop()
            threading.Thread(target=_loops[name].run_forever, name=f"{name}-loop", daemon=True).start()
        return _loops[name]
