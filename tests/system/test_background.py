import asyncio
import concurrent.futures
import contextvars
import threading

import pytest

from goppi.system.background import wait_for


@pytest.mark.parametrize("timeout", [0.05, 0.0, -1])
def test_a_time_out_cancels_the_coroutine(timeout):
    tasks = []

    async def hang():
        tasks.append(asyncio.current_task())
        await asyncio.Event().wait()

    async def settle():
        await asyncio.gather(*tasks, return_exceptions=True)

    with pytest.raises(TimeoutError):
        wait_for(hanging := hang(), timeout)
    wait_for(settle(), 30)
    hanging.close()
    assert all(task.done() for task in tasks)


@pytest.mark.parametrize(
    ("raised", "seen"),
    [(SystemExit, SystemExit), (KeyError, KeyError), (asyncio.CancelledError, concurrent.futures.CancelledError)],
)
def test_what_a_coroutine_raises_reaches_its_caller_and_spares_the_loop(raised, seen):
    async def fail():
        raise raised

    with pytest.raises(seen):
        wait_for(fail(), 30)
    assert wait_for(asyncio.sleep(0, "well"), 30) == "well"


def test_a_coroutine_has_its_callers_context_in_another_thread():
    variable = contextvars.ContextVar("variable")
    variable.set("given")

    async def look():
        return variable.get(), threading.current_thread() is threading.main_thread()

    assert wait_for(look(), 30) == ("given", False)
