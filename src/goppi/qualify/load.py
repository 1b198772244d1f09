"""Latency, throughput and errors with a fixed number of requests in flight."""

import asyncio
import os
import time
from typing import TYPE_CHECKING

from msgspec import Struct

from goppi.core.errors import GoppiError, ProviderError
from goppi.core.messages import Message, ModelRequest
from goppi.statistics.rates import percentile

if TYPE_CHECKING:
    from goppi.models.remote import RemoteModel

_PROMPT = "Explain in about three hundred words how a ship passes through a canal lock."
_WARM_UP_ROUNDS = 3


class Level(Struct):
    """Times are over the requests that were answered; None stands for not measured."""

    concurrency: int
    requests: int
    errors: int
    error_rate: float
    first_token_p50_seconds: float | None
    first_token_p95_seconds: float | None
    p50_seconds: float | None
    p95_seconds: float | None
    requests_per_second: float
    tokens_per_second: float | None
    first_error: str | None


class _Timing(Struct):
    error: str | None = None
    seconds: float = 0.0
    first_token_seconds: float | None = None
    output_tokens: int | None = None


class Load:
    """Nothing is retried here: a retry would hide the errors that are being counted."""

    def __init__(self, model: "RemoteModel", timeout: float) -> None:
        self._model = model
        self._timeout = timeout
        self._streams = True

    async def warm_up(self) -> None:
        """Lets the server load the model, and finds out whether it streams. Raises `ProviderError` if it is down."""
        give_up_at = time.monotonic() + self._timeout
        for streams in [True] * _WARM_UP_ROUNDS + [False] * _WARM_UP_ROUNDS:
            self._streams = streams
            if not (error := (await self._time_one()).error):
                return
            if time.monotonic() >= give_up_at:
                break
        raise ProviderError(error)

    async def measure(self, concurrency: int, requests: int) -> Level:
        turns = iter(range(max(requests, 2 * concurrency)))

        async def keep_asking() -> list[_Timing]:
            return [await self._time_one() for _ in turns]

        started = time.perf_counter()
        by_client = await asyncio.gather(*(keep_asking() for _ in range(concurrency)))
        seconds = time.perf_counter() - started
        return _summarize(concurrency, [timing for timings in by_client for timing in timings], seconds)

    async def _time_one(self) -> _Timing:
        # A start of its own keeps the server from answering out of its prompt cache.
        request = ModelRequest(messages=[Message("user", f"Request {os.urandom(4).hex()}. {_PROMPT}")])
        await self._model.keep_to_rate()
        timing, started = _Timing(), time.perf_counter()

        def on_output() -> None:
            timing.first_token_seconds = timing.first_token_seconds or time.perf_counter() - started

        try:
            async with asyncio.timeout(self._timeout):
                reply = await self._model.attempt(request, on_output if self._streams else None)
        except TimeoutError:
            return _Timing(f"{self._model.endpoint} did not answer within {self._timeout:g} s.")
        except GoppiError as error:
            return _Timing(str(error))
        timing.seconds = time.perf_counter() - started
        timing.output_tokens = reply.usage.output_tokens if reply.usage else None
        return timing


def _summarize(concurrency: int, timings: list[_Timing], seconds: float) -> Level:
    errors = [timing.error for timing in timings if timing.error]
    answered = [timing for timing in timings if not timing.error]
    latencies = [timing.seconds for timing in answered]
    first_tokens = [timing.first_token_seconds for timing in answered if timing.first_token_seconds is not None]
    tokens = [timing.output_tokens for timing in answered if timing.output_tokens is not None]
    return Level(
        concurrency=concurrency,
        requests=len(timings),
        errors=len(errors),
        error_rate=len(errors) / len(timings),
        first_token_p50_seconds=_percentile(first_tokens, 50),
        first_token_p95_seconds=_percentile(first_tokens, 95),
        p50_seconds=_percentile(latencies, 50),
        p95_seconds=_percentile(latencies, 95),
        requests_per_second=len(answered) / seconds,
        tokens_per_second=sum(tokens) / seconds if answered and len(tokens) == len(answered) else None,
        first_error=next(iter(errors), None),
    )


def _percentile(values: list[float], percent: int) -> float | None:
    return percentile(values, percent) if values else None
