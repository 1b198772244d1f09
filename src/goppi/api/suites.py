"""`goppi.run_suite`, which `goppi run` and `goppi resume` call too."""

import contextlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from goppi.api.suite_process import WarningWatcher, carry_out_apart
from goppi.api.suite_work import SuiteRequest, SuiteWatcher, carry_out
from goppi.calls.trial_threads import guarding_exit
from goppi.core.errors import UsageError, suggest
from goppi.reports.files import check_export, check_writable
from goppi.runtimes.given_functions import given_functions
from goppi.suites.columns import MatrixAxes
from goppi.suites.matrix_report import MatrixReport, Report
from goppi.suites.plan import INTERRUPTED, SuiteOptions

Agent = str | Callable[..., Any]
Folder = str | os.PathLike[str]

_FIELDS = {field.name: field.type for field in msgspec.structs.fields(SuiteOptions)}
_SET_BY_GOPPI = {"cwd", "matrix_id", "column", "skill_folder"}
_SPELLINGS = {"case": "cases", "tag": "tags", "skill": "skill_id"}
_RATE, _COUNT = Annotated[float, Meta(ge=0, le=1)], Annotated[int, Meta(ge=1)]
_NAMED = Annotated[str, Meta(min_length=1)]
_RANGES: dict[str, Any] = {
    **dict.fromkeys(("min_success_rate", "min_case_success_rate"), _RATE),
    **dict.fromkeys(("concurrency", "workers"), Annotated[int, Meta(ge=1, le=1024)]),
    **dict.fromkeys(("repeat", "limit"), _COUNT),
    **dict.fromkeys(("record", "replay"), _NAMED),
    "retry_errors": Annotated[int, Meta(ge=0)],
    "timeout": Annotated[float, Meta(gt=0, le=1e6)],
    "max_cost": Annotated[float, Meta(ge=0, le=sys.float_info.max)],
}
_FOR_A_RESUME = {"base_url", "concurrency", "timeout", "workers", "max_cost", "retry_errors", "temporal", "task_queue"}


def run_suite(
    skill_id: Folder | None = None,
    *,
    workspace: Folder | None = None,
    runtime: Agent | Sequence[Agent] = (),
    model: str | Sequence[str] = (),
    variant: str | Sequence[str] | Mapping[str, Folder] = (),
    lift: bool = False,
    resume: str | None = None,
    junit: Folder | None = None,
    export: Folder | None = None,
    watcher: SuiteWatcher | None = None,
    **options: Any,
) -> Report:
    """Does what `goppi run` does, and returns the report: a `SuiteReport`, or a `MatrixReport` for several suites.

    `options` are the command's, as in `repeat=10, max_cost=2`. A missed gate raises nothing: see `report.outcome`.
    `resume` is the id of a suite or matrix to go on with.

    The suite runs in a process of its own. A function as the `runtime` runs on threads of this one instead, where a
    time-out cannot end it. `watcher` is for goppi's own command, whose process has one thread and may be forked.
    """
    chosen = _checked({"skill_id": skill_id, **options})
    agents = _several(runtime)
    if resume and (extra := [*chosen.keys() - _FOR_A_RESUME, *["model"] * bool(model), *["variant"] * bool(variant)]):
        raise UsageError(f"A resumed suite keeps its '{min(extra)}'. Leave that out, or start a new suite.")
    if resume and lift:
        raise UsageError("A resumed matrix keeps its suites. Leave 'lift' out, or start a new one.")
    has_function = any(map(callable, agents))
    if has_function and (needs := chosen.keys() & {"workers", "temporal", "proxy", "record", "replay"}):
        raise UsageError(f"'{min(needs)}' runs the agent in another process. Name it as 'python:FILE:FUNCTION'.")
    if export:
        check_export(Path(export))
    for file in filter(None, (junit, export)):
        check_writable(Path(file))
    with given_functions(agents) as runtimes:
        axes = MatrixAxes(
            runtimes=_converted("runtime", runtimes, list[_NAMED]),
            models=_converted("model", _several(model), list[_NAMED]),
            variants=_variants(variant),
            lift=lift,
        )
        request = SuiteRequest(
            workspace=os.fspath(workspace) if workspace else None,
            cwd=os.getcwd(),
            options=chosen,
            axes=axes,
            resume=resume,
            junit=Path(junit).absolute() if junit else None,
            export=Path(export).absolute() if export else None,
        )
        if watcher:
            return carry_out(request, watcher, may_fork=True)
        if has_function:
            with contextlib.chdir("."), guarding_exit():
                report = carry_out(request, WarningWatcher(), may_fork=False)
        else:
            report = carry_out_apart(request)
    if report.halted == INTERRUPTED:
        name = report.matrix_id if isinstance(report, MatrixReport) else report.suite_id
        raise KeyboardInterrupt(f"The finished trials are kept. Go on with resume='{name}'.")
    return report


def _checked(given: Mapping[str, Any]) -> dict[str, Any]:
    chosen = {}
    for spelt, value in given.items():
        if (name := _SPELLINGS.get(spelt, spelt)) not in _FIELDS or name in _SET_BY_GOPPI:
            raise UsageError(f"There is no option '{spelt}'. {suggest(spelt, sorted(_FIELDS.keys() - _SET_BY_GOPPI))}")
        if value is not None and value is not False:
            value = os.fspath(value) if isinstance(value, os.PathLike) else value
            value = _several(value) if _FIELDS[name] == list[str] else value
            chosen[name] = _converted(spelt, value, _RANGES.get(name, _FIELDS[name]))
    return chosen


def _converted(name: str, value: object, kind: Any) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise UsageError(f"'{name}' cannot be {value!r}. {error}.") from None


def _several(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _variants(given: str | Sequence[str] | Mapping[str, Folder]) -> dict[str, str]:
    if isinstance(given, Mapping):
        pairs = [(str(name), os.fspath(path)) for name, path in given.items()]
    else:
        pairs = [str(each).partition("=")[::2] for each in _several(given)]
    variants: dict[str, str] = {}
    for name, path in pairs:
        if not (name.strip() and path):
            raise UsageError(f"The variant '{name or path}' needs a name and a folder, as in short=drafts/short.")
        if name in variants:
            raise UsageError(f"Two variants are named '{name}'. Give each its own name.")
        variants[name] = os.path.expanduser(path)
    return variants
