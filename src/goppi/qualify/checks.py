"""Holds the measurements against the thresholds. What was not measured never passes."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from goppi.qualify.load import Level
from goppi.qualify.meters import Resources
from goppi.qualify.plan import PassMarks
from goppi.qualify.tool_calling import ToolCalling

_AT_EVERY_LEVEL = {
    "max_first_token_seconds": "first_token_p95_seconds",
    "max_p50_seconds": "p50_seconds",
    "max_p95_seconds": "p95_seconds",
    "max_error_rate": "error_rate",
}
_UNANSWERED = "no such request was answered"
_NO_PROCESS = "give --pid for a server on this machine, or --metrics-url"
_NO_GPU = "needs an NVIDIA GPU and a server on this machine, or --metrics-url of a DCGM exporter"
_WHY_NOT = {
    "max_first_token_seconds": "the server streamed no answer at some level",
    "min_tokens_per_second": "the server reported no token counts",
    "max_cpu_percent": _NO_PROCESS,
    "max_memory_mb": _NO_PROCESS,
    "max_gpu_percent": _NO_GPU,
    "max_gpu_memory_mb": _NO_GPU,
}


class Check(Struct):
    name: str
    threshold: float
    value: float | None
    status: Literal["pass", "fail", "not_measured"]
    note: str | None = None


def check_all(thresholds: PassMarks, tools: ToolCalling, levels: Sequence[Level], used: Resources) -> list[Check]:
    checks = [
        _check(name, limit, values, _WHY_NOT.get(name, _UNANSWERED) if levels else _UNANSWERED)
        for name, values in _measured(tools, levels, used)
        if (limit := getattr(thresholds, name)) is not None
    ]
    return checks + [
        _check(f"max_metrics.{name}", limit, [used.metrics.get(name)], "the server's metrics do not have it")
        for name, limit in thresholds.max_metrics.items()
    ]


def _measured(
    tools: ToolCalling, levels: Sequence[Level], used: Resources
) -> Iterator[tuple[str, Sequence[float | None]]]:
    """Each threshold with the values that all have to meet it."""
    yield "min_tool_accuracy", [tools.accuracy]
    for figure in ("right_tool", "valid_arguments", "no_call"):
        yield f"min_{figure}", [getattr(tools, figure)]
    for name, figure in _AT_EVERY_LEVEL.items():
        yield name, [getattr(level, figure) for level in levels] or [None]
    for figure in ("tokens_per_second", "requests_per_second"):
        rates = [getattr(level, figure) for level in levels]
        yield f"min_{figure}", [max((rate for rate in rates if rate is not None), default=None)]
    for figure in ("cpu_percent", "memory_mb", "gpu_percent", "gpu_memory_mb"):
        yield f"max_{figure}", [getattr(used, figure)]


def _check(name: str, limit: float, values: Sequence[float | None], why_not: str) -> Check:
    is_floor = name.startswith("min_")
    known = [value for value in values if value is not None]
    worst = (min if is_floor else max)(known) if known else None
    if worst is not None and (worst < limit if is_floor else worst > limit):
        return Check(name, limit, worst, "fail")
    if len(known) < len(values):
        return Check(name, limit, None, "not_measured", why_not)
    return Check(name, limit, worst, "pass")
