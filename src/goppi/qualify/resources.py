"""What the server uses while it is under load."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Protocol

from msgspec import Struct

_SAMPLE_SECONDS = 0.5


class Resources(Struct):
    """CPU is the mean over the load, with 100 for one core; the rest are peaks. None stands for not measured."""

    cpu_percent: float | None = None
    memory_mb: float | None = None
    gpu_percent: float | None = None
    gpu_memory_mb: float | None = None
    metrics: dict[str, float] = {}
    sources: dict[str, str] = {}
    """Where each figure came from."""


class Meter(Protocol):
    source: str

    def read(self) -> dict[str, float]:
        """The figures that it can tell now, named as in `Resources`; any other name is a Prometheus metric.

        `cpu_percent` is the mean since the first reading.
        """
        ...


@contextlib.contextmanager
def watching(meters: Sequence[Meter]) -> Iterator[Resources]:
    """Fills in what it yields when the block ends. Where two meters tell one figure, the earlier one counts."""
    resources, done = Resources(), threading.Event()
    peaks = [meter.read() for meter in meters]

    def sample() -> None:
        is_last = False
        while not is_last:
            is_last = done.wait(_SAMPLE_SECONDS)
            for meter, peak in zip(meters, peaks, strict=True):
                for name, value in meter.read().items():
                    peak[name] = value if name == "cpu_percent" else max(value, peak.get(name, value))

    sampler = threading.Thread(target=sample, daemon=True)
    sampler.start()
    try:
        yield resources
    finally:
        done.set()
    sampler.join()
    for meter, peak in reversed(list(zip(meters, peaks, strict=True))):
        for name, value in peak.items():
            resources.sources[name] = meter.source
            if name in ("cpu_percent", "memory_mb", "gpu_percent", "gpu_memory_mb"):
                setattr(resources, name, value)
            else:
                resources.metrics[name] = value
