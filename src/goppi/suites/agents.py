"""Opens the runtime that a suite or a single run asks for, and checks that its cost can be counted."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from goppi.controls.budget import unknown_price
from goppi.core.errors import (
    UsageError,
)
from goppi.core.settings import ModelSpec
from goppi.engine.engine import Engine
from goppi.runtimes.opening import open_runtime
from goppi.runtimes.runtime import Runtime
from goppi.suites.plan import SuiteOptions


def runtime_for(engine: Engine, options: SuiteOptions) -> Runtime:
    configured = engine.policy.settings.model
    model: ModelSpec | str | None = options.model
    if options.base_url:
        from goppi.models.client import choose_model

        model = choose_model(options.model, configured, base_url=options.base_url)
    with contextlib.chdir(options.cwd) if Path(options.cwd).is_dir() else contextlib.nullcontext():
        runtime = open_runtime(options.runtime, engine, model, options.overheard)
    if options.proxy and runtime.capabilities.calls_the_model:
        raise UsageError("--proxy is for a python: or command: agent. Name one with --runtime, or leave --proxy out.")
    return runtime


def require_prices(
    engine: Engine, runtime: Runtime, skills: set[str | None], max_cost: float | None, graders: Iterable[str] = ()
) -> None:
    """`graders` are the evaluators that the cases name. Their judges are paid too, as are those of the hooks."""
    hooks = [hook for hook in engine.policy.hooks if hook.applies_to_any(skills)]
    limiting = [
        hook.id for hook in hooks if hook.limits and hook.limits.max_run_cost_usd is not None and hook.mode == "enforce"
    ]
    if not limiting and max_cost is None:
        return
    unpriced = engine.evaluators.unpriced_judge([*graders, *(name for hook in hooks for name in hook.evaluators or ())])
    if runtime.capabilities.calls_the_model and not engine.prices.knows(runtime.model):
        unpriced = runtime.model
    if unpriced:
        raise UsageError(unknown_price(f"Hook '{limiting[0]}'" if limiting else "--max-cost", unpriced))
