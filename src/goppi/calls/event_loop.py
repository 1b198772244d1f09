"""Deciding from async code without holding up its event loop."""

from collections.abc import Callable
from typing import Any, TypeVar

from goppi.engine.engine import Engine

Result = TypeVar("Result")


async def aside(engine: Engine, decide: Callable[..., Result], *arguments: Any) -> Result:
    """Uses a thread only if a decision may wait, as the change of thread takes longer than one that cannot."""
    import asyncio

    return await asyncio.to_thread(decide, *arguments) if engine.may_wait else decide(*arguments)
