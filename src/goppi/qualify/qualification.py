"""One qualification: warm the server up, try its tool calling, raise the load, and judge the figures."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from goppi.core.errors import ProviderError, UsageError
from goppi.core.settings import ModelSpec
from goppi.models.endpoints import SIMULATED, resolve_endpoint
from goppi.models.settings import with_cap
from goppi.qualify.checks import Check, check_all
from goppi.qualify.load import Level, Load
from goppi.qualify.meters import Resources, find_meters, watching
from goppi.qualify.plan import PassMarks, QualificationPlan
from goppi.qualify.tool_calling import ToolCalling, ToolProbe
from goppi.system.background import wait_for

_TOOL_CASE_TOKENS = 2048
"""Room to reason before a call, and an end for a model that never stops."""


class Qualification(Struct, kw_only=True):
    version: int = 1
    model: str
    base_url: str
    status: Literal["passed", "failed", "incomplete"] = "incomplete"
    error: str | None = None
    """Why nothing at all was measured."""
    checks: list[Check] = []
    tool_calling: ToolCalling = field(default_factory=ToolCalling)
    levels: list[Level] = []
    resources: Resources = field(default_factory=Resources)


def qualify(
    spec: ModelSpec,
    plan: QualificationPlan,
    environ: Mapping[str, str],
    *folders: Path,
    pid: int | None = None,
    metrics_url: str | None = None,
    on_stage: Callable[[str], object] = lambda _: None,
) -> Qualification:
    """Raises `UsageError`, before any request, when the model, the plan or `pid` cannot be used."""
    if spec.name.startswith(SIMULATED):
        raise UsageError(f"'{spec.name}' is simulated, and has no server to measure. Name a real one with --model.")
    endpoint = resolve_endpoint(spec, environ, *folders)
    probe, thresholds = ToolProbe(plan), plan.thresholds or PassMarks()
    meters = find_meters(endpoint, environ, pid, metrics_url, thresholds.max_metrics)
    from goppi.models.remote import RemoteModel

    result = Qualification(model=spec.name, base_url=endpoint.base_url)
    # llama.cpp closes a connection after a stream, and reusing it in that instant would count as the server's error.
    load = Load(RemoteModel(with_cap(spec, plan.max_tokens), endpoint, keep_alive=False), plan.timeout)
    try:
        on_stage("Warming up")
        wait_for(load.warm_up())
    except ProviderError as error:
        result.error = str(error)
    else:
        on_stage(f"Tool calling: {len(plan.cases) * plan.repeat} requests")
        caller = RemoteModel(spec if spec.max_tokens else with_cap(spec, _TOOL_CASE_TOKENS), endpoint)
        result.tool_calling = probe.measure(caller)
        with watching(meters) as result.resources:
            for concurrency in sorted({min(level, spec.max_concurrent or level) for level in plan.concurrency}):
                on_stage(f"Load: {concurrency} at once")
                result.levels.append(wait_for(load.measure(concurrency, plan.requests)))
    result.checks = check_all(thresholds, result.tool_calling, result.levels, result.resources)
    outcomes = {check.status for check in result.checks}
    result.status = "failed" if "fail" in outcomes else "incomplete" if "not_measured" in outcomes else "passed"
    return result
